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
    yield "## Speaker encoders"
    yield f"Each as a verifier on `{results.setup.corpus}`, with every test clip against every enrolment."
    rows = results.table("encoders")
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


EXPERIMENT = Experiment("training", TrainingFacts, section)
