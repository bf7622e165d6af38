"""The default protection at other levels, rates and rooms, and late in a stream."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from vsmask_core.study.report.blocks import Block, Facts, setting
from vsmask_core.study.results import read_table
from vsmask_core.study.tables import acceptance_table, threat_warnings


def robustness_table(trials: pd.DataFrame, loudness: pd.DataFrame) -> pd.DataFrame:
    """A row for each condition: the protected trials, with the raw ones of that condition beside them."""
    own = trials[trials["genuine"]]
    is_raw = own["trained_on"] == "none"
    raw, protected = (acceptance_table(own[rows], ["recording"]) for rows in (is_raw, ~is_raw))
    raw = raw[["recording", "accepted", "mean score"]].set_index("recording").add_prefix("raw: ")
    changes = loudness.groupby("recording")["change_lu"].agg(
        lambda lu: f"{lu.mean():+.1f} ({lu.min():+.1f} to {lu.max():+.1f})"
    )
    return (
        raw.join(protected.set_index("recording")).join(changes.rename("loudness change, LU")).reset_index()
    )


def section(folder: Path, facts: Facts) -> Iterator[Block]:
    trials = read_table(folder, "trials", "robustness")
    label = " (white-box)" if trials["white_box"].any() else ""
    floor = trials[~trials["genuine"]]
    yield "## Other recording conditions"
    yield (
        f"{setting(facts)} Cloner `{facts['cloner']}`, against `vsmask_live`{label}. Given another speaker's "
        f"reference it passes {floor['accepted'].sum()} of {len(floor)} trials, with a mean score of "
        f"{floor['score'].mean():.3f}. Levels are of the clip's RMS. The other rooms are {facts['rooms']}. "
        "Loudness is the mean change, with its range over clips, of the stream: `protect` also trims a short "
        "file to its own loudness."
    )
    yield "robustness", robustness_table(trials, read_table(folder, "loudness"))
    yield from threat_warnings(trials)
