"""`vsmask preview`. It imports its own machinery, so that `--help` answers at once."""

import argparse
from pathlib import Path

from vsmask_core.app.startup import uncollected
from vsmask_core.cli.arguments import EXIT_NOT_PROTECTED, Commands, add_command, add_shared, at_least


def _preview(args: argparse.Namespace) -> int:
    with uncollected():
        from vsmask_core.app.preview import PAGE_NAME, preview

    candidates = preview(args.audio, args.output, steps=args.steps, seed=args.seed, overwrite=args.overwrite)
    for candidate in candidates:
        print(f"{candidate.path}: {candidate.check.verdict}")
    print(f"Open {args.output / PAGE_NAME} to listen. It holds your unprotected speech, so do not share it.")
    return (
        0 if any(candidate.check.verdict == "protected" for candidate in candidates) else EXIT_NOT_PROTECTED
    )


def add_preview_command(commands: Commands) -> None:
    preview = add_command(commands, "preview", _preview, "Fit three profiles, and compare them by ear.")
    preview.epilog = f"Exits with {EXIT_NOT_PROTECTED} if none of them passed its check."
    preview.add_argument(
        "audio", nargs="+", type=Path, metavar="AUDIO", help="files or folders of one speaker"
    )
    preview.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("preview"),
        metavar="DIR",
        help="for the page and the profiles; default: %(default)s",
    )
    preview.add_argument("--steps", type=at_least(1), metavar="N", help="training steps of each fit")
    add_shared(preview, "--device", "--seed", "--overwrite")
