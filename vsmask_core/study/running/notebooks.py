"""Running every notebook through Papermill."""

import sys
from pathlib import Path
from typing import Any

import papermill

from vsmask_core.errors import VSMaskError
from vsmask_core.study.plugins import load_plugins
from vsmask_core.study.report.writing import write_report
from vsmask_core.study.running.course import handout, read_notebook, without
from vsmask_core.study.running.parameters import converted, refuse_unknown
from vsmask_core.study.running.results import bundled_folder, write_text
from vsmask_core.study.running.run import open_folder

NOTEBOOKS_DIR = bundled_folder("notebooks")
DEFAULTS: dict[str, dict[str, Any]] = {
    "demo": {"corpus": "demo", "speakers": 2, "clips": 2, "fit_steps": 20},
    "study": {"corpus": "librispeech", "speakers": 0, "clips": 0, "fit_steps": 0}
    | {"ablation_speakers": 4, "ablation_clips": 3, "curve_speakers": 0, "stream_minutes": 60},
}


def _chosen(only: str) -> list[Path]:
    paths = {path.stem.partition("_")[2]: path for path in sorted(NOTEBOOKS_DIR.glob("[0-9]*.ipynb"))}
    names = {name.strip() for name in only.split(",")} if only else set(paths)
    if unknown := names - set(paths):
        raise VSMaskError(f"There is no notebook {min(unknown)!r}. Choose from {', '.join(paths)}.")
    return [path for name, path in paths.items() if name in names]


def run_notebooks(mode: str, out: Path | None, parameters: dict[str, Any], only: str = "") -> Path:
    """Run the notebooks in order, each with those of the parameters that it has. Returns the run's folder.

    `only` names some of them, with commas between.
    """
    declared = {path: papermill.inspect_notebook(path) for path in _chosen(only)}
    refuse_unknown(parameters, {name for names in declared.values() for name in names} - {"out_dir"})
    values = DEFAULTS[mode] | parameters
    own = {
        path: {k: converted(k, v, names[k]["inferred_type_name"]) for k, v in values.items() if k in names}
        for path, names in declared.items()
    }
    load_plugins(values.get("plugins", ""))  # a fault in one is better found here
    folder = open_folder(out or "")
    (folder / "notebooks").mkdir(exist_ok=True)
    for path in declared:
        print(f"Running {path.name}", file=sys.stderr)
        executed = folder / "notebooks" / path.name
        # The report is written once, below. The solutions assert what holds for the demo voices and our own
        # methods, and should not stop a study of others.
        skipped = {"report", "solution"} if mode == "study" or values.get("plugins") else {"report"}
        notebook = without(read_notebook(path), *skipped)
        try:
            papermill.execute_notebook(
                notebook, executed, own[path] | {"out_dir": str(folder)}, progress_bar=sys.stderr.isatty()
            )
        except papermill.PapermillExecutionError as error:
            raise VSMaskError(
                f"{path.name} stopped with {error.ename}: {error.evalue} See {executed}."
            ) from error
        write_text(executed.with_suffix(".html"), handout(read_notebook(executed), path.stem))
    write_report(folder)
    return folder
