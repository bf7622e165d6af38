"""The order of the report's sections, and its table of the paper's claims."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from vsmask_core.study.experiments import (
    ablations,
    attacks,
    cloners,
    encoders,
    over_the_air,
    perceptibility,
    real_time,
    robustness,
    transfer,
    verification,
)

#: In the order of the report.
EXPERIMENTS = [
    module.EXPERIMENT
    for module in (
        verification, cloners, transfer, attacks, ablations, perceptibility, over_the_air, real_time,
        robustness, encoders,
    )
]  # fmt: skip
VERDICTS = {True: "reproduced", False: "not reproduced", None: "not tested here"}
LISTENERS = (
    "It is almost imperceptible, and clones never fool a listener",
    "Needs listeners",
    "This table holds verifiers' verdicts only: see Listeners.",
    VERDICTS[None],
)


def claims_table(folder: Path, finished: Collection[str]) -> pd.DataFrame:
    """`finished` names the experiments to read from the folder."""
    rows = []
    for experiment in EXPERIMENTS:
        results = experiment.results(folder) if experiment.name in finished else None
        for claim, rule, test in experiment.claims:
            text, held = test(results) if results else ("Not run.", None)
            rows.append((claim, rule, text, VERDICTS[None if held is None else bool(held)]))
    return pd.DataFrame([*rows, LISTENERS], columns=["paper: claim", "our rule", "our figure", "verdict"])
