"""Adaptive attacks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from vsmask_core.cloners.base import Cloner
from vsmask_core.method.settings import preset
from vsmask_core.study.attacks import trained
from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.attacks.damage import attacked_quality
from vsmask_core.study.attacks.gathering import best_of_trials
from vsmask_core.study.attacks.registry import ATTACKS, TRANSFORMS, load_attack
from vsmask_core.study.attacks.remembering import Remembered
from vsmask_core.study.bench import NO_ATTACK, RAW, Bench
from vsmask_core.study.defences import Defence, Noise
from vsmask_core.study.defences.baselines import Periodic
from vsmask_core.study.defences.roster import Roster
from vsmask_core.study.defences.vsmask import LIVE, PAPER
from vsmask_core.study.display.plots import COLOURS, GREY, new_figure
from vsmask_core.study.display.tables import (
    acceptance_table,
    figure_text,
    labelled,
    rows_with,
    threat_warnings,
)
from vsmask_core.study.experiments.base import (
    SCORE_MARGIN,
    Block,
    Claim,
    Experiment,
    Finding,
    Goal,
    Results,
    given_a_threat,
    names,
    subset,
    worst_goal,
)
from vsmask_core.study.running.results import Facts
from vsmask_core.study.running.run import Run

#: The slides' table of adaptive methods.
PAPER_SCORES = {
    "none": "0.096",
    "denoiser": "0.090",
    "down_up_24k": "0.078",
    "quantise_4bit": "0.082",
    "mel_128": "0.080",
    "lpc_10": "0.073",
}


#: Each attack's positive control: the defence that it should beat, and the share of the score lost to
#: that defence which it must win back.
CONTROLS = (
    ("denoiser", "noise", 0.5),
    ("purifier", "periodic", 0.5),
    ("adversarial_training", "shared_filter", 0.5),
    ("inversion_with_seed", LIVE, 0.9),
)
#: A defence that lowers the mean score by less leaves a control nothing to win back.
SMALLEST_LOSS = 0.02


@dataclass(frozen=True, kw_only=True)
class AttacksFacts(Facts):
    purifier_steps: int
    tuning_steps: int
    folds: Sequence[Sequence[str]]
    noise_snr_db: float
    periodic_strength_db: float


class Plan:
    """Every attack multiplies the clones to be made, so each gets a part of `whole`.

    Protected speech gets the most, `bench`. Raw speech and the costly pooled minute get `few`, and the
    positive controls get `controls`. The plugins' defences meet all that the default meets.
    """

    def __init__(
        self,
        run: Run,
        whole: Bench,
        cloners: str,
        tuned_cloner: str,
        attack_clips: int,
        fit_steps: int,
        full_grid: bool,
    ) -> None:
        self.run, self.whole, self.fit_steps, specs = run, whole, fit_steps, cloners.split(",")
        if full_grid:
            self.bench = self.few = self.controls = whole
        elif whole.corpus.name == "demo":
            self.bench = self.few = self.controls = whole.subset(1, 1)
            specs = specs[-1:]
        else:
            self.bench, self.few = whole.subset(clips=attack_clips), whole.subset(clips=1)
            self.controls = self.bench.subset(len(trained.folds(whole)[0]))
        self.attackers, self.tunable = (
            run.plugins.cloners_after(",".join(specs), whole),
            run.plugins.cloner(tuned_cloner),
        )
        self.control_attackers = self.attackers if full_grid else self.attackers[: len(specs)][-1:]
        self.purifier_steps = ceil(fit_steps / 3) or trained.PURIFIER_STEPS
        self.tuning_steps = ceil(fit_steps / 3) or trained.TUNING_STEPS

        roster = Roster(fit_steps)
        self.live, self.paper = roster.vsmask("live"), roster.vsmask("paper", self.tunable)
        self.noise, self.periodic = Noise(), Periodic(preset("paper", steps=roster.steps), roster.surrogates)
        self.defences = [self.live, *run.plugins.defences_like(whole, self.live)]
        #: Those that need no training, by name.
        self.attacks = {name: load_attack(name) for name in ATTACKS}
        self.attacks |= {
            name: Remembered(self.attacks[name]) for name in TRANSFORMS
        } | run.plugins.made_attacks()

    def purifier(self, defence: Defence) -> Attack:
        part = self.controls if defence is self.periodic else self.bench
        return trained.Purifier(self.whole, defence, self.purifier_steps, part.speakers)

    def tuned_trials(self) -> pd.DataFrame:
        """Adversarial training against each defence and against its control, with the untuned rows."""
        rows, tunable, shared = [], self.tunable, trained.SharedFilter()
        for defence, part in (dict.fromkeys(self.defences, self.bench) | {shared: self.controls}).items():
            tuned = trained.AdversarialTraining(
                self.whole, tunable, defence, self.tuning_steps, part.speakers
            )
            met = [RAW, defence] if defence is self.live else [defence]
            if defence is shared or tunable.name not in [cloner.name for cloner in self.attackers]:
                rows += [part.trials(tunable, each) for each in met]
            rows += [tuned.trials(part, each) for each in met]
        return pd.concat(rows)

    @cached_property
    def cells(self) -> list[tuple[Bench, list[Cloner], Defence, Attack]]:
        """Which clips go through which cloners, under which defence and attack."""
        purifiers = {defence: self.purifier(defence) for defence in (*self.defences, self.periodic)}
        purifiers[RAW], cells = purifiers[self.live], []
        for name in (*self.attacks, "purifier"):
            for defence in (RAW, *self.defences):
                small = name == "pooled_minute" or (defence is RAW and name != "none")
                attack = self.attacks.get(name) or purifiers[defence]
                cells.append((self.few if small else self.bench, self.attackers, defence, attack))
        for defence, attack in (
            (self.noise, self.attacks["denoiser"]),
            (self.periodic, purifiers[self.periodic]),
        ):
            cells += [(self.controls, self.control_attackers, defence, step) for step in (NO_ATTACK, attack)]
        # The slides' own table: their preset, against the cloner that it was fitted on.
        return cells + [(self.bench, [self.tunable], self.paper, self.attacks[name]) for name in PAPER_SCORES]

    def trials(self) -> pd.DataFrame:
        rows = [
            part.trials(cloner, defence, attack)
            for part, through, defence, attack in self.cells
            for cloner in through
        ]
        rows += [
            self.few.trials(self.tunable, RAW, self.attacks[name]) for name in PAPER_SCORES if name != "none"
        ]
        victims = self.whole.subset(len(self.bench.speakers))
        return pd.concat(
            rows + [best_of_trials(victims, c, d) for c in self.attackers for d in (RAW, *self.defences)]
        )

    def quality(self) -> pd.DataFrame:
        return pd.concat(attacked_quality(part, defence, attack) for part, _, defence, attack in self.cells)

    def save(self, **tables: pd.DataFrame) -> None:
        facts = AttacksFacts(
            fit_steps=self.fit_steps,
            purifier_steps=self.purifier_steps,
            tuning_steps=self.tuning_steps,
            folds=trained.folds(self.whole),
            noise_snr_db=self.noise.snr_db,
            periodic_strength_db=self.periodic.settings.strength_db,
        )
        self.run.save(facts, **tables)


def _with_stoi(trials: pd.DataFrame, quality: pd.DataFrame) -> pd.DataFrame:
    keys = ["clip", "method", "attack"]
    return labelled(trials).merge(quality[[*keys, "stoi"]], how="left", on=keys, validate="many_to_one")


def attack_table(trials: pd.DataFrame, quality: pd.DataFrame) -> pd.DataFrame:
    """Acceptance under each attack, with the mean STOI of the attacked speech where there is any."""
    by = ["cloner", "attack", "condition"]
    groups = _with_stoi(trials, quality).groupby(by)
    columns = {
        "speakers": groups["speaker"].nunique(),
        "STOI": groups["stoi"].mean().map("{:.3f}".format, na_action="ignore").fillna(""),
    }
    return acceptance_table(trials, by).join(pd.DataFrame(columns), on=by)


def _verdict(trials: pd.DataFrame, attack: str, method: str, needed_share: float) -> tuple[str, str]:
    """The outcome in a word or two, and the figures behind it."""
    own, keys = trials[trials["genuine"]], ["cloner", "clip"]
    after = own[(own["attack"] == attack) & (own["method"] == method)]
    if after.empty:
        return "not run", ""
    # The same clips through the same cloners, or the three means could not be compared.
    plain = own[own["attack"] == "none"].merge(after[keys], on=keys)
    raw, before = (plain[plain["method"] == name] for name in ("raw", method))
    lost, regained = (rows["score"].mean() - before["score"].mean() for rows in (raw, after))
    figures = (
        f"The mean score goes from {before['score'].mean():.3f} to {after['score'].mean():.3f}, against "
        f"{raw['score'].mean():.3f} for raw speech, and the clones accepted from {before['accepted'].sum()} "
        f"to {after['accepted'].sum()} of {len(after)}."
    )
    if not lost >= SMALLEST_LOSS:
        return "inconclusive", f"There is little to win back. {figures}"
    figures += f" It wins back {max(regained, 0) / lost:.0%} of the lost score, and needs {needed_share:.0%}."
    if regained >= needed_share * lost:
        return "passed", figures
    return "failed", f"{figures} So this attack's low scores show little about a defence."


def control_verdicts(trials: pd.DataFrame) -> Iterator[str]:
    """A few sentences of Markdown on each positive control."""
    for attack, method, share in CONTROLS:
        outcome, figures = _verdict(trials, attack, method, share)
        yield f"`{attack}` on `{method}`: **{outcome}**. {figures}".rstrip()


def unproven_attacks(trials: pd.DataFrame) -> list[str]:
    """The attacks that have a positive control and did not pass it."""
    return [control[0] for control in CONTROLS if _verdict(trials, *control)[0] != "passed"]


def attacks_figure(trials: pd.DataFrame, quality: pd.DataFrame) -> Figure:
    """A row for each attack: a panel of scores for each cloner, and one of the attacked speech's STOI."""
    rows = _with_stoi(trials, quality)
    places = {name: place for place, name in enumerate(rows["attack"].unique())}
    cloners = dict(list(rows.groupby("cloner", sort=False)))
    figure, axes = new_figure(1, len(cloners) + 1, height_in=1.6 + 0.34 * len(places), sharey=True)
    own = rows[rows["genuine"]]
    conditions = list(own["condition"].unique())
    shown = [(group[group["genuine"]], "score") for group in cloners.values()]
    shown.append((own.drop_duplicates(["clip", "method", "attack"]), "stoi"))
    marks = {}
    for panel, (panel_rows, column) in zip(axes, shown, strict=True):
        for condition, group in panel_rows.groupby("condition", sort=False):
            # Each condition keeps to its own lane, so that equal scores do not hide each other.
            lane = conditions.index(condition)
            heights = group["attack"].map(places) + 0.6 / len(conditions) * (lane - (len(conditions) - 1) / 2)
            means = group[column].groupby(heights).mean()
            panel.scatter(group[column], heights, s=6, color=COLOURS[lane], alpha=0.35, linewidths=0)
            marks[condition] = panel.scatter(means, means.index, s=24, color=COLOURS[lane])
        panel.grid(axis="y", color="0.92")
        panel.set_axisbelow(True)
    first = rows.iloc[0]
    for panel, (cloner, group) in zip(axes, cloners.items(), strict=False):
        marks["threshold"] = panel.axvline(first["threshold"], color=GREY, linestyle="--")
        floor = group[~group["genuine"]]["score"].mean()
        marks["another speaker"] = panel.axvline(floor, color=GREY, linestyle=":")
        panel.set(
            xlabel="Verifier's score", xlim=(min(rows["score"].min(), 0) - 0.05, rows["score"].max() + 0.05)
        )
        panel.set_title(f"{cloner} clones", fontsize=10)
    axes[0].set_yticks(list(places.values()), list(places))
    axes[0].set_ylim(len(places) - 0.5, -0.5)
    axes[-1].set_xlabel("STOI")
    axes[-1].set_title("Attacked speech", fontsize=10)
    figure.legend(marks.values(), marks, loc="outside lower center", ncols=4, frameon=False)
    figure.suptitle(
        f"Attacks on {first['corpus']} speech, judged by {first['verifier']} (large dot: mean)", fontsize=11
    )
    return figure


