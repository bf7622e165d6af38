"""Running every notebook through Papermill."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import papermill
import psutil
import torch
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode
from traitlets.config import Config

from vsmask_core.errors import VSMaskError
from vsmask_core.study.plugins import load_plugins
from vsmask_core.study.report.writing import write_report
from vsmask_core.study.running.course import handout, read_notebook, without
from vsmask_core.study.running.outputs import NOTEBOOK_MINUTES, find_output
from vsmask_core.study.running.parameters import DEFAULTS, converted, refuse_unknown
from vsmask_core.study.running.results import bundled_folder, write_text
from vsmask_core.study.running.run import open_folder
from vsmask_core.study.running.schedule import Forecast, run_batches

NOTEBOOKS_DIR = bundled_folder("notebooks")
#: It measures speed, so nothing runs beside it.
TIMED = "real_time"
KERNEL_BYTES = 3 << 30
#: A kernel sends its outputs, with people's speech, from a port that any user of the machine can listen to.
ENCRYPTED = Config({"KernelManager": {"transport_encryption": "auto"}})


def _chosen(only: str) -> dict[str, Path]:
    paths = {path.stem.partition("_")[2]: path for path in sorted(NOTEBOOKS_DIR.glob("[0-9]*.ipynb"))}
    names = {name.strip() for name in only.split(",")} if only else set(paths)
    if unknown := names - set(paths):
        raise VSMaskError(f"There is no notebook {min(unknown)!r}. Choose from {', '.join(paths)}.")
    return {name: path for name, path in paths.items() if name in names}


def _own_parameters(paths: dict[str, Path], mode: str, given: dict[str, Any]) -> dict[str, dict[str, Any]]:
    declared = {name: papermill.inspect_notebook(path) for name, path in paths.items()}
    refuse_unknown(given, {name for names in declared.values() for name in names} - {"out_dir"})
    values = (DEFAULTS[mode] | given).items()
    return {
        notebook: {k: converted(k, v, names[k]["inferred_type_name"]) for k, v in values if k in names}
        for notebook, names in declared.items()
    }


def _up_to_picture(notebook: NotebookNode, name: str) -> NotebookNode:
    last = next(n for n, cell in enumerate(notebook.cells) if f'save_figure("{name}"' in cell.source)
    notebook.cells = notebook.cells[: last + 1]
    return notebook


@contextmanager
def _kernels(threads: int) -> Iterator[None]:
    """Kernels that start inside get `threads` each. An error or Ctrl-C ends those that still run."""
    before, others = os.environ.copy(), psutil.Process().children()
    os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
    try:
        yield
    except BaseException:
        for kernel in set(psutil.Process().children()) - set(others):
            with suppress(psutil.NoSuchProcess):
                if "ipykernel_launcher" in kernel.cmdline():
                    kernel.kill()
        raise
    finally:
        os.environ.clear()
        os.environ |= before


def run_notebooks(
    mode: str, out: Path | None, parameters: dict[str, Any], only: str = "", figure: str = ""
) -> Path:
    """Run the notebooks, each with those of the parameters that it has. Returns the run's folder.

    `only` names some of them, with commas between. `figure` names one figure or table to compute.
    """
    minutes, picture = {name: each[mode == "demo"] for name, each in NOTEBOOK_MINUTES.items()}, ""
    if figure:
        output = find_output(figure)
        only, picture = output.notebook, Path(figure).stem * output.is_picture
        parameters = parameters | ({"ablations": output.ablation} if output.ablation else {})
        minutes[only] *= output.minutes / NOTEBOOK_MINUTES[only][0]
    paths = _chosen(only)
    own = _own_parameters(paths, mode, parameters)
    load_plugins(parameters.get("plugins", ""))  # a fault in one is better found here
    folder = open_folder(out or "")
    (folder / "notebooks").mkdir(exist_ok=True)
    # The report is written once, below. The solutions assert what holds for the demo voices and our own
    # methods, and should not stop a study of others.
    is_plain_demo = mode == "demo" and not figure and not parameters.get("plugins")
    skipped = {"report"} if is_plain_demo else {"report", "solution"}

    def execute(name: str) -> None:
        path, notebook = paths[name], without(read_notebook(paths[name]), *skipped)
        executed = folder / "notebooks" / path.name
        try:
            papermill.execute_notebook(
                _up_to_picture(notebook, picture) if picture else notebook,
                executed,
                own[name] | {"out_dir": str(folder)},
                progress_bar=False,
                config=ENCRYPTED,
            )
        except papermill.PapermillExecutionError as error:
            raise VSMaskError(
                f"{path.name} stopped with {error.ename}: {error.evalue} See {executed}."
            ) from error
        except DeadKernelError as error:
            raise VSMaskError(
                f"{path.name} was killed, perhaps for want of memory. Run it again with fewer cores, by "
                "setting OMP_NUM_THREADS. Finished work is cached."
            ) from error
        write_text(executed.with_suffix(".html"), handout(read_notebook(executed), path.stem))

    # The study shares each notebook's speakers out among the cores. The demo has too few speakers for that.
    cores, room = torch.get_num_threads(), psutil.virtual_memory().available // KERNEL_BYTES
    lanes = max(1, min(cores, room, len(paths))) if mode == "demo" else 1
    batches = [[name for name in paths if (name == TIMED) == alone] for alone in (False, True)]
    forecast = Forecast({name: minutes[name] for name in paths}, cores)
    with _kernels(cores // lanes):
        run_batches(execute, batches, lanes, forecast)
    write_report(folder)
    if figure and not any(
        any(folder.glob(f"{kind}/{Path(figure).stem}.*")) for kind in ("figures", "tables")
    ):
        raise VSMaskError(f"These parameters give no {Path(figure).stem}. The run is in {folder}.")
    return folder
