"""`vsmask export` and `vsmask score`. Each imports its own machinery, so that `--help` answers at once."""

import argparse
from pathlib import Path

from vsmask_core.cli.arguments import Commands, add_command, at_least
from vsmask_core.errors import VSMaskError


def _export(args: argparse.Namespace) -> None:
    if args.seed >= 2**63:
        raise VSMaskError(f"The seed is {args.seed}. Give a whole number from 0 to {2**63 - 1}.")
    from vsmask_core.study.attacks.registry import load_attack
    from vsmask_core.study.outside.exporting import export, named_defences, require_empty, unjudged_bench
    from vsmask_core.study.plugins import load_plugins

    require_empty(args.output)  # before the baselines are matched, which takes a while
    plugins = load_plugins(args.plugins)
    attacks = {
        name: load_attack(name) for name in args.attack if name not in plugins.attacks
    } | plugins.made_attacks()
    corpus = args.corpus or ("folder" if args.folder else "librispeech")
    bench = unjudged_bench(corpus, args.folder, args.seed, args.speakers, args.clips)
    defences = named_defences(bench, args.defence or ["vsmask_live"], plugins, args.steps)
    rows = export(bench, defences, args.output, args.folder, args.steps, list(attacks.values()))
    print(f"Rows in {args.output / 'manifest.csv'}: {rows}. The folder holds unprotected speech.")


def _score(args: argparse.Namespace) -> None:
    if args.clones and args.cloner:
        raise VSMaskError("--cloner attacks protected audio. Leave it out, or give --protected.")
    from vsmask_core.study.experiments.outside import EXPERIMENT, summary
    from vsmask_core.study.outside.scoring import score
    from vsmask_core.study.plugins import load_plugins
    from vsmask_core.study.report.writing import write_report

    plugins = load_plugins(args.plugins)
    specs = dict.fromkeys([*(args.cloner or ["knn_frames"]), *plugins.cloners]) if args.protected else {}
    run = score(
        args.export,
        args.clones or args.protected,
        args.name,
        args.out,
        cloners=[plugins.cloner(spec) for spec in specs],
        verifier=args.verifier,
        whisper=args.whisper,
        corpus_folder=args.folder,
        white_box=args.white_box,
        overwrite=args.overwrite,
    )
    results = EXPERIMENT.results(run.folder, run.experiment)
    assert results
    table, notes = summary(results)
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
        metavar="NAME",
        help="vsmask_live (the default), vsmask, noise or random_filter; may be repeated",
    )
    export.add_argument(
        "--attack", action="append", default=[], metavar="NAME", help="such as denoiser; may be repeated"
    )
    export.add_argument("--plugins", default="", metavar="FILES", help="their defences and attacks are added")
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
        "--verifier", default="", metavar="NAME", help="default: campplus, or demo_judge for demo"
    )
    score.add_argument(
        "--plugins", default="", metavar="FILES", help="with --protected; their cloners are added"
    )
    score.add_argument(
        "--whisper",
        default="openai/whisper-base",
        metavar="MODEL",
        help="counts the clones' word errors, unless empty; default: %(default)s",
    )
    score.add_argument("--white-box", action="store_true", help="the system had this verifier in its loss")
    score.add_argument("--folder", type=Path, metavar="DIR", help="where the corpus lies, if it has moved")
    score.add_argument("--overwrite", action="store_true", help="replace this name's earlier rows")