def beside_paper(table: pd.DataFrame) -> pd.DataFrame:
    """An `attack_table` by cloner, with the slides' scores."""
    scores = table["attack"].map(PAPER_SCORES).where(table["condition"] == PAPER)
    table = table.assign(**{"paper: mean score": scores.fillna("")})
    return table.sort_values("cloner", kind="stable", ignore_index=True)


def _attackers(quality: pd.DataFrame, facts: AttacksFacts) -> str:
    lengths_s = rows_with(quality, method=LIVE).groupby("attack")["reference_s"].mean()
    first, second = (len(fold) for fold in facts.folds)
    return (
        f"A clip lasts {lengths_s['none']:.1f} s on average. `pooled_minute` joins it to the victim's other "
        f"protected clips ({lengths_s['pooled_minute']:.0f} s in all), and `mixed_clean` to "
        f"{lengths_s['mixed_clean'] - lengths_s['none']:.0f} s of speech that was never protected. "
        "`best_of_N` keeps the one of N clones that the verifier itself scores highest, so it has one trial "
        f"for each victim. `purifier` ({facts.purifier_steps} steps) and `adversarial_training` "
        f"({facts.tuning_steps} steps) train on other speakers' speech before and after the defence that "
        f"they meet, in two folds of {first} and {second} speakers; their `raw` rows use the models trained "
        "against `vsmask_live`. An attacker with more speakers and more time may do better. Both inversions "
        "hold the victim's profile, and leave raw speech as it is."
    )


