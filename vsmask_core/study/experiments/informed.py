"""The part of the attacks experiment that judges a defence by its worst case, and prices it in quality."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from vsmask_core.cloners.registry import CLONERS
from vsmask_core.study.attacks.registry import INFORMED
from vsmask_core.study.defences.vsmask import LIVE, OPPOSITE_NAME, PAPER
from vsmask_core.study.display.tables import (
    acceptance_table,
    quality_table,
    rows_with,
    share_text,
    word_error_table,
    worst_group,
)
from vsmask_core.study.display.words import attack_words, method_words
from vsmask_core.study.experiments.base import Block, Results, subset

#: The default at a higher price on audible damage, which shows what a cleaner sound costs in protection.
#: Further rounds would lower that price again.
CLEANER, CLEANER_WEIGHT = f"{LIVE}_cleaner", 0.1
CLEANER_SETTINGS: dict[str, Any] = {"quality_weight": CLEANER_WEIGHT, "rounds": 1}
DEFENCES = ("raw", LIVE, CLEANER, OPPOSITE_NAME, PAPER)
#: These give the cloner a minute of protected speech, so they have one trial for each victim.
POOLED = ("pooled_minute", "refit_pooled")
#: These need more than protected speech and the code: a secret, raw speech, or the verifier itself.
_BEYOND_THE_THREAT = "inversion|mixed_clean|best_of"
UNATTACKED, ATTACKED = "with no attack", "after the best attack"


def worst_cases(trials: pd.DataFrame, methods: Iterable[str] = DEFENCES) -> pd.DataFrame:
    """For each defence and `case`, the trials of the attack and cloner that pass most often."""
    own = trials[trials["genuine"] & ~trials["attack"].str.match(_BEYOND_THE_THREAT)]
    # A row of a few clips could be the worst by chance, so only those with the refit's clips compete.
    sizes = own.groupby(["method", "attack", "cloner"])["score"].transform("size")
    refit_sizes = sizes[(own["attack"] == "refit") & (own["method"] != "raw")].groupby(own["method"]).max()
    needed = own["method"].map(refit_sizes).fillna(refit_sizes.max())
    on_one_clip = ~own["attack"].isin(POOLED) & (sizes >= needed)
    cases = {
        UNATTACKED: rows_with(own, attack="none"),
        ATTACKED: own[on_one_clip],
        "with a minute of reference": own[own["attack"].isin(POOLED)],
    }
    return pd.concat(
        worst_group(rows, ["attack", "cloner"]).assign(case=case)
        for method in methods
        for case, pool in cases.items()
        if len(rows := rows_with(pool, method=method))
    )


def cost_table(quality: pd.DataFrame, words: pd.DataFrame | None = None) -> pd.DataFrame:
    table = quality_table(quality)
    return table if words is None else table.merge(word_error_table(words, ["method"]), "left")


def informed_table(trials: pd.DataFrame) -> pd.DataFrame:
    rows = trials[trials["attack"].isin(("none", *INFORMED, *POOLED)) & trials["method"].isin(DEFENCES)]
    rows = rows[rows["cloner"].isin(CLONERS)].sort_values("cloner", kind="stable")
    return acceptance_table(rows, ["cloner", "condition", "attack"])


def checks_table(trials: pd.DataFrame, checks: pd.DataFrame) -> pd.DataFrame:
    """Each victim's closing check, beside what the verifier made of that victim's clones."""
    worst = rows_with(worst_cases(trials), method=LIVE)
    shares = worst.groupby(["speaker", "case"], sort=False)["accepted"].agg(lambda a: f"{a.sum()}/{len(a)}")
    return checks[["speaker", "rounds", "verdict"]].join(shares.unstack().add_prefix("accepted "), "speaker")


def was_run(results: Results[Any]) -> bool:
    """Version 0.1 had no attacker who knew the method."""
    return "quality" in results.tables


def _worst(results: Results[Any], method: str, case: str) -> pd.DataFrame:
    return rows_with(worst_cases(results.trials), method=method, case=case)


def headline(results: Results[Any]) -> str:
    """What the default buys, and what it costs."""
    raw, plain, attacked = (
        _worst(results, *which) for which in (("raw", UNATTACKED), (LIVE, UNATTACKED), (LIVE, ATTACKED))
    )
    before, after = (rows_with(results.table("quality"), method=method) for method in ("raw", LIVE))
    return (
        f"**Our default, {method_words(LIVE)}, cuts the best cloner's accepted clones from {share_text(raw)} "
        f"to {share_text(plain)}. An attacker who has the code raises that to {share_text(attacked)}.** It "
        f"adds no delay, and changes the sound: intelligibility (STOI) falls from 1 to "
        f"{after['stoi'].mean():.2f}, and estimated naturalness from {before['distillmos'].mean():.1f} to "
        f"{after['distillmos'].mean():.1f} of 5."
    ) + "".join(f" {warning}" for warning in results.warnings())


def _fewer_speakers(trials: pd.DataFrame) -> list[str]:
    """A caveat, if the other settings of VSMask met only some of the default's victims."""
    default, others = (rows_with(trials, method=method) for method in (LIVE, OPPOSITE_NAME))
    if others["speaker"].nunique() == default["speaker"].nunique():
        return []
    return [f"The default met all {default['speaker'].nunique()} speakers, and the others {subset(others)}."]


def finding(results: Results[Any]) -> str:
    sentences = ["The attacker has our code and protected speech, and picks the best attack and cloner."]
    for method in (LIVE, OPPOSITE_NAME, PAPER):
        plain, attacked = (_worst(results, method, case) for case in (UNATTACKED, ATTACKED))
        sentences.append(f"Against *{method_words(method)}*, {share_text(plain)} clones pass with no attack")
        best = attacked["attack"].iloc[0]
        sentences[-1] += (
            "." if best == "none" else f", and {share_text(attacked)} after *{attack_words(best)}*."
        )
    return " ".join([*sentences, *_fewer_speakers(results.trials)])


def evidence(results: Results[Any]) -> Iterator[Block]:
    trials, quality = results.trials, results.table("quality")
    words = results.table("words") if "words" in results.tables else None
    yield "### The worst case, and its price"
    yield (
        f"The cleaner fit is one round of the default at a quality weight of {CLEANER_WEIGHT}. It, version "
        "0.1 and the paper's VSMask meet fewer attacks and cloners than the default does, so their worst "
        "cases may be worse than they are here."
    )
    yield "worst_case", acceptance_table(worst_cases(trials), ["condition", "case", "attack", "cloner"])
    yield "What each costs the listener. Distill-MOS and the words that Whisper hears are in no loss."
    yield "worst_case_cost", cost_table(quality, words)
    yield "Every cloner with no attack, and the attacks that know the method:"
    yield "informed_attacks", informed_table(trials)
    if "checks" in results.tables:
        yield "The check that ends each victim's fit, the number of fits that it asked for, and what passed:"
        yield "checks", checks_table(trials, results.table("checks"))
