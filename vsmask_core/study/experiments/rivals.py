"""VSMask and its rivals over their range of strength, on the same clips and under the same attacks."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from vsmask_core.errors import VSMaskError
from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.attacks.registry import INFORMED, best_refit, load_attack
from vsmask_core.study.bench import NO_ATTACK, RAW, Bench
from vsmask_core.study.defences import Defence
from vsmask_core.study.defences.roster import Roster
from vsmask_core.study.defences.vsmask import LIVE
from vsmask_core.study.display.plots import GREY, method_colour, new_figure
from vsmask_core.study.display.tables import (
    acceptance_table,
    quality_table,
    rows_with,
    share_text,
    threat_warnings,
)
from vsmask_core.study.display.words import family, method_words, model_words
from vsmask_core.study.experiments.base import Block, Experiment, Results, subset
from vsmask_core.study.experiments.informed import ATTACKED, UNATTACKED, worst_cases
from vsmask_core.study.measures.naturalness import natural_quality
from vsmask_core.study.rivals import RIVALS, Formant, ShiftBack
from vsmask_core.study.running.results import Facts
from vsmask_core.study.running.run import Run

#: The prices on audible damage that give VSMask Live its curve, beside the default.
QUALITY_WEIGHTS = (0.25, 0.1)
#: Each measure of the sound, and its axis.
AXES = {"stoi": "Intelligibility (STOI)", "distillmos": "Naturalness (Distill-MOS)"}


@dataclass(frozen=True, kw_only=True)
class RivalsFacts(Facts):
    #: By method.
    settings: dict[str, dict[str, Any]]


class Plan:
    """Every defence meets every informed attack through every cloner. `rivals` names some, with commas.

    Without `curves`, each defence has its default strength alone, and the paper's VSMask is left out.
    """

    def __init__(
        self, run: Run, bench: Bench, cloners: str, rivals: str, curves: bool, fit_steps: int
    ) -> None:
        self.run, self.bench, self.fit_steps, roster = run, bench, fit_steps, Roster(fit_steps)
        self.attackers = run.plugins.cloners_after(cloners, bench)
        self.attacks = [
            best_refit().shortened(ceil(fit_steps / 3)) if name == "refit" else load_attack(name)
            for name in INFORMED
        ]
        self.attacks += run.plugins.made_attacks().values()
        kinds, self.defences = {kind.name: kind for kind in RIVALS}, list[Defence]([roster.vsmask("live")])
        if curves:
            self.defences += [
                *(roster.vsmask("live", suffix=f"quality_{w}", quality_weight=w) for w in QUALITY_WEIGHTS),
                roster.vsmask("paper"),
            ]
        for name in dict.fromkeys(filter(None, map(str.strip, rivals.split(",")))):
            if name not in kinds:
                raise VSMaskError(f"There is no rival {name!r}. Choose from {', '.join(kinds)}.")
            strengths = kinds[name].strengths if curves else kinds[name].strengths[1:2]
            self.defences += [kinds[name].at(strength, fit_steps) for strength in strengths]
        for name in run.plugins.defences:
            self.defences += run.plugins.sweep(name, (0, 0.5, 1) if curves else (0.5,))

    def attacks_on(self, defence: Defence) -> list[Attack]:
        return [NO_ATTACK, *self.attacks, *([ShiftBack(defence)] if isinstance(defence, Formant) else [])]

    def trials(self) -> pd.DataFrame:
        """Raw speech meets each attack on one clip of each victim, which shows the attack's own damage."""
        cells = [(self.bench, d, attack) for d in self.defences for attack in self.attacks_on(d)]
        once = {attack.name: attack for _, _, attack in reversed(cells) if attack is not NO_ATTACK}
        controls = [(self.bench.subset(clips=1), RAW, attack) for attack in once.values()]
        rows = [
            part.trials(cloner, defence, attack)
            for part, defence, attack in [(self.bench, RAW, NO_ATTACK), *cells, *controls]
            for cloner in self.attackers
        ]
        return pd.concat(rows, ignore_index=True)

    def quality(self) -> pd.DataFrame:
        return pd.concat(natural_quality(self.bench, defence) for defence in (RAW, *self.defences))

    def save(self, **tables: pd.DataFrame) -> None:
        settings = {defence.name: defence.numbers() for defence in self.defences}
        self.run.save(RivalsFacts(fit_steps=self.fit_steps, settings=settings), **tables)


def points(trials: pd.DataFrame, quality: pd.DataFrame) -> pd.DataFrame:
    """For each method, the share accepted in each case of `worst_cases`, and the means of `AXES`."""
    worst = worst_cases(trials, trials["method"].unique())
    shares = worst.groupby(["method", "case"], sort=False)["accepted"].mean().unstack(sort=False)
    return shares.join(quality.groupby("method")[list(AXES)].mean())


def _curve(method: str) -> str:
    """A plugin's settings join up too."""
    return family(method).partition("_at_")[0]


