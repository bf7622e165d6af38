"""`vsmask protect`. It imports its own machinery, so that `--help` answers at once."""

import argparse
import re
import sys
from pathlib import Path

from vsmask_core.app.startup import uncollected
from vsmask_core.cli.arguments import Commands, add_command, add_shared


def time_range(text: str) -> tuple[float, float]:
    """START-END in seconds, each given as [[hours:]minutes:]seconds. Without an END it runs to the file's."""
    time = r"(?:\d+:){0,2}\d+(?:\.\d+)?"
    if not (found := re.fullmatch(f"({time})-({time})?", text)):
        raise argparse.ArgumentTypeError(f"give START-END, such as 0-12.5, 1:05-1:20 or 58:10-, not {text}")
    start_s, end_s = (
        sum(float(part) * 60**place for place, part in enumerate(reversed(clock.split(":"))))
        for clock in found.groups("inf")
    )
    return start_s, end_s


def _protect(args: argparse.Namespace) -> None:
    with uncollected():
        from vsmask_core.app.files import protect

    protect(
        args.source,
        args.target,
        args.profile,
        skip=args.skip,
        seed=args.seed,
        overwrite=args.overwrite,
        allow_failed=args.allow_failed,
        progress=sys.stderr.isatty(),
    )


def add_protect_command(commands: Commands) -> None:
    protect = add_command(commands, "protect", _protect, "Protect a file, or every recording in a folder.")
    protect.add_argument("source", type=Path, metavar="IN", help="a file or a folder")
    protect.add_argument(
        "target", type=Path, metavar="OUT", help="a file, whose extension names the format, or a folder"
    )
    add_shared(protect, "--profile", action="append", help="from `vsmask fit`; give one for each speaker")
    protect.add_argument(
        "--skip",
        action="append",
        default=[],
        type=time_range,
        metavar="START-END",
        help="leave music alone, as in 0-12.5 or 58:10-; may be repeated",
    )
    add_shared(protect, "--allow-failed", "--seed", "--overwrite")
