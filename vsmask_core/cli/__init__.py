"""The `vsmask` command. Each sub-command imports its own machinery, so that `--help` answers at once."""

import argparse
import errno
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

from vsmask_core.app.startup import exit_after
from vsmask_core.cli.audit import add_audit_command
from vsmask_core.cli.fit import add_fit_commands
from vsmask_core.cli.listen import add_listen_commands
from vsmask_core.cli.outside import add_outside_commands
from vsmask_core.cli.preview import add_preview_command
from vsmask_core.cli.protect import add_protect_command
from vsmask_core.cli.realtime import add_realtime_commands
from vsmask_core.cli.study import add_study_commands
from vsmask_core.errors import VSMaskError

EXIT_ERROR = 1
# What a shell reports for a program that SIGINT or SIGPIPE ended.
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141
STOP_SIGNALS = [stop for stop in signal.Signals if stop.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]
# These need nothing from the study extra.
BASE_COMMANDS = ("fit", "preview", "protect", "stream", "live")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="vsmask", description="Protect a voice against cloning, in real time."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    add_fit_commands(commands)
    add_preview_command(commands)
    add_protect_command(commands)
    add_realtime_commands(commands)
    add_audit_command(commands)
    add_study_commands(commands)
    add_outside_commands(commands)
    add_listen_commands(commands)
    return parser


def _is_closed_pipe(error: OSError) -> bool:
    # Windows says EINVAL, which it also says of a file with a forbidden character in its name.
    on_windows = sys.platform == "win32" and error.errno == errno.EINVAL and error.filename is None
    return on_windows or isinstance(error, BrokenPipeError)


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    if device := getattr(args, "device", None):
        # Through the environment, it also reaches the notebooks that a command starts.
        os.environ["VSMASK_DEVICE"] = device
    # Being told to stop unwinds as Ctrl-C does, which removes any half-written file. `nohup` is obeyed.
    stops = [stop for stop in STOP_SIGNALS if signal.getsignal(stop) == signal.SIG_DFL]
    for stop in stops:
        signal.signal(stop, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name need not be valid Unicode
    try:
        return args.handler(args) or 0
    except KeyboardInterrupt:
        with suppress(OSError):  # the terminal may be gone
            print("vsmask: interrupted.", file=sys.stderr)
        return EXIT_INTERRUPTED
    except ModuleNotFoundError as error:
        if args.command in BASE_COMMANDS:
            raise
        message = (
            f"`vsmask {args.command}` needs {error.name}. "
            'Install VSMask again with its study extra, as in: pip install ".[study]"'
        )
    except VSMaskError as error:
        message = str(error)
    except OSError as error:
        if _is_closed_pipe(error):
            # The reader has left. Python would complain when it flushes the pipe once more at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return EXIT_BROKEN_PIPE
        message = f"{error}. Free some space." if error.errno == errno.ENOSPC else str(error)
    finally:
        for stop in stops:
            signal.signal(stop, signal.SIG_DFL)
    print("vsmask:", " ".join(message.splitlines()), file=sys.stderr)
    return EXIT_ERROR


def run() -> None:
    """`main` as a process of its own."""
    exit_after(main)
