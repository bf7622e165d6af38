"""Joining the sections into `README.md` and `report.html`, with each table and figure as files of its own."""

import base64
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import pandas as pd
from markdown_it import MarkdownIt

from vsmask_core.study.experiments import informed, listening, outside
from vsmask_core.study.experiments.base import Block
from vsmask_core.study.report.leftovers import leftovers
from vsmask_core.study.report.overview import EXPERIMENTS, claims_table
from vsmask_core.study.running.results import (
    PAGES,
    as_csv,
    locked,
    read_record,
    require_ours,
    save_figure,
    write_text,
)

INTRODUCTION = (
    PAGES["README.md"]
    + """, except in columns headed as the paper's. This page is generated
from the files in `results/`; `results/record.json` holds the seeds, settings, versions and hashes. Each table
is also in `tables/` as CSV and LaTeX, and each figure in `figures/` as PNG and PDF.

A clone is *accepted* when the verifier scores it above a threshold that 1% of real impostors pass. Rows of
*another speaker* are the impostor floor. *White-box* rows had the verifier in their loss, and say nothing
about other verifiers. Intervals count each speaker as one trial, which is cautious and valid at zero."""
)
CLAIMS_CAPTION = """The paper's cloners, corpus and verifier were not ours, so *not reproduced* means not in
the set-up that each section states. The rules are ours, and they compare means, not intervals. A claim
is also *not tested* where it held only against a weak cloner, or with the advantage of more damage."""
PAGE_HEAD = (
    PAGES["report.html"]
    + """
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
img { max-width: 100% }
table { display: block; overflow-x: auto; border-collapse: collapse; font-size: 14px; margin: 1rem 0 }
th, td { border-bottom: 1px solid #ddd; padding: 0.25rem 0.6rem; vertical-align: top }
</style>
"""
)


def _save_table(folder: Path, name: str, table: pd.DataFrame) -> str:
    """Write the table's files and return it as Markdown.

    Speakers and outside systems are named by users, and a name must not turn into markup or a formula.
    """
    cells = table.fillna("").astype(str)
    write_text(folder / "tables" / f"{name}.csv", as_csv(cells))
    styled = cells.style.hide().format(escape="latex").format_index(escape="latex", axis=1)
    write_text(folder / "tables" / f"{name}.tex", styled.to_latex(hrules=True))
    escaped = cells.replace(r"([|<>\[\]*`\\])", r"\\\1", regex=True)
    return escaped.to_markdown(index=False, disable_numparse=True)


def _page(folder: Path, markdown: str) -> str:
    """One file that can be mailed: the figures are inside it."""

    def embedded(link: re.Match[str]) -> str:
        return (
            f'<img src="data:image/png;base64,{base64.b64encode((folder / link[1]).read_bytes()).decode()}"'
        )

    body = MarkdownIt("js-default").render(markdown)
    return PAGE_HEAD + re.sub(r'<img src="(figures/\w+\.png)"', embedded, body)


def _unshown(experiment: str, tables: list[str]) -> list[str]:
    return [name for name in tables if experiment != listening.NAME or not name.startswith(listening.PREFIX)]


def _blocks(folder: Path) -> Iterator[Block]:
    record = read_record(folder)
    yield INTRODUCTION
    experiments = {each.name: each for each in EXPERIMENTS}
    experiments |= {name: outside.EXPERIMENT for name in record if name.startswith(outside.EXPERIMENT.name)}
    shown = {name: experiment.results(folder, name) for name, experiment in experiments.items()}
    if (attacked := shown["attacks"]) and "quality" in attacked.tables:
        yield from informed.section(attacked)
    yield from ("## The paper's claims", CLAIMS_CAPTION, ("claims", claims_table(folder, record)))
    for name, results in shown.items():
        yield from experiments[name].section(results) if results else ()
    yield from listening.section(folder)
    if others := [
        block
        for name, entry in record.items()
        for block in leftovers(folder, name, _unshown(name, entry.get("tables", [])), shown.get(name))
    ]:
        yield from ("## Other results", *others)


def _markdown(folder: Path) -> str:
    """The report's text. Its tables and figures are written on the way."""
    parts = []
    for block in _blocks(folder):
        if isinstance(block, str):
            parts.append(block)
        elif isinstance(content := block[1], pd.DataFrame):
            parts.append(_save_table(folder, block[0], content))
        else:
            save_figure(folder, block[0], content)
            parts.append(f"![{content.get_suptitle()}](figures/{block[0]}.png)")
    text = "\n\n".join(parts) + "\n"
    links = {path.stem: f"(figures/{quote(path.name)})" for path in sorted(folder.glob("figures/[!.]*.png"))}
    unshown = ", ".join(f"[`{name}`]{link}" for name, link in links.items() if link not in text)
    return f"{text}\n## Other figures\n\n{unshown}\n" if unshown else text


def write_report(folder: Path) -> Path:
    """Write the report and redraw its figures, for the experiments that the folder holds."""
    read_record(folder)
    require_ours(folder)
    with locked(folder):
        markdown = _markdown(folder)
        write_text(folder / "README.md", markdown)
        write_text(folder / "report.html", _page(folder, markdown))
    return folder / "README.md"