def _subsets(trials: pd.DataFrame) -> str:
    """A line for each set of attacks that ran on the same amount of speech."""
    lines: dict[tuple[str, str, str], list[str]] = {}
    attacked = trials[trials["genuine"] & (trials["attack"] != "none")]
    for (method, attack), rows in attacked.groupby(["method", "attack"], sort=False):
        lines.setdefault((method, subset(rows), names(rows["cloner"].unique())), []).append(attack)
    return "\n".join(
        f"- On `{method}`, {amount}, through {cloners}: {names(attacks)}."
        for (method, amount, cloners), attacks in sorted(lines.items())
    )


def section(results: Results[AttacksFacts]) -> Iterator[Block]:
    facts = results.facts
    trials, quality = results.trials, results.table("attack_quality")
    yield "## Adaptive attacks"
    yield f"{results.setting()} The attacks ran on these parts of it:"
    yield _subsets(trials)
    yield _attackers(quality, facts)
    yield "attacks", attacks_figure(trials, quality)
    yield "An attack that fails may be broken. These positive controls meet a defence that they should beat:"
    yield "\n".join(f"- {verdict}" for verdict in control_verdicts(trials))
    yield (
        f"As controls, `noise` is {facts.noise_snr_db:g} dB under the speech, and `periodic` is fitted "
        f"on the surrogates at {facts.periodic_strength_db:g} dB. Neither is matched in STOI."
    )
    yield "Damage alone lowers a score, so read each row against its STOI and `raw` under the same attack."
    yield "attacks", beside_paper(attack_table(trials, quality))
    yield from threat_warnings(trials)
    yield (
        "The paper's column is for its own predictor, cloner and verifier, and the slides name neither their "
        "denoiser nor their number of bits, so it gives a direction only. They give no figure for "
        "adversarial training."
    )


