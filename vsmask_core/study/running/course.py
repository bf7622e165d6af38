"""The notebooks as teaching material: without solutions, as web pages, and as executed copies to commit."""

import base64
import io
import re
from copy import deepcopy
from pathlib import Path
from typing import Any

import nbformat
import soundfile
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from nbconvert import HTMLExporter
from nbformat import NotebookNode
from pygments.formatters import HtmlFormatter

from vsmask_core.errors import VSMaskError
from vsmask_core.study.display.pages import compact_picture, page
from vsmask_core.study.running.results import read_record, write_text

#: Stands for a run's folder in a published notebook.
RUN_STAND_IN = "runs/NAME"
EXECUTED_NOTE = """> This is an executed copy from `vsmask demo`, with synthetic voices, a lenient judge, and
> fits that are shorter than the parameters below say. Its audio is compressed, and it has no widgets."""
WIDGET = "application/vnd.jupyter.widget-view+json"


def read_notebook(path: Path) -> NotebookNode:
    return nbformat.read(path, as_version=4)


def without(notebook: NotebookNode, *tags: str) -> NotebookNode:
    """A copy that lacks the cells with any of `tags`."""
    kept = deepcopy(notebook)
    kept.cells = [cell for cell in kept.cells if set(tags).isdisjoint(cell.metadata.get("tags", []))]
    return kept


def _for_reading(notebook: NotebookNode, *left_out: str) -> NotebookNode:
    """Without warnings, and without widgets such as progress bars, which cannot run without their kernel."""
    kept = without(notebook, "injected-parameters", *left_out)
    for cell in (cell for cell in kept.cells if "outputs" in cell):
        cell.outputs = [
            o for o in cell.outputs if o.get("name") != "stderr" and WIDGET not in o.get("data", {})
        ]
    return kept


def _mathml(latex: str, options: dict[str, Any]) -> str:
    return convert(latex, display="block" if options["display_mode"] else "inline")


def handout(notebook: NotebookNode, title: str) -> str:
    """A web page without the solutions. Its equations are MathML, which browsers draw by themselves."""
    markdown = MarkdownIt("js-default").use(dollarmath_plugin, renderer=_mathml, allow_labels=False)
    exporter = HTMLExporter(
        template_name="basic", filters={"markdown2html": lambda text: markdown.render(text)}
    )
    body, _ = exporter.from_notebook_node(_for_reading(notebook, "solution"))
    return page(title, f"<main>{body}</main>", HtmlFormatter().get_style_defs(".highlight"))


def as_mp3(samples: Any, rate_hz: int) -> bytes:
    soundfile.write(file := io.BytesIO(), samples, rate_hz, format="MP3", compression_level=0.5)
    return file.getvalue()


def _compact_sound(wav: re.Match[str]) -> str:
    mp3 = as_mp3(*soundfile.read(io.BytesIO(base64.b64decode(wav[1]))))
    return f'data:audio/mpeg;base64,{base64.b64encode(mp3).decode()}" type="audio/mpeg"'


def _compact(notebook: NotebookNode) -> NotebookNode:
    """Without Papermill's notes, which hold paths and times, and with compressed pictures and sound."""
    notebook.metadata = {key: notebook.metadata[key] for key in ("kernelspec", "language_info")}
    for cell in notebook.cells:
        cell.metadata = {key: cell.metadata[key] for key in ("tags", "jupyter") if cell.metadata.get(key)}
        for data in (output.get("data", {}) for output in cell.get("outputs", [])):
            if png := data.pop("image/png", None):
                data["image/jpeg"] = base64.b64encode(compact_picture(base64.b64decode(png))).decode()
            if "text/html" in data:
                wav = r'data:audio/wav;base64,([^"]+)" type="audio/wav"'
                data["text/html"] = re.sub(wav, _compact_sound, data["text/html"])
    return notebook


def publish_course(run: Path, to: Path) -> None:
    """Copy a demo run's executed notebooks into `to`/course, for reading on a code host."""
    if {entry["corpus"] for entry in read_record(run).values() if "corpus" in entry} != {"demo"}:
        raise VSMaskError(f"The notebooks of {run} may hold people's speech. Give a run of `vsmask demo`.")
    copies = {to / "course" / path.name: path for path in sorted(run.glob("notebooks/*.ipynb"))}
    if not copies:
        raise VSMaskError(f"{run} holds no executed notebooks. Give a run of `vsmask demo`.")
    for copy in filter(Path.exists, copies):
        if not read_notebook(copy).metadata.get("vsmask_published"):
            raise VSMaskError(f"{copy} is not VSMask's, and would be replaced. Move it.")
    for copy, path in copies.items():
        notebook = _compact(_for_reading(read_notebook(path)))
        notebook.cells.insert(1, nbformat.v4.new_markdown_cell(EXECUTED_NOTE, id="executed"))
        notebook.metadata["vsmask_published"] = True
        write_text(copy, nbformat.writes(notebook).replace(str(run.resolve()), RUN_STAND_IN) + "\n")
