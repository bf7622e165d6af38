"""`vsmask audit`. It imports its own machinery, so that `--help` answers at once."""

import argparse
from pathlib import Path

from vsmask_core.cli.arguments import EXIT_NOT_PROTECTED, Commands, add_command, add_shared


def _audit(args: argparse.Namespace) -> int:
    from vsmask_core.app.audit import audit

    names = "finished", "cloners", "verifier", "threshold", "seed", "overwrite"
    options = {name: getattr(args, name) for name in names}
    result = audit(args.recording, args.profile, args.output, **options)
    print(result.summary, f"{args.output} holds your unprotected speech. Do not share it.", sep="\n")
    return 0 if result.verdict == "protected" else EXIT_NOT_PROTECTED


def add_audit_command(commands: Commands) -> None:
    audit = add_command(
        commands, "audit", _audit, "Clone your recording before and after protection, and report on it."
    )
    audit.epilog = f"Exits with {EXIT_NOT_PROTECTED} if the audit failed or was inconclusive."
    audit.add_argument("recording", type=Path, metavar="RECORDING", help="your unprotected speech")
    audit.add_argument("-o", "--output", required=True, type=Path, metavar="PAGE", help="an HTML file")
    audit.add_argument(
        "--protected",
        dest="finished",
        type=Path,
        metavar="FILE",
        help="check this finished copy of RECORDING",
    )
    audit.add_argument(
        "--cloner",
        dest="cloners",
        action="append",
        metavar="NAME",
        help="may be repeated; default: knn_frames and knn_vc",
    )
    audit.add_argument("--verifier", metavar="NAME", help="default: the one that checks a fit")
    audit.add_argument("--threshold", type=float, metavar="COSINE", help="default: the verifier's own")
    add_shared(audit, "--device", "--profile", "--seed", "--overwrite")
