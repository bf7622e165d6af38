"""Running every notebook through Papermill, and publishing a run."""

import ast
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import nbformat
import papermill
from nbconvert import HTMLExporter

from vsmask_core.errors import VSMaskError
from vsmask_core.study.cache import PACKAGE_DIR
from vsmask_core.study.parameters import refuse_unknown
from vsmask_core.study.report.writing import write_report
from vsmask_core.study.results import read_record
from vsmask_core.study.run import Run, new_run_folder

# A wheel carries the notebooks inside the package, and a checkout beside it.
NOTEBOOKS_DIR = next((p for p in [PACKAGE_DIR / "notebooks"] if p.is_dir()), PACKAGE_DIR.parent / "notebooks")
DEFAULTS: dict[str, dict[str, Any]] = {
    "demo": {"corpus": "demo", "speakers": 2, "clips": 2, "fit_steps": 20},
    "study": {"corpus": "librispeech", "speakers": 0, "clips": 0, "fit_steps": 0}
    | {"ablation_speakers": 4, "ablation_clips": 3, "curve_speakers": 0, "stream_minutes": 60},
}


def _typed(name: str, value: Any, default: str) -> Any:
    """Text from a command line, read as the kind of value that the notebook's default is."""
    if not isinstance(value, str) or default.startswith(("'", '"')):
        return value
    try:
        return ast.literal_eval(value.capitalize() if value.lower() in ("true", "false") else value)
    except (ValueError, SyntaxError):
        raise VSMaskError(f"The parameter {name} takes a value like {default}, not {value}.") from None


def run_notebooks(mode: str, out: Path | None, parameters: dict[str, Any]) -> Path:
    """Run the notebooks in order, each with those of the parameters that it has. Returns the run's folder."""
    declared = {path: papermill.inspect_notebook(path) for path in sorted(NOTEBOOKS_DIR.glob("[0-9]*.ipynb"))}
    refuse_unknown(parameters, {name for names in declared.values() for name in names} - {"out_dir"})
    values = DEFAULTS[mode] | parameters
    own = {
        path: {k: _typed(k, v, names[k]["default"]) for k, v in values.items() if k in names}
        for path, names in declared.items()
    }
    folder = Run(mode, str(out or new_run_folder())).folder
    (folder / "notebooks").mkdir(exist_ok=True)
    for path in declared:
        print(f"Running {path.name}", file=sys.stderr)
        executed = folder / "notebooks" / path.name
        notebook = nbformat.read(path, as_version=4)
        if mode == "study":
            # The solutions assert what holds for the demo voices, and should not stop a study of others.
            notebook.cells = [c for c in notebook.cells if "solution" not in c.metadata.get("tags", [])]
        try:
            papermill.execute_notebook(
                notebook, executed, own[path] | {"out_dir": str(folder)}, progress_bar=sys.stderr.isatty()
            )
        except papermill.PapermillExecutionError as error:
            raise VSMaskError(
                f"{path.name} stopped with {error.ename}: {error.evalue} See {executed}."
            ) from error
        page, _ = HTMLExporter().from_notebook_node(nbformat.read(executed, as_version=4))
        executed.with_suffix(".html").write_text(page, "utf-8")
    write_report(folder)
    return folder


def publish(run: Path, to: Path) -> None:
    """Replace the tables, figures and report in `to` with a run's. Its notebooks hold speech, and stay."""
    read_record(run)
    if run.resolve() == to.resolve():
        raise VSMaskError(f"{run} is the folder to publish to. Give a run's folder, such as one under runs/.")
    if to.exists() and any(to.iterdir()):
        if not (to / "results" / "record.json").exists():
            raise VSMaskError(
                f"{to} holds other files, which publishing would replace. Give an empty folder."
            )
        published, offered = (
            {n for n, facts in read_record(f).items() if facts.get("tables")} for f in (to, run)
        )
        if lost := ", ".join(sorted(published - offered)):
            raise VSMaskError(f"{run} lacks {lost}, which {to} holds. Finish the run, or empty {to}.")
    write_report(run)
    to.mkdir(parents=True, exist_ok=True)
    # Everything is copied before anything is replaced, so a full disk loses nothing.
    with tempfile.TemporaryDirectory(dir=to, prefix=".publishing-") as staging:
        parts = [part for part in ("results", "figures", "tables") if (run / part).is_dir()]
        for part in parts:
            shutil.copytree(run / part, Path(staging, part))
        for part in parts:
            shutil.rmtree(to / part, ignore_errors=True)
            Path(staging, part).rename(to / part)
    for page in ("README.md", "report.html"):
        shutil.copy(run / page, to)
