"""`vsmask protect`. It imports its own machinery, so that `--help` answers at once."""

import argparse
import sys
from pathlib import Path

from vsmask_core.app.startup import uncollected
from vsmask_core.cli.arguments import Commands, add_command, add_shared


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


def add_protect_command(commands: Commands) -> None:
    protect = add_command(commands, "protect", _protect, "Protect a file, or every recording in a folder.")
    protect.add_argument("source", type=Path, metavar="IN", help="a file or a folder")
    protect.add_argument(
        "target", type=Path, metavar="OUT", help="a file, whose extension names the format, or a folder"
    )
    add_shared(protect, "--allow-failed", "--profile", "--seed", "--overwrite")
