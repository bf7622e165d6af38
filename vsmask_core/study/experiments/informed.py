"""The part of the attacks experiment that judges a defence by its worst case, and prices it in quality."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from vsmask_core.cloners.registry import CLONERS
from vsmask_core.study.attacks.registry import INFORMED
from vsmask_core.study.defences.vsmask import LIVE, OPPOSITE_NAME, PAPER
from vsmask_core.study.display.plots import COLOURS, new_figure
from vsmask_core.study.display.tables import acceptance_table, quality_table, rows_with, word_error_table
from vsmask_core.study.experiments.base import Block, Results

#: The default at a higher price on audible damage, which shows what a cleaner sound costs in protection.
CLEANER, CLEANER_WEIGHT = f"{LIVE}_cleaner", 0.1
WORDS = {
    "raw": "No defence",
    LIVE: "VSMask, default",
    CLEANER: "VSMask, cleaner setting",
    OPPOSITE_NAME: "VSMask, driven to the opposite voice",
    PAPER: "VSMask, as in the paper",
}
#: These give the cloner a minute of protected speech, so they have one trial for each victim.
POOLED = ("pooled_minute", "refit_pooled")
#: These need more than protected speech and the code: a secret, raw speech, or the verifier itself.
_BEYOND_THE_THREAT = "inversion|mixed_clean|best_of"
UNATTACKED, ATTACKED = "with no attack", "after the best attack"


def worst_cases(trials: pd.DataFrame) -> pd.DataFrame:
    """For each defence and `case`, the trials of the attack and cloner that pass most often."""
    own = trials[trials["genuine"] & ~trials["attack"].str.match(_BEYOND_THE_THREAT)]
    # A row of a few clips could be the worst by chance, so only those with the refit's clips compete.
    sizes = own.groupby(["method", "attack", "cloner"])["score"].transform("size")
    on_one_clip = ~own["attack"].isin(POOLED) & (sizes >= sizes[own["attack"] == "refit"].max())
    cases = {
        UNATTACKED: rows_with(own, attack="none"),
        ATTACKED: own[on_one_clip],
        "with a minute of reference": own[own["attack"].isin(POOLED)],
    }
    return pd.concat(
        max((group for _, group in rows.groupby(["attack", "cloner"])), key=_severity).assign(case=case)
        for method in WORDS
        for case, pool in cases.items()
        if len(rows := rows_with(pool, method=method))
    )


def _severity(trials: pd.DataFrame) -> tuple[float, float]:
    return trials["accepted"].mean(), trials["score"].mean()


def cost_table(quality: pd.DataFrame, words: pd.DataFrame | None = None) -> pd.DataFrame:
    table = quality_table(quality)
    return table if words is None else table.merge(word_error_table(words, ["method"]), "left")


def tradeoff_figure(trials: pd.DataFrame, quality: pd.DataFrame) -> Figure:
    """Each defence at its intelligibility, with an arrow from no attack to the best one."""
    rates = 100 * worst_cases(trials).groupby(["method", "case"], sort=False)["accepted"].mean().unstack()
    stoi = quality.groupby("method")["stoi"].mean()
    figure, (panel,) = new_figure(1, 1, height_in=4.2)
    for colour, method in zip(COLOURS, WORDS, strict=False):
        if method in stoi and method in rates.index:
            x, (before, after) = stoi[method], rates.loc[method, [UNATTACKED, ATTACKED]]
            panel.plot([x, x], [before, after], color=colour, zorder=1)
            panel.scatter(x, before, s=50, facecolor="white", edgecolor=colour, linewidth=1.5)
            panel.scatter(x, after, s=50, color=colour, label=WORDS[method])
    panel.set(xlabel="Intelligibility (STOI)", ylabel="Clones accepted, worst cloner (%)", ylim=(-4, 104))
    figure.legend(loc="outside right center", frameon=False)
    figure.suptitle("Each defence with no attack (open dot) and after the best attack (filled)", fontsize=11)
    return figure


def informed_table(trials: pd.DataFrame) -> pd.DataFrame:
    rows = trials[trials["attack"].isin(("none", *INFORMED, *POOLED)) & trials["method"].isin(WORDS)]
    rows = rows[rows["cloner"].isin(CLONERS)].sort_values("cloner", kind="stable")
    return acceptance_table(rows, ["cloner", "condition", "attack"])


def checks_table(trials: pd.DataFrame, checks: pd.DataFrame) -> pd.DataFrame:
    """Each victim's closing check, beside what the verifier made of that victim's clones."""
    worst = rows_with(worst_cases(trials), method=LIVE)
    shares = worst.groupby(["speaker", "case"], sort=False)["accepted"].agg(lambda a: f"{a.sum()}/{len(a)}")
    return checks[["speaker", "rounds", "verdict"]].join(shares.unstack().add_prefix("accepted "), "speaker")


def section(results: Results) -> Iterator[Block]:
    trials, quality = results.trials, results.table("quality")
    words = results.table("words") if "words" in results.tables else None
    yield "## The default against an attacker who has the code"
    yield (
        f"{results.setting()} The attacker has only protected speech, and picks the attack and the cloner "
        f"that do best. `{LIVE}` is the default, and `{CLEANER}` the same at a quality weight of "
        f"{CLEANER_WEIGHT}. `{OPPOSITE_NAME}` has the loss of version 0.1, which running VSMask again "
        f"undoes. `{PAPER}` is the paper's preset. Those three meet fewer attacks and cloners than the "
        "default, as the third table shows, so their worst cases may be worse than they are here."
    )
    yield "worst_case", tradeoff_figure(trials, quality)
    yield "worst_case", acceptance_table(worst_cases(trials), ["condition", "case", "attack", "cloner"])
    yield (
        "What each costs the listener. Distill-MOS is a network's guess at naturalness, from 1 to 5. It and "
        "the words that Whisper hears are in no loss."
    )
    yield "worst_case_cost", cost_table(quality, words)
    yield "Every cloner with no attack, and the attacks that know the method:"
    yield "informed_attacks", informed_table(trials)
    if "checks" in results.tables:
        yield "The check that ends each victim's fit, and the number of fits that it asked for:"
        yield "checks", checks_table(trials, results.table("checks"))
