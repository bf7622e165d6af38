"""`vsmask fit`. It imports its own machinery, so that `--help` answers at once."""

import argparse
import warnings
from pathlib import Path

from vsmask_core.app.startup import uncollected
from vsmask_core.cli.arguments import EXIT_NOT_PROTECTED, Commands, add_command, add_shared, at_least
from vsmask_core.errors import VSMaskError


def _fit(args: argparse.Namespace) -> int:
    from vsmask_core.storage import cannot_write, check_target, claimed, file_identity

    # Fitting takes a while, so everything that could stop the saving is tried first.
    output: Path = args.output
    if output.is_dir():
        raise VSMaskError(f"{output} is a folder. Name a file, such as {output / 'me.vsmask'}.")
    with claimed(output):
        if output.exists():
            from vsmask_core.media.audio import find_audio

            check_target(output, set(map(file_identity, find_audio(args.audio))), args.overwrite)

        with uncollected():
            from vsmask_core.app.fit import fit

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
    verdict = profile.record["verdict"]
    print(verdict["summary"])
    return 0 if verdict["outcome"] == "protected" else EXIT_NOT_PROTECTED


def add_fit_commands(commands: Commands) -> None:
    fit = add_command(commands, "fit", _fit, "Fit a profile to recordings of one speaker.")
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
    add_shared(fit, "--device", "--seed", "--overwrite")
