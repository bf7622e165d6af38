"""Protection fitted against one encoder and met by another cloner, or judged by another verifier."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from vsmask_core.study.plots import new_figure
from vsmask_core.study.report.blocks import Block, Facts, setting
from vsmask_core.study.results import read_table
from vsmask_core.study.tables import acceptance_table, labelled, threat_warnings

#: The slides' "Cross-model evaluation": percentage accepted, by the encoder fitted on and the cloner met.
PAPER_TRANSFER = {
    ("adain_vc", "autovc"): 15.0,
    ("adain_vc", "sv2tts"): 10.5,
    ("autovc", "adain_vc"): 12.8,
    ("autovc", "sv2tts"): 0.0,
    ("sv2tts", "adain_vc"): 7.3,
    ("sv2tts", "autovc"): 15.2,
}


def transfer_figure(trials: pd.DataFrame) -> Figure:
    rows = labelled(trials).sort_values("genuine", ascending=False, kind="stable")
    rows["row"] = (rows["condition"] + " on " + rows["trained_on"]).str.removesuffix(" on none")
    rates = 100 * rows.pivot_table("accepted", "row", "cloner", sort=False)
    figure, (panel,) = new_figure(height_in=1.2 + 0.4 * len(rates))
    sns.heatmap(
        rates,
        vmin=0,
        vmax=100,
        cmap="cividis",
        annot=True,
        fmt=".0f",
        ax=panel,
        cbar_kws={"label": "Accepted (%)"},
    )
    panel.set(xlabel="Cloner", ylabel="")
    figure.suptitle(
        f"Clones of {rows['corpus'].iloc[0]} speech that {rows['verifier'].iloc[0]} accepts", fontsize=11
    )
    return figure


def transfer_table(trials: pd.DataFrame, quality: pd.DataFrame) -> pd.DataFrame:
    table = acceptance_table(trials, ["method", "condition", "trained_on", "cloner"])
    means = quality.groupby(["method", "trained_on"])[["stoi", "pesq"]].mean()
    costs = pd.DataFrame(
        {"STOI": means["stoi"].map("{:.3f}".format), "PESQ": means["pesq"].map("{:.2f}".format)}
    )
    table = table.join(costs.replace("nan", ""), on=["method", "trained_on"]).drop(columns="method")
    paper = [PAPER_TRANSFER.get(pair) for pair in zip(table["trained_on"], table["cloner"], strict=True)]
    return table.assign(**{"paper: accepted": ["" if rate is None else f"{rate:.1f}%" for rate in paper]})


def section(folder: Path, facts: Facts) -> Iterator[Block]:
    everything = read_table(folder, "trials", "transfer")
    trials, second = (
        everything[(everything["verifier"] == facts["verifier"]) == own] for own in (True, False)
    )
    yield "## Cross-model transfer"
    yield (
        f"{setting(facts)} `ensemble` is the shipped surrogates. The two kNN cloners have no speaker "
        "encoder, and no part of them was in any defence's loss. The paper's cloners were full-size ones, "
        "trained on different corpora; our compact ones share their training speech. The rows differ in "
        "STOI, which the table gives."
    )
    yield "transfer", transfer_figure(trials)
    yield "transfer", transfer_table(trials, read_table(folder, "quality", "transfer"))
    yield from threat_warnings(trials)
    if len(second):
        yield "### Another verifier"
        yield (
            f"The same clones, judged by `{second['verifier'].iloc[0]}` at its own threshold of "
            f"{second['threshold'].iloc[0]:.3f}."
        )
        yield "second_verifier", acceptance_table(second, ["cloner", "condition"])
        yield from threat_warnings(second)
