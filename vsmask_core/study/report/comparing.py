"""Holding a run's results against the published ones, as far as another processor can repeat them."""

from collections.abc import Iterator
from math import sqrt
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from vsmask_core.errors import VSMaskError
from vsmask_core.study.experiments.base import Results
from vsmask_core.study.report.sections import finished
from vsmask_core.study.running.outputs import OUTPUTS, Output

#: How far a mean may move: through rounding alone, and for each speaker whose result rests on a fit. Other
#: rounding sends a fit down another path, to a profile that is as good but not the same.
TOLERANCES = {
    "score": (0.02, 0.15),
    "clone_score": (0.02, 0.15),
    "stoi": (0.01, 0.04),
    "pesq": (0.05, 0.4),
    "dnsmos": (0.05, 0.3),
    "distillmos": (0.05, 0.4),
    "word_errors": (0.5, 2.0),
    "change_lu": (0.1, 1.0),
    "equal_error_rate": (0.01, 0.0),
    "look_ahead_ms": (20.0, 0.0),
    "protected_score": (0.01, 0.2),
}
#: What tells one group of rows from another.
LABELS = (
    "ablation", "method", "trained_on", "cloner", "attack", "verifier", "genuine", "setting", "recording",
    "encoder", "steps",
)  # fmt: skip
#: Results are comparable only where these agree.
_SETUP = ("corpus_sha256", "verifier_sha256", "shipped_weights_sha256", "speakers", "clips", "default_aim")


class Comparison(NamedTuple):
    #: The figures and tables that are drawn from the same rows.
    names: list[str]
    differences: list[str]


def _groups(results: Results[Any], table: str, output: Output) -> dict[str, pd.DataFrame]:
    rows = results.table(table).dropna(axis=1, how="all") if table in results.tables else pd.DataFrame()
    if output.ablation and len(rows):
        own = results.trials[results.trials["ablation"] == output.ablation]
        rows = (
            own if table == "trials" else rows.merge(own[["method", "trained_on", "clip"]].drop_duplicates())
        )
    cells = [rows[label].dropna().map(f"{label} {{}}, ".format) for label in LABELS if label in rows]
    names = pd.concat([pd.Series("", rows.index), *cells], axis=1).fillna("").sum(axis=1)
    return {f"{table}, {name}": group for name, group in rows.groupby(names, sort=False)}


def _is_fitted(rows: pd.DataFrame) -> bool:
    first = rows.iloc[0]
    # A baseline that learns nothing still has its strength matched to a fitted defence's.
    return first.get("method") != "raw" or first.get("attack", "none").startswith(("refit", "adversarial"))


def _differences(ours: pd.DataFrame, theirs: pd.DataFrame) -> Iterator[str]:
    if len(ours) != len(theirs):
        yield f"{len(ours)} rows against {len(theirs)}"
        return
    # Each speaker's fit goes its own way, so their mean moves less.
    share = _is_fitted(theirs) / sqrt(theirs["speaker"].nunique()) if "speaker" in theirs else 0
    allowed = {column: rounding + share * fitting for column, (rounding, fitting) in TOLERANCES.items()}
    for column in (column for column in allowed if column in ours and column in theirs):
        mine, published = ours[column].mean(), theirs[column].mean()
        if abs(mine - published) > allowed[column]:  # false if PESQ is missing on one side
            yield f"mean {column} {mine:.3f} against {published:.3f}, where {allowed[column]:.3f} is allowed"
    if "accepted" in theirs:
        # One trial moves further than the mean, and may cross the threshold if it lies that near.
        margins, reach = theirs["score"] - theirs["threshold"], 2 * allowed["score"]
        if not (margins > reach).sum() <= ours["accepted"].sum() <= (margins > -reach).sum():
            yield f"{ours['accepted'].sum()} accepted against {theirs['accepted'].sum()}"


def _compared(ours: Results[Any], theirs: Results[Any], output: Output) -> Iterator[str]:
    if unlike := [name for name in _SETUP if getattr(ours.setup, name) != getattr(theirs.setup, name)]:
        yield f"The set-up is another, in {', '.join(unlike)}."
        return
    if ours.facts.fit_steps != theirs.facts.fit_steps:
        yield "The fits have another length."
        return
    for table in theirs.tables:
        mine = _groups(ours, table, output)
        for name, rows in _groups(theirs, table, output).items():
            found = _differences(mine[name], rows) if name in mine else ["missing"]
            yield from (f"{name}{difference}." for difference in found)


def compare(run: Path, published: Path) -> list[Comparison]:
    """One comparison for each set of rows that both folders hold. A plugin's further rows are ignored."""
    if run.resolve() == published.resolve():
        raise VSMaskError(f"{run} is the folder to compare with. Give a run's folder, such as one in runs/.")
    ours, theirs, names = finished(run), finished(published), dict[Output, list[str]]()
    for name, output in OUTPUTS.items():
        results = ours.get(output.notebook)
        if output.is_picture or not results or output.notebook not in theirs:
            continue
        if not output.ablation or output.ablation in set(results.trials["ablation"]):
            names.setdefault(output, []).append(name)
    if not names:
        raise VSMaskError(f"{run} holds no finished experiment that {published} has. Nothing was compared.")
    return [
        Comparison(drawn, [*_compared(ours[output.notebook], theirs[output.notebook], output)])
        for output, drawn in names.items()
    ]
