"""The cloners on raw speech, and under the two presets."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from vsmask_core.study.plots import score_strips
from vsmask_core.study.report.blocks import Block, Facts, setting
from vsmask_core.study.results import read_table
from vsmask_core.study.tables import acceptance_table, labelled, threat_warnings, word_error_table

#: The slides' "Evaluation on Different Models".
PAPER_CLONERS = ("adain_vc", "autovc", "sv2tts")


def cloners_figure(trials: pd.DataFrame) -> Figure:
    rows = labelled(trials).sort_values(["cloner", "genuine"], ascending=[True, False], kind="stable")
    rows["row"] = rows["cloner"] + ": " + rows["condition"]
    title = f"Clones of {rows['corpus'].iloc[0]} speech, judged by {rows['verifier'].iloc[0]}"
    return score_strips(rows, "row", title)


def cloners_table(trials: pd.DataFrame, quality: pd.DataFrame) -> pd.DataFrame:
    """Acceptance with the STOI of each reference, beside the paper's claim."""
    keys = ["clip", "method", "trained_on"]
    rows = labelled(trials).merge(quality[[*keys, "stoi"]], "left", keys, validate="many_to_one")
    stoi = rows.groupby(["cloner", "condition"])["stoi"].mean().map("{:.3f}".format).rename("STOI")
    table = acceptance_table(trials, ["cloner", "condition"]).join(stoi, on=["cloner", "condition"])
    claimed = table["cloner"].isin(PAPER_CLONERS) & (table["condition"] == "vsmask")
    return table.assign(**{"paper: accepted": claimed.map({True: "0%", False: ""})})


def section(folder: Path, facts: Facts) -> Iterator[Block]:
    trials = read_table(folder, "trials", "cloners")
    yield "## Cloners"
    yield setting(facts)
    yield (
        "`vsmask` is the paper's setting: its loss holds the encoder of the very cloner that it meets, and "
        f"its bound is {', '.join(f'{db:g} dB for `{name}`' for name, db in facts['strengths_db'].items())}. "
        "`vsmask_live` has the shipped surrogates. All compact cloners except `knn_frames` were trained to "
        "satisfy two of those, which may flatter it."
    )
    yield "cloners", cloners_figure(trials)
    yield "cloners", cloners_table(trials, read_table(folder, "quality", "cloners"))
    yield from threat_warnings(trials)
    yield "Split by whether the compact cloners trained on other recordings of the victim:"
    own = trials[trials["genuine"]].sort_values(["cloner", "victims"], kind="stable")
    yield "cloners_by_victims", acceptance_table(own, ["cloner", "victims", "condition"])
    if not facts["has_texts"]:
        yield "The corpus has no transcripts, so `sv2tts` and the word error rates are left out."
    if "words" in facts["tables"]:
        yield f"Words that `{facts['whisper']}` gets wrong in clones of raw speech:"
        yield "cloners_words", word_error_table(read_table(folder, "words", "cloners"), ["cloner"])
