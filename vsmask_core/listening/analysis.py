"""From answers to findings. The listener is the unit, since one person's answers go together."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from vsmask_core.errors import VSMaskError
from vsmask_core.listening.design import ANSWERS, DIFFERENT
from vsmask_core.listening.sheets import COLUMNS, read_sheet
from vsmask_core.spreadsheets import Row
from vsmask_core.study.measures.statistics import interval_over_speakers

FAILED_CHECKS_ALLOWED = 1
ACCEPTABLE = ("3", "4", "5")
MOST_LISTENERS = 5000


def answers_table(rows: Iterable[Row]) -> pd.DataFrame:
    """A row for each answer, once. Of a listener who withdrew there is only the row that says so."""
    table = pd.DataFrame(list(rows), columns=list(COLUMNS))
    if table["stimulus_set"].nunique() > 1:
        raise VSMaskError("These answers are to different stimulus sets. Analyse each set by itself.")
    withdrawal = table["task"] == "withdrawn"
    answer = table["task"].isin(ANSWERS) & ~table["listener"].isin(table.loc[withdrawal, "listener"])
    table.loc[withdrawal, ["position", "trials"]] = "0"
    table = table[answer | withdrawal].drop_duplicates(["listener", "position", "answer"])
    if table.duplicated(["listener", "position"]).any():
        raise VSMaskError("A listener has two answers to one question. Export the file again.")
    return table.drop(columns=["version", "comment"]).astype({"position": int, "trials": int})


def read_answers(path: Path) -> pd.DataFrame:
    answers = answers_table(read_sheet(path).values())
    if answers.empty:
        raise VSMaskError(f"{path} holds no answers. Export it again once someone has taken the study.")
    return answers


def exclusions(answers: pd.DataFrame, failed_checks_allowed: int = FAILED_CHECKS_ALLOWED) -> pd.DataFrame:
    """A row for each listener. No test trial has a say in it, so excluding cannot steer a result."""
    failed = (answers["role"] == "check") & (answers["correct"] == "no")
    listeners = (
        answers.assign(failed=failed, withdrew=answers["task"] == "withdrawn")
        .groupby("listener")
        .agg(
            answered=("position", "size"),
            trials=("trials", "max"),
            failed_checks=("failed", "sum"),
            withdrew=("withdrew", "any"),
        )
    )
    reasons = [
        listeners.pop("withdrew"),
        listeners["answered"] < listeners["trials"],
        listeners["failed_checks"] > failed_checks_allowed,
    ]
    return listeners.assign(outcome=np.select(reasons, ["withdrew", "unfinished", "failed checks"], "kept"))


def kept(answers: pd.DataFrame, failed_checks_allowed: int = FAILED_CHECKS_ALLOWED) -> pd.DataFrame:
    """The test trials of the listeners who are not excluded."""
    outcome = answers["listener"].map(exclusions(answers, failed_checks_allowed)["outcome"])
    return answers[(outcome == "kept") & (answers["role"] == "test")]


def _share(name: str, hits: pd.Series, listeners: pd.Series) -> dict[str, float]:
    """The mean of the listeners' own shares, with a 95% interval that stays valid when they all agree."""
    shares = hits.groupby(listeners).mean()
    low, high = interval_over_speakers(shares)
    return {name: shares.mean(), f"{name}_low": low, f"{name}_high": high}


def _by_condition(tests: pd.DataFrame, task: str) -> Iterable[tuple[dict[str, object], pd.DataFrame]]:
    for condition, group in tests[tests["task"] == task].groupby("condition"):
        yield {"condition": condition, "listeners": group["listener"].nunique(), "answers": len(group)}, group


def _spread(group: pd.DataFrame, task: str) -> dict[str, float]:
    return {f"share_{answer}": (group["answer"] == answer).mean() for answer in ANSWERS[task]}


def rating_table(tests: pd.DataFrame) -> pd.DataFrame:
    """The mean rating with Student's 95% interval over listeners, and the share rated acceptable."""
    rows = []
    for labels, group in _by_condition(tests, "rating"):
        means = group["answer"].astype(int).groupby(group["listener"]).mean()
        # One listener, or several who agree exactly, give no estimate of the spread.
        margin = stats.t.ppf(0.975, len(means) - 1) * means.sem() if means.nunique() > 1 else np.nan
        low, high = np.clip([means.mean() - margin, means.mean() + margin], 1, 5)
        acceptable = _share("acceptable", group["answer"].isin(ACCEPTABLE), group["listener"])
        rating = {"rating": means.mean(), "rating_low": low, "rating_high": high}
        rows.append(labels | rating | acceptable | _spread(group, "rating"))
    return pd.DataFrame(rows)


def abx_table(tests: pd.DataFrame) -> pd.DataFrame:
    """`p_value` is the exact chance of this many right answers or more if every listener were guessing."""
    rows = []
    for labels, group in _by_condition(tests, "abx"):
        right = group["correct"] == "yes"
        test = stats.binomtest(int(right.sum()), len(right), alternative="greater")
        accuracy = _share("accuracy", right, group["listener"])
        rows.append(labels | {"right": test.k} | accuracy | {"p_value": test.pvalue})
    return pd.DataFrame(rows)


def identity_table(tests: pd.DataFrame) -> pd.DataFrame:
    """The share heard as another speaker, and the share `clearly` so: different, and sure of it."""
    return pd.DataFrame(
        labels
        | _share("different", group["answer"].isin(DIFFERENT), group["listener"])
        | _share("clearly", group["answer"] == "different_sure", group["listener"])
        | _spread(group, "identity")
        for labels, group in _by_condition(tests, "identity")
    )


def totals(answers: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The tables that may be published, by name. One that would have no row is left out."""
    tests = kept(answers)
    abx = tests[tests["task"] == "abx"]
    scores = (abx["correct"] == "yes").groupby([abx["condition"], abx["listener"]]).mean().rename("accuracy")
    tables = {
        "exclusions": exclusions(answers)["outcome"].value_counts().reset_index(name="listeners"),
        "rating": rating_table(tests),
        "abx": abx_table(tests),
        "abx_scores": scores.reset_index()
        .groupby(["condition", "accuracy"])
        .size()
        .reset_index(name="listeners"),
        "identity": identity_table(tests),
    }
    return {name: table for name, table in tables.items() if len(table)}


def listeners_needed(
    true_rate: float, null_rate: float = 0.5, trials_each: int = 1, power: float = 0.8, alpha: float = 0.05
) -> int:
    """How many listeners it takes for a one-sided exact test to show that a rate is above `null_rate`.

    With `trials_each` above 1 it takes listeners to be alike, and so gives a lower bound.
    """
    if not 0 < null_rate < true_rate <= 1 or trials_each < 1:
        raise VSMaskError("Give rates with 0 < null_rate < true_rate <= 1, and one trial each or more.")
    trials = trials_each * np.arange(MOST_LISTENERS + 1)
    reached = stats.binom.sf(stats.binom.isf(alpha, trials, null_rate), trials, true_rate)
    # An exact test's power rises in a sawtooth, so take the count after the last one that falls short.
    needed = int(np.flatnonzero(~(reached >= power))[-1]) + 1
    if needed > MOST_LISTENERS:
        raise VSMaskError(f"That takes over {MOST_LISTENERS} listeners. Look for a larger difference.")
    return needed
