"""One change at a time, and the curves of protection against intelligibility."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from vsmask_core.study.plots import COLOURS, GREY, new_figure
from vsmask_core.study.report.blocks import Block, Facts, setting, subset
from vsmask_core.study.results import read_table
from vsmask_core.study.tables import acceptance_table, defence_table, threat_warnings

#: The paper's ε = 0.1 in dB, on attack-vc's standardised mel and on AdaIN-VC's mel from 0 to 1.
EPSILON_READINGS_DB = (1.5, 10.0)
CAPTIONS = {
    "bands": "The slides' band weights against a flat bound.",
    "lambda": "λ, the weight of leaving one's own voice against reaching the decoy.",
    "gap": (
        "The gap Δt, with γ kept at 0.4 s. The last row is the `live` network under the same loss and bound: "
        "no gap, and γ of 10 ms."
    ),
    "speech": "How much speech the `live` fit is given.",
    "against": (
        "What `--against` buys: one pretrained encoder more in the loss of `live`, at equal steps. Only a "
        "row that is not white-box says something about an attacker."
    ),
}


def part(trials: pd.DataFrame, ablation: str) -> pd.DataFrame:
    """One ablation's trials, after the raw ones of the same cloners, verifiers and clips."""
    own = trials[trials["ablation"] == ablation]
    if ablation == "what_it_takes":  # it has victims of its own, and brings their raw trials
        return own
    shared = own[["cloner", "verifier", "clip"]].drop_duplicates()
    controls = trials[trials["ablation"] == "control"].merge(shared)
    return pd.concat([controls, own])


def ablation_table(trials: pd.DataFrame, quality: pd.DataFrame, ablation: str) -> pd.DataFrame:
    rows = part(trials, ablation)
    by = [column for column in ("verifier", "cloner") if rows[column].nunique() > 1]
    used = quality.merge(rows[["method", "trained_on", "clip"]].drop_duplicates())
    rows = rows.drop_duplicates(
        ["verifier", "cloner", "method", "clip", "genuine"]
    )  # the default is on two curves
    return defence_table(rows.sort_values(by, kind="stable") if by else rows, used, [*by, "condition"])


def header_figure(trials: pd.DataFrame) -> Figure:
    rows = trials[trials["ablation"] == "header"]
    figure, (panel,) = new_figure()
    for colour, (method, group) in zip(COLOURS, rows.groupby("method", sort=False), strict=False):
        panel.plot(group.groupby("setting")["score"].mean(), "o-", color=colour, label=method)
    panel.axhline(rows["threshold"].iloc[0], color=GREY, linestyle="--", label="threshold")
    panel.set(xlabel="Length of the attacker's clip (s)", ylabel="Mean score of the clone")
    panel.legend()
    figure.suptitle(f"The header, against {rows['cloner'].iloc[0]}", fontsize=11)
    return figure


def curves_figure(trials: pd.DataFrame, quality: pd.DataFrame, ablation: str) -> Figure:
    """Protection against STOI for each family of defences, with a column for each cloner."""
    keys = ["method", "trained_on", "clip"]
    stoi = quality.groupby(keys)["stoi"].mean()
    cloners = part(trials, ablation).join(stoi, on=keys).groupby("cloner", sort=False)
    figure, axes = new_figure(2, len(cloners), height_in=5.6, sharex=True, sharey="row")
    for (cloner, rows), top, bottom in zip(cloners, *axes.reshape(2, -1), strict=True):
        raw, floor = (rows[(rows["method"] == "raw") & (rows["genuine"] == own)] for own in (True, False))
        for panel, column, scale in ((top, "accepted", 100), (bottom, "score", 1)):
            for colour, (family, group) in zip(COLOURS, rows.groupby("family", sort=False), strict=False):
                points = (
                    pd.concat([raw, group]).groupby("method")[["stoi", column]].mean().sort_values("stoi")
                )
                panel.plot(points["stoi"], scale * points[column], "o-", color=colour, label=family, ms=4)
            panel.axhline(scale * floor[column].mean(), color=GREY, linestyle=":", label="another speaker")
        bottom.axhline(rows["threshold"].iloc[0], color=GREY, linestyle="--", label="threshold")
        marked = rows[(rows["family"] == "vsmask") & rows["setting"].isin(EPSILON_READINGS_DB)]
        for strength_db, point in marked.groupby("setting")[["stoi", "score"]].mean().iterrows():
            bottom.annotate(
                f"ε read as {strength_db:g} dB", tuple(point), (-10, 22), textcoords="offset points",
                ha="right", arrowprops={"arrowstyle": "-", "color": GREY},
            )  # fmt: skip
        top.set_title(str(cloner), fontsize=10)
        bottom.set_xlabel("STOI (lower right is better)")
    axes[0].set_ylabel("Clones accepted (%)")
    axes[len(cloners)].set_ylabel("Mean score")
    figure.legend(*axes[-1].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.suptitle(f"Protection against intelligibility, judged by {rows['verifier'].iloc[0]}", fontsize=11)
    return figure


def _hardest_note(rows: pd.DataFrame) -> str:
    own = rows[rows["genuine"]]
    raw, usual = (own[own["method"] == method] for method in ("raw", "vsmask"))
    seen = raw.loc[raw["victims"] == "seen", "speaker"].nunique()
    passing = own.groupby("setting")["accepted"].any()
    outcome = (
        f"Clones still pass at {passing.index.max():g} dB, the highest bound."
        if passing.all()
        else f"None passes at {passing.idxmin():g} dB."
    )
    return (
        f"The paper's preset against `{raw['cloner'].iloc[0]}`, on the {subset(raw)} whose clones score "
        f"highest; the cloner trained on {seen} of these speakers. At {usual['setting'].iloc[0]:g} dB the "
        f"mean score falls by {raw['score'].mean() - usual['score'].mean():.3f}, but each must get under "
        f"{raw['threshold'].iloc[0]:.3f}, and their raw ones reach {raw['score'].max():.3f}. {outcome}"
    )


def section(folder: Path, facts: Facts) -> Iterator[Block]:
    trials, quality = read_table(folder, "trials", "ablations"), read_table(folder, "quality", "ablations")
    yield "## Ablations"
    yield f"{setting(facts)} The slides give no figures for these. With few speakers, read the scores."
    yield from threat_warnings(
        trials[(trials["ablation"] == "control") & (trials["verifier"] == facts["verifier"])]
    )
    yield "### Strength"
    yield (
        "Each family with the shipped surrogates, against cloners outside the loss, on "
        f"{subset(part(trials, 'curves').query('genuine'))}. Dots are runs:"
    )
    yield "curves", curves_figure(trials, quality, "curves")
    yield "curves", ablation_table(trials, quality, "curves")
    yield "The paper's preset against the cloner that it was fitted on, with both readings of ε = 0.1:"
    yield "paper_strength", curves_figure(trials, quality, "strength")
    yield "paper_strength", ablation_table(trials, quality, "strength")
    yield "### What it takes to stop every clone"
    yield _hardest_note(part(trials, "what_it_takes"))
    yield "what_it_takes", ablation_table(trials, quality, "what_it_takes")
    yield "### The header"
    yield "header", header_figure(trials)
    yield "header", acceptance_table(part(trials, "header"), ["attack", "condition"])
    yield "### Other choices"
    for ablation, caption in CAPTIONS.items():
        if ablation in set(trials["ablation"]):
            yield caption
            yield f"ablation_{ablation}", ablation_table(trials, quality, ablation)
