"""The speaker encoders' own error rates."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from vsmask_core.study.experiments.base import (
    Block,
    Experiment,
    Results,
)
from vsmask_core.study.running.results import Facts


@dataclass(frozen=True, kw_only=True)
class TrainingFacts(Facts):
    #: By preset.
    settings: dict[str, dict[str, Any]]


def section(results: Results[TrainingFacts]) -> Iterator[Block]:
    rows = results.table("encoders")
    rates = rows["equal_error_rate"]
    yield "## Speaker encoders, and a fit against them"
    yield (
        "As verifiers of real clips, the surrogates and the judges have equal error rates of "
        f"{rates.min():.1%} to {rates.max():.1%}, where chance is 50%. Every test clip is tried against "
        "every speaker."
    )
    yield (
        "encoders",
        pd.DataFrame(
            {
                "encoder": rows["encoder"],
                "equal error rate": rows["equal_error_rate"].map("{:.1%}".format),
                "threshold": rows["threshold"].map("{:.3f}".format),
            }
        ),
    )
    yield from results.picture("training_loss", "One speaker's loss during a fit. Only its fall compares.")
    yield from results.picture("training_gains", "The fitted gains on a new clip: red boosts, and blue cuts.")


EXPERIMENT = Experiment("training", TrainingFacts, section)
