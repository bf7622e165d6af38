"""Whatever a run holds that no experiment's section shows, such as a reader's own trials."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from vsmask_core.study.display.tables import acceptance_table, quality_table, threat_warnings
from vsmask_core.study.experiments.base import Block, Results
from vsmask_core.study.running.results import read_table

MOST_ROWS = 40
TRIAL_COLUMNS = {
    "speaker",
    "method",
    "cloner",
    "attack",
    "verifier",
    "white_box",
    "genuine",
    "score",
    "accepted",
}


def _summary(rows: pd.DataFrame) -> pd.DataFrame | None:
    if set(rows) >= TRIAL_COLUMNS:
        return acceptance_table(rows, ["verifier", "cloner", "attack", "condition"])
    if set(rows) >= {"speaker", "method", "stoi", "pesq"} and "attack" not in rows:
        return quality_table(rows)
    return rows.dropna(axis=1, how="all").drop(columns="experiment") if len(rows) <= MOST_ROWS else None


def leftovers(folder: Path, name: str, tables: list[str], shown: Results | None) -> Iterator[Block]:
    """The experiment `name`'s tables, but for what its section has `shown` of them."""
    for table in tables:
        rows = read_table(folder, table, name)
        if shown and table in shown.read:
            rows = rows.drop(shown.trials.index if table == "trials" else rows.index)
        if len(rows):
            yield f"Rows of `{name}` in `results/{table}.csv`: {len(rows)}."
            if (summary := _summary(rows)) is not None:
                yield re.sub(r"\W", "_", f"other_{name}_{table}"), summary
            yield from threat_warnings(rows) if set(rows) >= TRIAL_COLUMNS else ()