def headline_figure(trials: pd.DataFrame, quality: pd.DataFrame) -> Figure:
    rows, first = points(trials, quality), trials.iloc[0]
    floor = trials[~trials["genuine"]].groupby("cloner")["accepted"].mean().max()
    figure, axes = new_figure(2, 2, height_in=6.4, sharex="col", sharey=True)
    for row, case in zip(axes.reshape(2, 2), (UNATTACKED, ATTACKED), strict=True):
        for panel, (measure, label) in zip(row, AXES.items(), strict=True):
            for name, curve in rows.sort_values("stoi").groupby(_curve, sort=False):
                style = {"color": method_colour(name), "label": method_words(name), "ms": 5}
                panel.plot(curve[measure], 100 * curve[case], "o-", zorder=2 + (name == LIVE), **style)
            star = {"color": method_colour(LIVE), "label": "Its default", "ms": 15, "zorder": 4}
            panel.plot(rows.loc[LIVE, measure], 100 * rows.loc[LIVE, case], "*", **star)
            panel.axhline(100 * floor, color=GREY, linestyle=":", label="Another speaker")
            panel.set(ylim=(-5, 105), xlabel=label * (case == ATTACKED))
            panel.set_title(case.capitalize(), fontsize=10)
        row[0].set_ylabel("Clones accepted (%)")
    marks = dict(zip(*axes[0].get_legend_handles_labels()[::-1], strict=True))
    ours = [marks.pop(label) for label in (method_words(LIVE), "Its default")]
    figure.legend(handles=[*ours, *marks.values()], loc="outside lower center", ncols=4, frameon=False)
    corpus, verifier = map(model_words, first[["corpus", "verifier"]])
    title = f"The better cloner on {corpus} speech, judged by {verifier}. Lower right is better"
    figure.suptitle(title, fontsize=11)
    return figure


def rivals_table(trials: pd.DataFrame, quality: pd.DataFrame) -> pd.DataFrame:
    worst = worst_cases(trials, trials["method"].unique())
    plain, attacked = (
        acceptance_table(rows_with(worst, case=case), ["method", "attack", "cloner"])
        for case in (UNATTACKED, ATTACKED)
    )
    table = plain[["method", "accepted"]].rename(columns={"accepted": UNATTACKED})
    attacked.insert(1, ATTACKED, attacked.pop("accepted"))
    table = table.merge(attacked)
    return table.merge(quality_table(quality).drop(columns="lowest speaker's STOI"))


def wins(rows: pd.DataFrame) -> Iterator[str]:
    """A sentence for each case and measure in which a rival's point beats one of VSMask Live's on both."""
    is_ours = rows.index.map(family) == LIVE
    for case in (UNATTACKED, ATTACKED):
        for measure, label in AXES.items():
            beaten = [
                f"*{method_words(rival)}* beats *{method_words(ours)}*"
                for rival, theirs in rows[~is_ours].iterrows()
                for ours, own in rows[is_ours].iterrows()
                if theirs[measure] > own[measure] and theirs[case] <= own[case]
            ]
            outcome = "; ".join(beaten) or "no other defence beats a setting of VSMask Live"
            yield f"{case.capitalize()}, by {label.partition(' ')[0].lower()}: {outcome}."


def cleaner(rows: pd.DataFrame) -> Iterator[str]:
    """A sentence for each measure by which a rival's point sounds better than all of VSMask Live's."""
    is_ours = rows.index.map(family) == LIVE
    for measure, label in AXES.items():
        if len(better := rows[~is_ours & (rows[measure] > rows.loc[is_ours, measure].max())]):
            named = "; ".join(f"*{method_words(method)}*" for method in better.index)
            yield (
                f"{label} is higher than at any setting of VSMask Live for: {named}. After the best attack, "
                f"the safest of those lets {better[ATTACKED].min():.0%} of the clones pass."
            )


def _finding(trials: pd.DataFrame, rows: pd.DataFrame) -> str:
    worst = rows_with(worst_cases(trials, rows.index), case=ATTACKED)
    best = rows.drop("raw").sort_values([ATTACKED, "stoi"], ascending=[True, False]).groupby(_curve).head(1)
    shown = "; ".join(
        f"*{method_words(method)}*, {share_text(rows_with(worst, method=method))} at a STOI of {stoi:.2f}"
        for method, stoi in best["stoi"].items()
    )
    return (
        f"On {subset(trials)}, the best cloner gets {share_text(rows_with(worst, method='raw'))} clones of "
        f"raw speech accepted. After the best attack, each defence's safest setting lets through: {shown}."
    )


def section(results: Results[RivalsFacts]) -> Iterator[Block]:
    trials, quality = results.trials, results.table("quality")
    rows = points(trials, quality)
    has_rivals = bool((rows.drop("raw").index.map(family) != LIVE).any())
    yield "## Against rivals" if has_rivals else "## Under the informed attacks"
    yield _finding(trials, rows)
    yield "rivals", rivals_table(trials, quality)
    yield from threat_warnings(trials)
    if has_rivals:
        yield (
            "LiveMask and Enkidu are our reimplementations from their descriptions, and not their authors' "
            "code. They have the surrogates in their loss, as both kinds of VSMask do here. They get "
            "one fit, where the default of VSMask Live gets up to three, until its check passes. The voice "
            "changer is Praat's, and moves the formants. Only it meets an attack made for it, which shifts "
            "them back. The other attacks were made against VSMask, so LiveMask and Enkidu may fare worse "
            "than they do here. *Real time* has each one's look-ahead and speed."
        )
        yield (
            "One setting *beats* another if it sounds better and no more clones pass. With this few "
            "speakers, a small lead may be chance."
        )
        defended = rows.drop("raw")
        yield "\n".join(f"- {sentence}" for sentence in (*wins(defended), *cleaner(defended)))
    yield "Every attack through every cloner, on raw speech too:"
    yield "rivals_attacks", acceptance_table(trials, ["condition", "attack", "cloner"])


EXPERIMENT = Experiment("rivals", RivalsFacts, section, covers=lambda trials, _: trials["attack"].notna())
