"""The `vsmask` command. Each sub-command imports its own machinery, so that `--help` answers at once."""

import argparse
import errno
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from vsmask_core.app.startup import exit_after, uncollected
from vsmask_core.cli.arguments import add_command, at_least
from vsmask_core.cli.listen import add_listen_commands
from vsmask_core.cli.outside import add_outside_commands
from vsmask_core.cli.study import add_study_commands
from vsmask_core.errors import VSMaskError

if TYPE_CHECKING:
    from vsmask_core.method.profile import Profile

EXIT_ERROR = 1
EXIT_NOT_PROTECTED = 3
# What a shell reports for a program that SIGINT or SIGPIPE ended.
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141


def _fit(args: argparse.Namespace) -> int:
    from vsmask_core.storage import cannot_write, check_target, check_writable, file_identity

    # Fitting takes a while, so everything that could stop the saving is tried first.
    output: Path = args.output
    if output.is_dir():
        raise VSMaskError(f"{output} is a folder. Name a file, such as {output / 'me.vsmask'}.")
    if output.exists():
        from vsmask_core.media.audio import find_audio

        check_target(output, set(map(file_identity, find_audio(args.audio))), args.overwrite)
    check_writable(output)

    with uncollected():
        from vsmask_core.app.fit import fit
        from vsmask_core.training.check import Check

    warnings.filterwarnings("ignore", "Check: ")  # printed below, whatever its verdict
    profile = fit(
        args.audio,
        preset=args.preset,
        strength_db=args.strength,
        quality_weight=args.quality_weight,
        against=args.against,
        steps=args.steps,
        seed=args.seed,
    )
    try:
        profile.save(output)
    except OSError as error:
        raise cannot_write(output, error) from error
    check = Check(**profile.record["check"])
    print(check.summary)
    return 0 if check.verdict == "protected" else EXIT_NOT_PROTECTED


def _protect(args: argparse.Namespace) -> None:
    with uncollected():
        from vsmask_core.app.files import protect

    protect(
        args.source,
        args.target,
        args.profile,
        seed=args.seed,
        overwrite=args.overwrite,
        allow_failed=args.allow_failed,
        progress=sys.stderr.isatty(),
    )


def _audit(args: argparse.Namespace) -> int:
    from vsmask_core.app.audit import audit

    options = {name: getattr(args, name) for name in ("cloner", "verifier", "threshold", "seed", "overwrite")}
    result = audit(args.recording, args.profile, args.output, **options)
    print(result.summary, f"{args.output} holds your unprotected speech. Do not share it.", sep="\n")
    return 0 if result.verdict == "protected" else EXIT_NOT_PROTECTED


def _use_one_thread() -> None:
    """On blocks of milliseconds, waking a second thread costs more than it saves, and at unsteady times."""
    import torch

    torch.set_num_threads(1)


def _vetted_profile(args: argparse.Namespace) -> "Profile":
    from vsmask_core.method.profile import Profile
    from vsmask_core.training.check import vet

    profile = Profile.load(args.profile)
    vet(profile, args.allow_failed)
    return profile


def _stream(args: argparse.Namespace) -> None:
    if sys.stdin.isatty() or sys.stdout.isatty():
        raise VSMaskError("`vsmask stream` reads and writes raw PCM. Put it between two pipes or files.")
    with uncollected():
        from vsmask_core.app.pipe import protect_pipe
        from vsmask_core.method.protector import Protector

    _use_one_thread()
    protector = Protector(_vetted_profile(args), args.rate, args.channels, args.seed)
    protect_pipe(sys.stdin.buffer, sys.stdout.buffer, protector, args.format)


