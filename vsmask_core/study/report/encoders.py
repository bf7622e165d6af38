"""The speaker encoders' own error rates."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from vsmask_core.study.report.blocks import Block, Facts
from vsmask_core.study.results import read_table


def section(folder: Path, facts: Facts) -> Iterator[Block]:
    yield "## Speaker encoders"
    yield f"Each as a verifier on `{facts['corpus']}`, with every test clip against every enrolment."
    rows = read_table(folder, "encoders")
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
