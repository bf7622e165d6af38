"""The `vsmask` command. Each sub-command imports its own machinery, so that `--help` answers at once."""

import argparse
import errno
import os
import signal
import sys
from collections.abc import Sequence

from vsmask_core.app.startup import exit_after
from vsmask_core.cli.audit import add_audit_command
from vsmask_core.cli.fit import add_fit_commands
from vsmask_core.cli.listen import add_listen_commands
from vsmask_core.cli.outside import add_outside_commands
from vsmask_core.cli.protect import add_protect_command
from vsmask_core.cli.realtime import add_realtime_commands
from vsmask_core.cli.study import add_study_commands
from vsmask_core.errors import VSMaskError

EXIT_ERROR = 1
# What a shell reports for a program that SIGINT or SIGPIPE ended.
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141
# These need nothing from the study extra.
BASE_COMMANDS = ("fit", "protect", "stream", "live")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="vsmask", description="Protect a voice against cloning, in real time."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    add_fit_commands(commands)
    add_protect_command(commands)
    add_realtime_commands(commands)
    add_audit_command(commands)
    add_study_commands(commands)
    add_outside_commands(commands)
    add_listen_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    # Being told to stop unwinds as Ctrl-C does, which removes any half-written file.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return args.handler(args) or 0
    except KeyboardInterrupt:
        print("vsmask: interrupted.", file=sys.stderr)
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        # The reader has left. Python would complain when it flushes the pipe once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE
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
        message = f"{error}. Free some space." if error.errno == errno.ENOSPC else str(error)
    finally:
        signal.signal(signal.SIGTERM, previous)
    print("vsmask:", " ".join(message.splitlines()), file=sys.stderr)
    return EXIT_ERROR


def run() -> None:
    """`main` as a process of its own."""
    exit_after(main)