def _live(args: argparse.Namespace) -> None:
    if not args.list and not args.output:
        raise VSMaskError(
            "Name the virtual microphone with --output, as the default output is your loudspeaker. "
            "`vsmask live --list` shows the devices."
        )
    if not args.list and not args.profile:
        raise VSMaskError("Name your profile with --profile. `vsmask fit` makes one.")
    from vsmask_core.app.devices import device_list, find_device

    if args.list:
        print(device_list())
        return
    microphone, output = find_device(args.input, "input"), find_device(args.output, "output")

    from vsmask_core.app.live import run_live

    _use_one_thread()
    run_live(
        _vetted_profile(args),
        microphone,
        output,
        rate_hz=args.rate,
        buffer_s=args.buffer_ms / 1000,
        check_routing=not args.no_check,
        duration_s=args.seconds,
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="vsmask", description="Protect a voice against cloning, in real time."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    command = partial(add_command, commands)

    fit = command("fit", _fit, "Fit a profile to recordings of one speaker.")
    fit.epilog = f"Exits with {EXIT_NOT_PROTECTED} if the profile was saved but did not pass its check."
    fit.add_argument("audio", nargs="+", type=Path, metavar="AUDIO", help="files or folders")
    fit.add_argument("-o", "--output", required=True, type=Path, metavar="PROFILE", help="where to save it")
    fit.add_argument("--preset", choices=["live", "paper"], help="default: live")
    fit.add_argument("--strength", type=float, metavar="DB", help="bound on the filter's gain")
    fit.add_argument(
        "--quality-weight", type=float, metavar="W", help="higher sounds cleaner, and protects less"
    )
    fit.add_argument(
        "--against", action="append", metavar="ENCODER", help="one more encoder to fool; may be repeated"
    )
    fit.add_argument("--steps", type=at_least(1), metavar="N", help="training steps")

    protect = command("protect", _protect, "Protect a file, or every recording in a folder.")
    protect.add_argument("source", type=Path, metavar="IN", help="a file or a folder")
    protect.add_argument(
        "target", type=Path, metavar="OUT", help="a file, whose extension names the format, or a folder"
    )

    stream = command("stream", _stream, "Protect raw PCM from standard input to standard output.")
    stream.add_argument("--rate", type=at_least(1), default=48_000, metavar="HZ", help="default: %(default)s")
    stream.add_argument("--channels", type=at_least(1), default=1, metavar="N", help="default: %(default)s")
    stream.add_argument("--format", choices=["s16le", "f32le"], default="s16le", help="default: %(default)s")

    live = command("live", _live, "Protect a microphone, and play it into a virtual one.")
    live.add_argument("--list", action="store_true", help="show the devices and exit")
    live.add_argument("--input", metavar="DEVICE", help="number or name; default: the system's microphone")
    live.add_argument("--output", metavar="DEVICE", help="number or name of the virtual microphone's sink")
    live.add_argument("--rate", type=at_least(1), metavar="HZ", help="default: the output's own")
    live.add_argument(
        "--buffer-ms",
        type=at_least(1),
        default=60,
        metavar="MS",
        help="raise it against dropouts; default: %(default)s",
    )
    live.add_argument("--seconds", type=at_least(1), metavar="N", help="stop after this much audio")
    live.add_argument("--no-check", action="store_true", help="skip the routing check")

    audit = command("audit", _audit, "Clone your recording before and after protection, and report on it.")
    audit.epilog = f"Exits with {EXIT_NOT_PROTECTED} if the audit failed or was inconclusive."
    audit.add_argument("recording", type=Path, metavar="RECORDING", help="your unprotected speech")
    audit.add_argument("-o", "--output", required=True, type=Path, metavar="PAGE", help="an HTML file")
    audit.add_argument("--cloner", default="knn_frames", metavar="NAME", help="default: %(default)s")
    audit.add_argument("--verifier", metavar="NAME", help="default: the one that checks a fit")
    audit.add_argument("--threshold", type=float, metavar="COSINE", help="default: the verifier's own")

    for subparser in (protect, stream, live):
        subparser.add_argument(
            "--allow-failed", action="store_true", help="use a profile that failed its check"
        )
    for subparser in (protect, stream, live, audit):
        subparser.add_argument(
            "--profile", required=subparser is not live, type=Path, help="from `vsmask fit`"
        )
    for subparser in (fit, protect, stream, audit):
        subparser.add_argument("--seed", type=at_least(0), metavar="N", help="makes the result repeatable")
    for subparser in (fit, protect, audit):
        subparser.add_argument("--overwrite", action="store_true", help="replace an existing output")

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
        if args.handler in (_fit, _protect, _stream, _live):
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
