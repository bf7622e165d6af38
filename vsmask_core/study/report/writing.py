"""Joining the sections into `README.md` and `report.html`, with each table and figure as files of its own."""

import base64
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
from markdown_it import MarkdownIt

from vsmask_core.storage import atomic_path
from vsmask_core.study.report import (
    ablations,
    air,
    attacks,
    cloners,
    encoders,
    outside,
    perceptibility,
    real_time,
    robustness,
    transfer,
    verification,
)
from vsmask_core.study.report.blocks import Block, Facts
from vsmask_core.study.report.claims import claims_table
from vsmask_core.study.report.goals import goals_table
from vsmask_core.study.results import read_record, save_figure

INTRODUCTION = """# Results

All figures are from this reimplementation, except in columns headed as the paper's. This page is generated
from the files in `results/`; `results/record.json` holds the seeds, settings, versions and hashes. Each table
is also in `tables/` as CSV and LaTeX, and each figure in `figures/` as PNG and PDF.

A clone is *accepted* when the verifier scores it above a threshold that 1% of real impostors pass. Rows of
*another speaker* are the impostor floor. *White-box* rows had the verifier in their loss, and say nothing
about other verifiers. Intervals count each speaker as one trial, which is cautious and valid at zero."""
GOALS_CAPTION = """Where protection and quality cannot both be had, the default puts protection first, down
to a STOI of 0.80. The sections below give the set-up, the raw rates, and the curves of other settings."""
CLAIMS_CAPTION = """The paper's cloners, corpus and verifier were not ours, so *not reproduced* means not in
the set-up that each section states. The rules are ours, and they compare means, not intervals. A claim
is also *not tested* where it held only against a weak cloner, or with the advantage of more damage."""
PAGE_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>VSMask: results</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
img { max-width: 100% }
table { display: block; overflow-x: auto; border-collapse: collapse; font-size: 14px; margin: 1rem 0 }
th, td { border-bottom: 1px solid #ddd; padding: 0.25rem 0.6rem; vertical-align: top }
</style>
"""

#: The report's sections in order, by the experiment that each one needs.
SECTIONS: dict[str, Callable[[Path, Facts], Iterator[Block]]] = {
    "verification": verification.section,
    "cloners": cloners.section,
    "transfer": transfer.section,
    "attacks": attacks.section,
    "ablations": ablations.section,
    "perceptibility": perceptibility.section,
    "over_the_air": air.section,
    "real_time": real_time.section,
    "robustness": robustness.section,
    "training": encoders.section,
}


def _listeners(record: dict[str, Facts]) -> str:
    if "listening_analysis" not in record:
        return "No one has taken the listening study. Every verdict here is a verifier's, not a listener's."
    return (
        "The listening study's tables are `results/listening_*.csv`, and its figures `figures/listening_*`."
    )


def _write(path: Path, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, "utf-8", newline="\n")


def _save_table(folder: Path, name: str, table: pd.DataFrame) -> str:
    """Write the table's files and return it as Markdown.

    Speakers and outside systems are named by users, and a name must not turn into markup or a formula.
    """
    cells = table.fillna("").astype(str)
    inert = cells.replace(r"^([=@]|[+-](?![\d.]+(?: \w+)?$))", r"'\1", regex=True)
    _write(folder / "tables" / f"{name}.csv", inert.to_csv(index=False, lineterminator="\n"))
    styled = cells.style.hide().format(escape="latex").format_index(escape="latex", axis=1)
    _write(folder / "tables" / f"{name}.tex", styled.to_latex(hrules=True))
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


def _blocks(folder: Path) -> Iterator[Block]:
    record = read_record(folder)
    # A notebook that was stopped has left its settings but no tables.
    finished = {name: facts["tables"] for name, facts in record.items() if facts.get("tables")}
    yield INTRODUCTION
    if len(goals := goals_table(folder, finished)):
        yield from ("## The default protection", GOALS_CAPTION, ("goals", goals))
    yield from ("## The paper's claims", CLAIMS_CAPTION, ("claims", claims_table(folder, finished)))
    sections = SECTIONS | {name: outside.section for name in finished if name.startswith(outside.PREFIX)}
    for name, section in sections.items():
        if name in finished:
            yield from section(folder, record[name])
    yield from ("## Listeners", _listeners(record))


def write_report(folder: Path) -> Path:
    """Write the report and redraw its figures, for the experiments that the folder holds."""
    parts = []
    for block in _blocks(folder):
        if isinstance(block, str):
            parts.append(block)
        elif isinstance(content := block[1], pd.DataFrame):
            parts.append(_save_table(folder, block[0], content))
        else:
            save_figure(folder, block[0], content)
            parts.append(f"![{content.get_suptitle()}](figures/{block[0]}.png)")
    markdown = "\n\n".join(parts) + "\n"
    _write(folder / "README.md", markdown)
    _write(folder / "report.html", _page(folder, markdown))
    return folder / "README.md"
