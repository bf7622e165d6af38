"""Holding a run's results against the published ones, as far as another processor can repeat them."""

from collections.abc import Iterator
from math import sqrt
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from vsmask_core.errors import VSMaskError
from vsmask_core.study.experiments import ablations
from vsmask_core.study.experiments.base import Results
from vsmask_core.study.report.sections import finished
from vsmask_core.study.running.outputs import OUTPUTS, Output

#: How far one row may move through rounding, and one speaker's mean if it rests on a fit. Other rounding
#: sends a fit down another path, to a profile that is as good but not the same. Those of the score, STOI and
#: PESQ are three to four times the spread between a processor with bfloat16 and one without.
TOLERANCES = {
    "score": (0.05, 0.12),
    "clone_score": (0.05, 0.12),
    "protected_score": (0.05, 0.2),
    "refit_score": (0.05, 0.2),
    "stoi": (0.02, 0.04),
    "pesq": (0.1, 0.4),
    "dnsmos": (0.1, 0.3),
    "distillmos": (0.1, 0.4),
    "word_errors": (2.0, 2.0),
    "change_lu": (0.2, 1.0),
    "equal_error_rate": (0.01, 0.0),
    "look_ahead_ms": (20.0, 0.0),
}
#: So many trials may cross the threshold by chance, beyond what a move of the mean explains.
STRAY_TRIALS = 1
#: What tells one group of rows from another.
LABELS = (
    "ablation", "method", "trained_on", "cloner", "attack", "verifier", "genuine", "setting", "recording",
    "encoder", "steps",
)  # fmt: skip
#: Results are comparable only where these agree.
_SETUP = ("corpus_sha256", "verifier_sha256", "speakers", "clips")
#: It picks its speakers by their scores, and stops at the first bound that holds. So its rows may differ.
_ADAPTIVE = "what_it_takes"


class Comparison(NamedTuple):
    #: The figures and tables that are drawn from the same rows.
    names: list[str]
    #: None where the published rows measure the default of another version.
    differences: list[str] | None


def _rows(results: Results[Any], table: str, ablation: str) -> pd.DataFrame:
    if table not in results.tables:
        return pd.DataFrame()
    if not ablation:
        return results.table(table)
    own = ablations.part(results.trials, ablation).reset_index(drop=True)
    used = own[["method", "trained_on", "clip"]].drop_duplicates()
    return own if table == "trials" else results.table(table).merge(used)


def _groups(rows: pd.DataFrame) -> dict[Any, pd.DataFrame]:
    """By their labels, in words."""
    names = pd.Series("", rows.index)
    for label in (label for label in LABELS if label in rows):
        names += rows[label].map(f"{label} {{}}, ".format).where(rows[label].notna(), "").astype(str)
    return {name: group.dropna(axis=1, how="all") for name, group in rows.groupby(names, sort=False)}


def _allowed(published: pd.DataFrame, column: str) -> float:
    """Each row and each speaker's fit goes its own way, so their mean moves less."""
    first, (rounding, fitting) = published.iloc[0], TOLERANCES[column]
    if column == "look_ahead_ms" and not first[column]:
        return 0
    # A baseline that learns nothing still has its strength matched to a fitted defence's.
    is_fitted = first.get("method") != "raw" or first.get("attack", "").startswith(("refit", "adversarial"))
    speakers = published["speaker"].nunique() if "speaker" in published else 1
    return rounding / sqrt(published[column].count()) + is_fitted * fitting / sqrt(speakers)


def _differences(ours: pd.DataFrame, theirs: pd.DataFrame) -> Iterator[str]:
    if len(ours) != len(theirs):
        yield f"{len(ours)} rows against {len(theirs)}"
        return
    for column in (column for column in TOLERANCES if column in theirs):
        if column in ours:
            mine, published, allowed = ours[column].mean(), theirs[column].mean(), _allowed(theirs, column)
            if abs(mine - published) > allowed:
                yield f"mean {column} {mine:.3f} against {published:.3f}, where {allowed:.3f} is allowed"
        elif column != "pesq":  # its package needs a compiler, and is optional
            yield f"no {column}"
    if "accepted" in theirs:
        margins, reach = theirs["score"] - theirs["threshold"], _allowed(theirs, "score")
        fewest, most = (margins > reach).sum() - STRAY_TRIALS, (margins > -reach).sum() + STRAY_TRIALS
        if not fewest <= ours["accepted"].sum() <= most:
            yield f"{ours['accepted'].sum()} accepted against {theirs['accepted'].sum()}"


def _compared(ours: Results[Any], theirs: Results[Any], ablation: str) -> Iterator[str]:
    unlike = [name for name in _SETUP if getattr(ours.setup, name) != getattr(theirs.setup, name)]
    weights = ours.setup.shipped_weights_sha256
    unlike += [name for name, sha in theirs.setup.shipped_weights_sha256.items() if weights.get(name) != sha]
    if unlike := unlike + ["fit_steps"] * (ours.facts.fit_steps != theirs.facts.fit_steps):
        yield f"The set-up is another, in {', '.join(unlike)}."
        return
    for table in theirs.tables:
        mine, published = (_rows(results, table, ablation) for results in (ours, theirs))
        if ablation == _ADAPTIVE:
            keys = ["speaker", "method"]
            shared = mine[keys].merge(published[keys]).drop_duplicates()
            mine, published = mine.merge(shared), published.merge(shared)
            yield from [f"{table} has no speaker in common."] * shared.empty
        groups = _groups(mine)
        for name, rows in _groups(published).items():
            found = _differences(groups[name], rows) if name in groups else ["missing"]
            yield from (f"{table}, {name}{difference}." for difference in found)


def compare(run: Path, published: Path) -> list[Comparison]:
    """One comparison for each set of rows that both folders hold. A plugin's further rows are ignored."""
    if run.resolve() == published.resolve():
        raise VSMaskError(f"{run} is the folder to compare with. Give a run's folder, such as one in runs/.")
    ours, theirs, names = finished(run), finished(published), dict[Output, list[str]]()
    ran = {"", *ablations.held(run) & ablations.held(published)}
    for name, output in OUTPUTS.items():
        if (
            output.notebook in ours.keys() & theirs.keys()
            and output.ablation in ran
            and not output.is_picture
        ):
            names.setdefault(output, []).append(name)
    comparisons = []
    for output, drawn in names.items():
        pair = ours[output.notebook], theirs[output.notebook]
        is_alike = pair[0].setup.default_aim == pair[1].setup.default_aim
        comparisons.append(Comparison(drawn, [*_compared(*pair, output.ablation)] if is_alike else None))
    if all(each.differences is None for each in comparisons):
        raise VSMaskError(
            f"{run} holds no experiment that {published} has with the same default. Nothing was compared."
        )
    return comparisons
