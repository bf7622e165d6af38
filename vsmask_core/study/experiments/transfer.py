"""Protection fitted against one encoder and met by another cloner, or judged by another verifier."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from vsmask_core.study.bench import RAW, Bench
from vsmask_core.study.defences.roster import Roster
from vsmask_core.study.defences.vsmask import PAPER
from vsmask_core.study.display.plots import new_figure
from vsmask_core.study.display.tables import (
    acceptance_table,
    figure_text,
    labelled,
    rows_with,
    share_text,
    threat_warnings,
    worst_group,
)
from vsmask_core.study.display.words import method_words, model_words
from vsmask_core.study.experiments.base import (
    Block,
    Claim,
    Experiment,
    Finding,
    Results,
    Verdict,
    given_a_threat,
    subset,
)
from vsmask_core.study.experiments.cloners import PAPER_CLONERS
from vsmask_core.study.running.results import Facts
from vsmask_core.study.running.run import Run

#: The paper's "Cross-model evaluation": percentage accepted, by the encoder fitted on and the cloner met.
PAPER_TRANSFER = {
    ("adain_vc", "autovc"): 15.0,
    ("adain_vc", "sv2tts"): 10.5,
    ("autovc", "adain_vc"): 12.8,
    ("autovc", "sv2tts"): 0.0,
    ("sv2tts", "adain_vc"): 7.3,
    ("sv2tts", "autovc"): 15.2,
}


@dataclass(frozen=True, kw_only=True)
class TransferFacts(Facts):
    #: Their names, with commas between.
    cloners: str


class Plan:
    """The matrix: every one of `defences` meets every one of `attackers`."""

    def __init__(self, run: Run, bench: Bench, cloners: str, fit_steps: int) -> None:
        self.run, self.fit_steps, roster = run, fit_steps, Roster(fit_steps)
        self.attackers, live = run.plugins.cloners_after(cloners, bench), roster.vsmask("live")
        aimed = [roster.vsmask("paper", attacker) for attacker in self.attackers if attacker.encoder]
        own = run.plugins.defences_like(bench, live)
        self.defences = [RAW, *aimed, roster.vsmask("paper"), live, *own]
        #: Those whose clones also go before the second verifier.
        self.judged_twice = [RAW, live, *own]

    def save(self, **tables: pd.DataFrame) -> None:
        cloners = ",".join(attacker.name for attacker in self.attackers)
        self.run.save(TransferFacts(fit_steps=self.fit_steps, cloners=cloners), **tables)


def transfer_figure(trials: pd.DataFrame) -> Figure:
    rows = labelled(trials).sort_values("genuine", ascending=False, kind="stable")
    rows["row"] = rows["condition"].map(method_words) + ", fitted on " + rows["trained_on"].map(model_words)
    rows["row"], rows["cloner"] = (
        rows["row"].str.removesuffix(", fitted on none"),
        rows["cloner"].map(model_words),
    )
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
    corpus, verifier = map(model_words, rows.iloc[0][["corpus", "verifier"]])
    figure.suptitle(f"Clones of {corpus} speech that {verifier} accepts", fontsize=11)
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


def section(results: Results[TransferFacts]) -> Iterator[Block]:
    everything = results.trials
    trials, second = (
        everything[(everything["verifier"] == results.setup.verifier) == own] for own in (True, False)
    )
    worst = worst_group(rows_with(results.victims, method=PAPER), ["trained_on", "cloner"])
    fitted_on, cloner = map(model_words, worst.iloc[0][["trained_on", "cloner"]])
    yield "## When the attacker uses another cloner"
    yield (
        "A defender does not know which cloner the attacker will use. In the worst pairing, the paper's "
        f"VSMask is fitted on {fitted_on} and meets {cloner}, and {share_text(worst)} of the clones pass."
    )
    yield "transfer", transfer_figure(trials)
    yield (
        f"A defence is as good as the brightest cell of its row. This covers {subset(trials)}. The two kNN "
        "cloners have no speaker encoder, and no part of them was in any defence's loss. The paper's cloners "
        "were full-size ones, trained on different corpora; our compact ones share their training speech. "
        "The rows differ in STOI, which the table gives."
    )
    yield "transfer", transfer_table(trials, results.table("quality"))
    yield from threat_warnings(trials)
    if len(second):
        yield "### Another verifier"
        yield (
            f"The same clones, judged by {model_words(second['verifier'].iloc[0])} at its own "
            f"threshold of {second['threshold'].iloc[0]:.3f}."
        )
        yield "second_verifier", acceptance_table(second, ["cloner", "condition"])
        yield from threat_warnings(second)


def _transfers(results: Results[Any]) -> Finding:
    trials = results.victims[results.victims["cloner"].isin(PAPER_CLONERS)]
    cells = trials.groupby(["trained_on", "cloner"])
    crossed = {pair: rows for pair, rows in cells if pair in PAPER_TRANSFER}
    if len(crossed) < len(PAPER_TRANSFER):
        return "Not all three cloners were run.", Verdict.NOT_TESTED
    (source, target), worst = max(crossed.items(), key=lambda cell: cell[1]["accepted"].mean())
    held = 100 * worst["accepted"].mean() <= max(PAPER_TRANSFER.values())
    text = f"The worst, from {model_words(source)} to {model_words(target)}: {figure_text(worst)}."
    return given_a_threat(trials, text, held)


CLAIM = Claim(
    "Protection carries over between the three cloners", "At most the paper's 15.2% pass", _transfers
)
EXPERIMENT = Experiment("transfer", TransferFacts, section, [CLAIM])