def _withstands(results: Results[Any]) -> Finding:
    trials = results.victims
    rows = trials[trials["method"] == PAPER]
    scores = rows.groupby("attack")["score"].mean()[list(PAPER_SCORES)]
    rises = scores.drop("none") - scores["none"]
    worst = rows[rows["attack"] == rises.idxmax()]
    text = f"The most helpful, {rises.idxmax()}: {figure_text(worst)}, score {rises.max():+.3f}."
    text += " Some of these attacks also ruin raw speech: see their section."
    return given_a_threat(trials[trials["cloner"].isin(rows["cloner"])], text, rises.max() <= SCORE_MARGIN)


def goals(results: Results[AttacksFacts]) -> Iterator[Goal]:
    trials, unproven = rows_with(results.trials, method=LIVE), unproven_attacks(results.trials)
    for measure, attacks, most in (
        ("After the worst denoiser, codec or WaveGuard transform", TRANSFORMS, 0.12),
        ("After a purifier trained on this defence", ("purifier",), 0.35),
    ):
        doubted = [attack for attack in attacks if attack in unproven]
        for _, goal, text, met in worst_goal(
            measure, trials[trials["attack"].isin(attacks)], ["cloner", "attack"], most
        ):
            text += "".join(f". The {attack} did not pass its positive control" for attack in doubted)
            yield Goal(measure, goal, text, None if met and len(doubted) == len(attacks) else met)


CLAIM = Claim(
    "Denoising and WaveGuard do not undo it",
    f"None raises the mean score by over {SCORE_MARGIN}",
    _withstands,
)
EXPERIMENT = Experiment(
    "attacks", AttacksFacts, section, [CLAIM], goals, lambda trials, _: trials["attack"].notna()
)
