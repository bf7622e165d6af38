"""Look-ahead, compute and fitting time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from vsmask_core.cloners.base import Cloner
from vsmask_core.study.defences import Defence, Noise, RandomFilter
from vsmask_core.study.defences.baselines import OfflinePgd, OnlinePgd, Periodic, StaticFilter
from vsmask_core.study.defences.roster import Roster
from vsmask_core.study.defences.vsmask import PAPER
from vsmask_core.study.display.words import family, method_words
from vsmask_core.study.experiments.base import Block, Claim, Experiment, Finding, Results, Verdict
from vsmask_core.study.rivals import RIVALS
from vsmask_core.study.running.results import Facts
from vsmask_core.study.running.run import Run

#: From third-party notes on the paper, which ran on a GPU.
PAPER_TIMES = {
    PAPER: "5 ms a block (203 ms for each 0.4 s); 300 s to fit",
    "offline_pgd": "200 ms a block (20 times the clip's length, at 1,500 steps)",
}


@dataclass(frozen=True, kw_only=True)
class RealTimeFacts(Facts):
    cloner: str


def defences(run: Run, attacker: Cloner, fit_steps: int) -> list[Defence]:
    """What is timed. A plugin with a strength is set halfway."""
    roster = Roster(fit_steps)
    fitted = [roster.baseline(kind, attacker) for kind in (StaticFilter, Periodic, OnlinePgd, OfflinePgd)]
    own = [defence for name in run.plugins.defences for defence in run.plugins.sweep(name)]
    rivals = [kind.at(kind.strengths[1], fit_steps) for kind in RIVALS]
    ours = [roster.vsmask("paper", attacker), roster.vsmask("live")]
    return [Noise(), RandomFilter(), *fitted, *rivals, *ours, *own]


def timing_table(rows: pd.DataFrame) -> pd.DataFrame:
    def shown(column: str, pattern: str) -> pd.Series:
        return rows.reindex(columns=[column])[column].map(pattern.format, na_action="ignore").fillna("")

    return pd.DataFrame(
        {
            "method": rows["method"],
            "look-ahead": shown("look_ahead_ms", "{:.0f} ms"),
            "compute for 10 ms of a whole clip": shown("whole_clip_ms", "{:.3f} ms"),
            "for one block: mean": shown("block_mean_ms", "{:.2f} ms"),
            "99th percentile": shown("block_p99_ms", "{:.2f} ms"),
            "fitting": shown("fit_s", "{:.1f} s"),
            "paper": rows["method"].map(PAPER_TIMES).fillna(""),
        }
    )


def section(results: Results[RealTimeFacts]) -> Iterator[Block]:
    rows = results.table("timing").set_index("method")
    yield "## Real time"
    yield "A live defence must not look ahead, and must finish each block of 10 ms within 10 ms." + "".join(
        f" *{method_words(method)}* looks {rows.loc[method, 'look_ahead_ms']:.0f} ms ahead, and takes "
        f"{rows.loc[method, 'block_p99_ms']:.2f} ms for a slow block."
        for method in (PAPER, results.live)
    )
    yield "real_time", timing_table(results.table("timing"))
    if "whole_clip_ms" in rows:
        leads = rows.loc[results.live, "whole_clip_ms"] / rows["whole_clip_ms"]
        yield " ".join(
            f"On a whole clip, *{method_words(str(method))}* is {lead:.1f} times as fast as "
            f"{method_words(results.live)}."
            for method, lead in leads.items()
            if family(str(method)) in {kind.name for kind in RIVALS}
        )
    yield (
        "This is one speaker at 16 kHz, on one thread of the machine that ran the study. Look-ahead is "
        "measured: the second half of a 3.3 s clip is changed, and we find the first sample of output that "
        "differs, so about 1,640 ms means the whole clip. White noise looks ahead only to set its level by "
        "the clip's. Every defence is timed on that clip, given at once. Only the two VSMask presets stream, "
        "so only they are also fed block by block."
    )


def _runs_live(results: Results[Any]) -> Finding:
    row = results.table("timing").set_index("method").loc[PAPER]
    text = f"Look-ahead {row.look_ahead_ms:.0f} ms; {row.block_p99_ms:.2f} ms for a slow 10 ms block."
    return text, Verdict.of(row.look_ahead_ms == 0 and row.block_p99_ms < 10)


CLAIM = Claim("It runs in real time, without latency", "No look-ahead, and each block in time", _runs_live)
EXPERIMENT = Experiment("real_time", RealTimeFacts, section, [CLAIM])
