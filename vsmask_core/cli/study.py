"""The study's sub-commands. Each imports its own machinery, so that `--help` answers at once."""

import argparse
from functools import partial
from pathlib import Path

from vsmask_core.cli.arguments import Commands, add_command
from vsmask_core.errors import VSMaskError

#: Of the differences in one figure's rows.
MOST_SHOWN = 5


def _run(args: argparse.Namespace) -> None:
    if args.list:
        from vsmask_core.study.running.outputs import listing

        print(listing())
        return
    parameters = dict(args.parameter)
    if args.plugins:
        parameters["plugins"] = args.plugins
    if args.command == "study":
        # Absolute, because the notebooks run in another folder.
        folder = args.folder and args.folder.absolute()
        corpus = args.corpus or (folder and "folder")
        options = {
            "corpus": corpus,
            "corpus_folder": folder,
            "verifier": args.verifier,
            "scheduler": args.scheduler,
        }
        parameters |= {name: str(value) for name, value in options.items() if value}
        if parameters.get("corpus") == "folder" and "corpus_folder" not in parameters:
            raise VSMaskError("--corpus folder needs --folder DIR, with a folder of clips for each speaker.")
    from vsmask_core.study.running.notebooks import run_notebooks

    print(run_notebooks(args.command, args.out, parameters, args.only, args.figure))


def _compare(args: argparse.Namespace) -> int:
    from vsmask_core.study.report.comparing import compare
    from vsmask_core.study.running.results import bundled_folder

    comparisons = compare(args.run, args.to or bundled_folder("reports"))
    for names, differences in comparisons:
        if differences is None:
            print(f"skipped  {', '.join(names)} (published with another version's default)")
            continue
        print(f"{'DIFFERS' if differences else 'agrees '}  {', '.join(names)}")
        more = [f"{len(differences) - MOST_SHOWN} more."] * (len(differences) > MOST_SHOWN)
        for difference in [*differences[:MOST_SHOWN], *more]:
            print(f"         - {difference}")
    return int(any(differences for _, differences in comparisons))


def _figures(args: argparse.Namespace) -> None:
    from vsmask_core.study.report.writing import write_report

    write_report(args.folder)


def _publish(args: argparse.Namespace) -> None:
    from vsmask_core.study.report.publishing import publish
    from vsmask_core.study.running.course import publish_course

    (publish_course if args.course else publish)(args.run, args.to)


def _copy_notebooks(args: argparse.Namespace) -> None:
    import nbformat

    from vsmask_core.storage import check_target, file_identity
    from vsmask_core.study.running.course import read_notebook, without
    from vsmask_core.study.running.notebooks import NOTEBOOKS_DIR
    from vsmask_core.study.running.results import write_text

    copies = {path: args.folder / path.name for path in sorted(NOTEBOOKS_DIR.glob("*.ipynb"))}
    originals = set(map(file_identity, copies))
    for copy in copies.values():
        check_target(copy, originals, args.overwrite)
    for original, copy in copies.items():
        notebook = read_notebook(original)
        write_text(copy, nbformat.writes(without(notebook, "solution") if args.student else notebook) + "\n")
    print(f"Copied {len(copies)} notebooks to {args.folder}.")


def add_study_commands(commands: Commands) -> None:
    command = partial(add_command, commands)
    demo = command("demo", _run, "Run the notebooks on the bundled voices.")
    study = command("study", _run, "Run the notebooks on a corpus of real speech.")
    study.add_argument(
        "--corpus", choices=["librispeech", "vctk", "folder"], help="`folder` if only --folder is given"
    )
    study.add_argument("--folder", type=Path, metavar="DIR", help="where the corpus lies")
    study.add_argument("--verifier", metavar="NAME", help="default: campplus; the paper's is ecapa")
    study.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler that shares out the speakers")
    for subparser in (demo, study):
        subparser.add_argument("--out", type=Path, metavar="DIR", help="where the run is written")
        part = subparser.add_mutually_exclusive_group()
        part.add_argument(
            "--only", default="", metavar="NAMES", help="run only these notebooks, as in attacks,cloners"
        )
        part.add_argument("--figure", default="", metavar="NAME", help="compute one figure or table")
        part.add_argument("--list", action="store_true", help="name the figures and tables, with their cost")
        subparser.add_argument(
            "--plugins", metavar="FILES", help="your own defences, attacks and cloners, with commas between"
        )
        subparser.add_argument(
            "-p",
            "--parameter",
            nargs=2,
            action="append",
            default=[],
            metavar=("NAME", "VALUE"),
            help="a notebook parameter; may be repeated",
        )

    compare = command("compare", _compare, "Hold a run against the published results, figure by figure.")
    compare.add_argument("run", type=Path, metavar="RUN", help="the folder that `study` printed")
    compare.add_argument("--to", type=Path, metavar="DIR", help="other results; default: those in reports/")

    figures = command("figures", _figures, "Redraw the report and its figures from the result tables.")
    figures.add_argument(
        "folder", nargs="?", type=Path, default=Path("reports"), metavar="DIR", help="default: %(default)s"
    )

    publish = command("publish", _publish, "Copy a run's results into the committed report.")
    publish.add_argument("run", type=Path, metavar="RUN", help="the folder that `demo` or `study` printed")
    publish.add_argument(
        "--to", type=Path, default=Path("reports"), metavar="DIR", help="default: %(default)s"
    )
    publish.add_argument(
        "--course", action="store_true", help="copy a demo's executed notebooks, in place of its results"
    )

    notebooks = command(
        "notebooks", _copy_notebooks, "Copy the notebooks into a folder, to run or change them."
    )
    notebooks.add_argument("folder", type=Path, metavar="DIR", help="made if it is missing")
    notebooks.add_argument("--overwrite", action="store_true", help="replace earlier copies")
    notebooks.add_argument("--student", action="store_true", help="leave out the solutions")
