"""Look-ahead, compute and fitting time."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from vsmask_core.study.report.blocks import Block, Facts
from vsmask_core.study.results import read_table

#: From third-party notes on the paper, which ran on a GPU.
PAPER_TIMES = {
    "vsmask": "5 ms a block (203 ms for each 0.4 s); 300 s to fit",
    "offline_pgd": "200 ms a block (20 times the clip's length, at 1,500 steps)",
}


def timing_table(rows: pd.DataFrame) -> pd.DataFrame:
    def shown(column: str, pattern: str) -> pd.Series:
        return rows[column].map(pattern.format, na_action="ignore").fillna("")

    return pd.DataFrame(
        {
            "method": rows["method"],
            "look-ahead": shown("look_ahead_ms", "{:.0f} ms"),
            "compute for 10 ms: mean": shown("block_mean_ms", "{:.2f} ms"),
            "99th percentile": shown("block_p99_ms", "{:.2f} ms"),
            "fitting": shown("fit_s", "{:.1f} s"),
            "paper": rows["method"].map(PAPER_TIMES).fillna(""),
        }
    )


def section(folder: Path, facts: Facts) -> Iterator[Block]:
    steps = facts["fit_steps"]
    yield "## Real time"
    yield (
        f"One `{facts['corpus']}` speaker at 16 kHz, on one thread of the machine that ran the study"
        f"{f', **with every fit set to {steps} steps**' if steps else ''}. Look-ahead is measured: the "
        "second half of a 3.3 s clip is changed, and we find the first sample of output that differs, so "
        "about 1,640 ms means the whole clip. `noise` looks ahead only to set its level by the clip's. The "
        "two presets are fed block by block. The others get the clip at "
        "once, which flatters them. A method keeps up only under 10 ms."
    )
    yield "real_time", timing_table(read_table(folder, "timing"))
