"""`vsmask stream` and `vsmask live`. Each imports its own machinery, so that `--help` answers at once."""

import argparse
import sys
from typing import TYPE_CHECKING

from vsmask_core.app.startup import uncollected
from vsmask_core.cli.arguments import Commands, add_command, add_shared, at_least
from vsmask_core.errors import VSMaskError

if TYPE_CHECKING:
    from vsmask_core.method.profile import Profile


def _use_one_thread() -> None:
    """On blocks of milliseconds, waking a second thread costs more than it saves, and at unsteady times."""
    import torch

    torch.set_num_threads(1)


def _vetted_profile(args: argparse.Namespace) -> Profile:
    from vsmask_core.method.profile import Profile

    profile = Profile.load(args.profile)
    profile.vet(args.allow_failed)
    return profile


def _stream(args: argparse.Namespace) -> None:
    if sys.stdin.isatty() or sys.stdout.isatty():
        raise VSMaskError("`vsmask stream` reads and writes audio. Put it between two pipes or files.")
    with uncollected():
        from vsmask_core.app.pipe import protect_pipe

    _use_one_thread()
    protect_pipe(
        sys.stdin.buffer,
        sys.stdout.buffer,
        _vetted_profile(args),
        rate_hz=args.rate,
        channels=args.channels,
        pcm_format=args.format,
        seed=args.seed,
    )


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


def add_realtime_commands(commands: Commands) -> None:
    stream = add_command(
        commands, "stream", _stream, "Protect WAV or raw PCM from standard input to standard output."
    )
    raw = stream.add_argument_group("raw PCM", "A WAV header says all of this by itself.")
    raw.add_argument("--rate", type=at_least(1), metavar="HZ", help="required")
    raw.add_argument("--channels", type=at_least(1), metavar="N", help="required")
    raw.add_argument("--format", choices=["s16le", "s24le", "s32le", "f32le", "f64le"], help="default: s16le")
    add_shared(stream, "--allow-failed", "--profile", "--seed")

    live = add_command(commands, "live", _live, "Protect a microphone, and play it into a virtual one.")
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
    add_shared(live, "--allow-failed")
    add_shared(live, "--profile", required=False)
