"""Thresholds, error rates, and intervals that treat the speaker as the unit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

FALSE_ACCEPT_RATE = 0.01


@dataclass(frozen=True)
class Calibration:
    """A verifier on real speech. A score is accepted when it is above the threshold."""

    threshold: float
    equal_error_rate: float


def calibrate(genuine: ArrayLike, impostor: ArrayLike) -> Calibration:
    """Take the lowest threshold that lets at most 1% of the impostors' scores pass."""
    genuine, impostor = np.sort(genuine), np.sort(impostor)
    threshold = impostor[len(impostor) - 1 - int(FALSE_ACCEPT_RATE * len(impostor))]
    candidates = np.concatenate([genuine, impostor])
    rejected = np.searchsorted(genuine, candidates, "right") / len(genuine)
    admitted = 1 - np.searchsorted(impostor, candidates, "right") / len(impostor)
    closest = np.abs(rejected - admitted).argmin()
    return Calibration(float(threshold), float(rejected[closest] + admitted[closest]) / 2)


def interval_over_speakers(rates: ArrayLike, tail: float = 0.025) -> tuple[float, float]:
    """A 95% interval for the mean of the speakers' acceptance rates, or one with `tail` left on each side.

    It is Clopper and Pearson's with each speaker as one trial, as if a speaker's clips all passed or failed
    together. That is the worst case, so it is wide, and unlike a bootstrap it stays valid at zero successes.
    """
    passed, speakers = float(np.asarray(rates).sum()), np.size(rates)
    low = stats.beta.ppf(tail, passed, speakers - passed + 1) if passed > 0 else 0.0
    high = stats.beta.ppf(1 - tail, passed + 1, speakers - passed) if passed < speakers else 1.0
    return float(low), float(high)


def acceptance(trials: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """A row for each group of trials: counts, mean score, rate with its interval, and the worst speaker."""
    rows = []
    for key, group in trials.groupby(by, sort=False):
        speakers = group.groupby("speaker").agg(rate=("accepted", "mean"), score=("score", "mean"))
        low, high = interval_over_speakers(speakers["rate"])
        worst = speakers.sort_values(["rate", "score"]).iloc[-1]
        rows.append(
            dict(zip(by, key, strict=True))
            | {
                "accepted": int(group["accepted"].sum()),
                "trials": len(group),
                "rate": speakers["rate"].mean(),
                "low": low,
                "high": high,
                "score": group["score"].mean(),
                "worst_speaker": worst.name,
                "worst_rate": worst["rate"],
            }
        )
    return pd.DataFrame(rows)


@dataclass(frozen=True)
class Difference:
    """One defence less another, over speakers. Each triple is the mean and the ends of its 95% interval."""

    speakers: int
    rate: tuple[float, float, float]
    score: tuple[float, float, float]


def paired_difference(trials: pd.DataFrame, others: pd.DataFrame) -> Difference | None:
    """`trials` less `others` on the clips that both have, or None if there are none. A speaker is one pair.

    The scores get Student's interval, which needs two speakers. That would shrink to a point where no clone
    passes under either, so the rates get `interval_over_speakers` on the rises and on the falls, each with
    half of the risk.
    """
    ours, theirs = (
        rows.groupby(["speaker", "clip"])[["accepted", "score"]].mean() for rows in (trials, others)
    )
    changes = (ours.astype(float) - theirs.astype(float)).dropna().groupby("speaker").mean()
    if changes.empty:
        return None
    rates, scores = changes["accepted"], changes["score"]
    rises, falls = (interval_over_speakers((sign * rates).clip(lower=0), 0.0125) for sign in (1, -1))
    margin = stats.t.ppf(0.975, len(scores) - 1) * scores.sem()
    return Difference(
        len(changes),
        (rates.mean(), rises[0] - falls[1], rises[1] - falls[0]),
        (scores.mean(), scores.mean() - margin, scores.mean() + margin),
    )
