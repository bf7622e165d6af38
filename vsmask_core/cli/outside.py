"""`vsmask export` and `vsmask score`. Each imports its own machinery, so that `--help` answers at once."""

import argparse
from pathlib import Path

from vsmask_core.cli.arguments import Commands, add_command, at_least
from vsmask_core.errors import VSMaskError

DEFENCES = ("raw", "vsmask_live", "vsmask", "noise", "random_filter")


def _export(args: argparse.Namespace) -> None:
    if args.seed >= 2**63:
        raise VSMaskError(f"The seed is {args.seed}. Give a whole number from 0 to {2**63 - 1}.")
    from vsmask_core.study.outside.exporting import export, named_defences, require_empty, unjudged_bench

    require_empty(args.output)  # before the baselines are matched, which takes a while
    corpus = args.corpus or ("folder" if args.folder else "librispeech")
    bench = unjudged_bench(corpus, args.folder, args.seed, args.speakers, args.clips)
    defences = named_defences(bench, args.defence or ["vsmask_live"], args.steps)
    rows = export(bench, defences, args.output, args.folder, args.steps)
    print(f"Rows in {args.output / 'manifest.csv'}: {rows}. The folder holds unprotected speech.")


def _score(args: argparse.Namespace) -> None:
    if args.clones and args.cloner:
        raise VSMaskError("--cloner attacks protected audio. Leave it out, or give --protected.")
    from vsmask_core.cloners.registry import load_cloner
    from vsmask_core.study.outside.scoring import score
    from vsmask_core.study.report.outside import summary
    from vsmask_core.study.report.writing import write_report
    from vsmask_core.study.results import read_record

    specs = dict.fromkeys(args.cloner or ["knn_frames"]) if args.protected else {}
    run = score(
        args.export,
        args.clones or args.protected,
        args.name,
        args.out,
        cloners=[load_cloner(spec) for spec in specs],
        verifier=args.verifier,
        corpus_folder=args.folder,
        white_box=args.white_box,
        overwrite=args.overwrite,
    )
    table, notes = summary(run.folder, read_record(run.folder)[run.experiment])
    print(table.to_string(index=False), *notes, sep="\n")
    write_report(run.folder)
    print(run.folder)


def add_outside_commands(commands: Commands) -> None:
    about = "Write clips, texts and a manifest for a cloner or defence that runs elsewhere."
    export = add_command(commands, "export", _export, about)
    export.add_argument("output", type=Path, metavar="EXPORT", help="a new or empty folder")
    export.add_argument(
        "--corpus",
        choices=["demo", "librispeech", "vctk", "folder"],
        help="default: librispeech, or `folder` if only --folder is given",
    )
    export.add_argument("--folder", type=Path, metavar="DIR", help="where the corpus lies")
    export.add_argument(
        "--defence",
        action="append",
        choices=DEFENCES,
        help="may be repeated; raw is always written; default: vsmask_live",
    )
    for option, meaning in {
        "--speakers": "default: all",
        "--clips": "test clips of each speaker; default: all",
        "--steps": "training steps; default: each preset's own",
        "--seed": "default: 0",
    }.items():
        export.add_argument(option, type=at_least(0), default=0, metavar="N", help=meaning)

    about = "Score clones or protected audio that were made elsewhere from an export."
    score = add_command(commands, "score", _score, about)
    score.add_argument("export", type=Path, metavar="EXPORT", help="from `vsmask export`")
    audio = score.add_mutually_exclusive_group(required=True)
    audio.add_argument("--clones", type=Path, metavar="DIR", help="a clone for each row, named by its id")
    audio.add_argument("--protected", type=Path, metavar="DIR", help="each raw row's reference, protected")
    score.add_argument("--name", required=True, help="the system's name in the tables, such as f5_tts")
    score.add_argument("--out", type=Path, metavar="RUN", help="the run to add to; default: a new one")
    score.add_argument(
        "--cloner",
        action="append",
        metavar="NAME",
        help="with --protected; may be repeated; default: knn_frames",
    )
    score.add_argument(
        "--verifier", default="", metavar="NAME", help="default: ecapa, or demo_judge for demo"
    )
    score.add_argument("--white-box", action="store_true", help="the system had this verifier in its loss")
    score.add_argument("--folder", type=Path, metavar="DIR", help="where the corpus lies, if it has moved")
    score.add_argument("--overwrite", action="store_true", help="replace this name's earlier rows")
