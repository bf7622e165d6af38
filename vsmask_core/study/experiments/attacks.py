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
from vsmask_core.study.attacks.gathering import CLEAN_S, best_of_trials
from vsmask_core.study.attacks.refitting import PooledRefit
from vsmask_core.study.attacks.registry import ATTACKS, INFORMED, TRANSFORMS, best_refit, load_attack
from vsmask_core.study.attacks.remembering import Remembered
from vsmask_core.study.bench import NO_ATTACK, RAW, Bench
from vsmask_core.study.defences import Defence, Noise, VSMask
from vsmask_core.study.defences.baselines import Periodic
from vsmask_core.study.defences.roster import Roster
from vsmask_core.study.defences.vsmask import LIVE, OPPOSITE_NAME, PAPER
from vsmask_core.study.display.plots import GREY, method_colour, new_figure
from vsmask_core.study.display.tables import (
    acceptance_table,
    figure_text,
    labelled,
    rows_with,
    threat_warnings,
)
from vsmask_core.study.display.words import attack_words, family, method_words, model_words
from vsmask_core.study.experiments import informed
from vsmask_core.study.experiments.base import (
    SCORE_MARGIN,
    Block,
    Claim,
    Experiment,
    Finding,
    Results,
    Verdict,
    given_a_threat,
    subset,
)
from vsmask_core.study.measures.naturalness import natural_quality
from vsmask_core.study.measures.transcription import Transcriber
from vsmask_core.study.running.results import Facts
from vsmask_core.study.running.run import Run

#: The paper's table of adaptive methods.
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
    ("refit", OPPOSITE_NAME, 0.5),
    ("purifier_pretrained", OPPOSITE_NAME, 0.5),
    ("purifier", "periodic", 0.5),
    ("adversarial_training", "shared_filter", 0.5),
    ("inversion_with_seed", LIVE, 0.9),
)
#: A denoiser lowers a verifier's score even as it removes noise, so its control is to halve the noise.
DENOISED_DB = 3.0
#: These get as many clips as the informed attacks, since any recording may meet them by chance.
EVERYDAY = ("denoiser", "mp3", "opus", "podcast")
#: A defence that lowers the mean score by less leaves a control nothing to win back.
SMALLEST_LOSS = 0.02


@dataclass(frozen=True, kw_only=True)
class AttacksFacts(Facts):
    purifier_steps: int
    tuning_steps: int
    folds: Sequence[Sequence[str]]
    noise_snr_db: float
    periodic_strength_db: float


Cell = tuple[Bench, list[Cloner], Defence, Attack]
TRIAL_KEYS = ["speaker", "clip", "method", "cloner", "attack"]


def _check_row(bench: Bench, defence: VSMask) -> pd.DataFrame:
    (speaker,) = bench.speakers
    record = defence.fit(bench.recordings(speaker), bench.seed_for(speaker)).record
    row = {"speaker": speaker, "rounds": record["rounds"], "verdict": record["verdict"]["outcome"]}
    return pd.DataFrame([row | {name: record["check"][name] for name in ("protected_score", "refit_score")}])


class Plan:
    """Every attack multiplies the clones to be made, so each gets a part of `whole`.

    The informed attacks, the codecs and the denoiser get `wide`, and the other attacks `bench`. Raw speech
    under attack and the costly pooled minute get `few`, and the lesser positive controls `controls`. The
    other settings of VSMask get `compared`. The plugins' defences meet all that the default meets.
    """

    def __init__(
        self,
        run: Run,
        whole: Bench,
        cloners: str,
        other_cloners: str,
        tuned_cloner: str,
        attack_clips: int,
        informed_clips: int,
        compared_speakers: int,
        fit_steps: int,
        full_grid: bool,
    ) -> None:
        self.run, self.whole, self.fit_steps, specs = run, whole, fit_steps, cloners.split(",")
        if full_grid:
            self.wide = self.bench = self.few = self.controls = whole
        elif whole.corpus.name == "demo":
            self.whole = self.wide = self.bench = self.few = self.controls = whole.subset(1, 1)
            specs, other_cloners = specs[-1:], ""
        else:
            self.wide, self.bench, self.few = (
                whole.subset(clips=n) for n in (informed_clips, attack_clips, 1)
            )
            self.controls = self.bench.subset(len(trained.folds(whole)[0]))
        self.compared = self.wide.subset(0 if full_grid else compared_speakers)
        self.attackers = run.plugins.cloners_after(",".join(specs), whole)
        self.tunable = run.plugins.cloner(tuned_cloner)
        named = map(run.plugins.cloner, filter(None, other_cloners.split(",")))
        # Rows are told apart by the cloner's name, so one name must mean one set of weights.
        others = (self.tunable if cloner.name == self.tunable.name else cloner for cloner in named)
        self.unattacked = [cloner for cloner in others if whole.has_texts or not cloner.needs_text]
        self.control_attackers = self.attackers if full_grid else self.attackers[: len(specs)][-1:]
        self.purifier_steps = ceil(fit_steps / 3) or trained.PURIFIER_STEPS
        self.tuning_steps = ceil(fit_steps / 3) or trained.TUNING_STEPS

        roster = Roster(fit_steps)
        self.live, self.paper = roster.vsmask("live"), roster.vsmask("paper", self.tunable)
        self.opposite = roster.opposite()
        self.cleaner = roster.vsmask("live", suffix="cleaner", **informed.CLEANER_SETTINGS)
        self.noise, self.periodic = Noise(), Periodic(preset("paper", steps=roster.steps), roster.surrogates)
        self.defences = [self.live, *run.plugins.defences_like(whole, self.live)]
        #: Those that need no training against the defence, by name.
        self.attacks = {name: load_attack(name) for name in ATTACKS}
        self.attacks |= {
            name: Remembered(self.attacks[name]) for name in (*TRANSFORMS, "purifier_pretrained")
        }
        self.attacks["refit"] = best_refit().shortened(ceil(fit_steps / 3))
        self.attacks["refit_pooled"] = PooledRefit(self.attacks["refit"])
        self.attacks |= run.plugins.made_attacks()

    def tuned_trials(self) -> pd.DataFrame:
        """Adversarial training against each defence and against its control, with the untuned rows."""
        rows, shared = [], trained.SharedFilter()
        for defence, part in (dict.fromkeys(self.defences, self.bench) | {shared: self.controls}).items():
            tuned = trained.AdversarialTraining(
                self.whole, self.tunable, defence, self.tuning_steps, part.speakers
            )
            met = [RAW, defence] if defence is self.live else [defence]
            for each in met:
                rows += [part.trials(self.tunable, each), tuned.trials(part, each)]
        return pd.concat(rows)

    def _part(self, defence: Defence, name: str) -> Bench:
        if name in informed.POOLED or (defence is RAW and name != "none"):
            return self.few
        return self.whole if name == "none" else self.wide if name in (*INFORMED, *EVERYDAY) else self.bench

    def _retrained(self) -> Iterator[Cell]:
        """The shipped purifier never met a plugin's defence, so each gets its own, as does a control."""
        for defence in self.defences[1:]:
            purifier = trained.Purifier(self.whole, defence, self.purifier_steps, self.bench.speakers)
            yield self.bench, self.attackers, defence, purifier
        if self.defences[1:]:
            purifier = trained.Purifier(
                self.whole, self.periodic, self.purifier_steps, self.controls.speakers
            )
            for attack in (NO_ATTACK, purifier):
                yield self.controls, self.control_attackers, self.periodic, attack

    @cached_property
    def cells(self) -> list[Cell]:
        """Which clips go through which cloners, under which defence and attack."""
        cells: list[Cell] = [
            (self._part(defence, name), self.attackers, defence, attack)
            for name, attack in self.attacks.items()
            for defence in (RAW, *self.defences)
        ]
        for name in ("none", "refit", "purifier_pretrained"):
            cells.append((self.compared, self.control_attackers, self.opposite, self.attacks[name]))
            cells.append((self.compared, self.attackers, self.cleaner, self.attacks[name]))
        for name in ("none", "denoiser"):
            cells.append((self.controls, self.control_attackers, self.noise, self.attacks[name]))
        # The paper's preset meets the cloner that it was fitted on: in the paper's own table, and informed.
        for name in (*PAPER_SCORES, "reequalise", "refit", "purifier_pretrained"):
            part = self.bench if name in PAPER_SCORES and name != "none" else self.wide
            part = part.only(self.compared.speakers)
            cells.append((part, [self.tunable], self.paper, self.attacks[name]))
        cells.append((self.compared, self.attackers, self.paper, NO_ATTACK))
        return [*cells, *self._retrained()]

    def trials(self) -> pd.DataFrame:
        rows = [
            part.trials(cloner, defence, attack)
            for part, through, defence, attack in self.cells
            for cloner in through
        ]
        rows += [self.whole.trials(c, d) for c in self.unattacked for d in (RAW, *self.defences)]
        met = {attack for _, _, defence, attack in self.cells if defence is self.paper}
        rows += [
            self.few.trials(self.tunable, RAW, attack) for attack in self.attacks.values() if attack in met
        ]
        rows += [best_of_trials(self.whole, c, d) for c in self.attackers for d in (RAW, *self.defences)]
        # The rows with no attack are asked for by several parts, and must count once.
        return pd.concat([*rows, self.tuned_trials()]).drop_duplicates(TRIAL_KEYS)

    def attack_quality(self) -> pd.DataFrame:
        rows = pd.concat(attacked_quality(part, defence, attack) for part, _, defence, attack in self.cells)
        return rows.drop_duplicates(["clip", "method", "attack"])

    def costs(self, whisper: str) -> dict[str, pd.DataFrame]:
        """What the defences cost the listener, and each victim's closing check, as tables by name."""
        parts = dict.fromkeys((RAW, *self.defences), self.whole)
        others = dict.fromkeys((self.cleaner, self.opposite, self.paper), self.compared)
        tables = {"quality": pd.concat(natural_quality(part, d) for d, part in (parts | others).items())}
        if whisper and self.whole.has_texts:
            transcriber = Transcriber(whisper)
            tables["words"] = pd.concat(transcriber.rows(part, None, d) for d, part in parts.items())
        if self.live.settings.rounds > 1:
            tables["checks"] = self.whole.for_each_speaker(_check_row, self.live)
        return tables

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


def _denoiser_verdict(quality: pd.DataFrame) -> tuple[str, str]:
    noisy = rows_with(quality, method="noise")
    if "snr_db" not in noisy or noisy["snr_db"].isna().all():
        return "not run", ""
    before, after = noisy.groupby("attack")["snr_db"].mean()[["none", "denoiser"]]
    figures = (
        f"The signal-to-noise ratio goes from {before:.1f} to {after:.1f} dB, and needs {DENOISED_DB:g} more."
    )
    return "passed" if after - before >= DENOISED_DB else "failed", figures


def control_verdicts(trials: pd.DataFrame, quality: pd.DataFrame, live: str = LIVE) -> Iterator[str]:
    """A few sentences of Markdown on the positive control of each attack that ran."""
    verdicts = {("denoiser", "noise"): _denoiser_verdict(quality)}
    for attack, method, share in CONTROLS:
        met = live if method == LIVE else method
        verdicts[attack, met] = _verdict(trials, attack, met, share)
    for (attack, method), (outcome, figures) in verdicts.items():
        if (trials["attack"] == attack).any():
            yield f"{attack_words(attack)}, on *{method_words(method)}*: **{outcome}**. {figures}".rstrip()


def attacks_figure(trials: pd.DataFrame, quality: pd.DataFrame) -> Figure:
    """A row for each attack: a panel of scores for each cloner, and one of the attacked speech's STOI."""
    rows = _with_stoi(trials, quality)
    # A cloner that met no attack would get a panel of one row.
    rows = rows[rows.groupby("cloner")["attack"].transform("nunique") > 1]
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
            colour, shape = method_colour(condition), "o" if condition == family(condition) else "D"
            panel.scatter(
                group[column], heights, s=4, color=colour, alpha=0.25, linewidths=0, rasterized=True
            )
            marks[method_words(condition)] = panel.scatter(means, means.index, 20, color=colour, marker=shape)
        panel.grid(axis="y", color="0.92")
        panel.set_axisbelow(True)
    first = rows.iloc[0]
    for panel, (cloner, group) in zip(axes, cloners.items(), strict=False):
        marks["threshold"] = panel.axvline(first["threshold"], color=GREY, linestyle="--")
        floor = group[~group["genuine"]]["score"].mean()
        marks["another speaker"] = panel.axvline(floor, color=GREY, linestyle=":")
        panel.set(xlabel="Score", xlim=(min(rows["score"].min(), 0) - 0.05, rows["score"].max() + 0.05))
        panel.set_title(model_words(cloner), fontsize=10)
    axes[0].set_yticks(list(places.values()), map(attack_words, places), fontsize=9)
    axes[0].set_ylim(len(places) - 0.5, -0.5)
    axes[-1].set_xlabel("STOI")
    axes[-1].set_title("Attacked speech", fontsize=10)
    figure.legend(marks.values(), marks, loc="outside lower center", ncols=3, frameon=False)
    corpus, verifier = map(model_words, first[["corpus", "verifier"]])
    figure.suptitle(f"Attacks on {corpus} speech, judged by {verifier} (large dot: mean)", fontsize=11)
    return figure


def beside_paper(table: pd.DataFrame) -> pd.DataFrame:
    """An `attack_table` by cloner, with the paper's scores."""
    scores = table["attack"].map(PAPER_SCORES).where(table["condition"] == PAPER)
    table = table.assign(**{"paper: mean score": scores.fillna("")})
    return table.sort_values("cloner", kind="stable", ignore_index=True)


def _attackers(quality: pd.DataFrame, results: Results[AttacksFacts]) -> str:
    facts, lengths_s = (
        results.facts,
        rows_with(quality, method=results.live).groupby("attack")["reference_s"].mean(),
    )
    first, second = (len(fold) for fold in facts.folds)
    return (
        f"A clip lasts {lengths_s['none']:.1f} s on average. The minute of reference joins it to the "
        f"victim's other protected clips ({lengths_s['pooled_minute']:.0f} s in all). Three attackers hold "
        f"more than protected speech: {CLEAN_S} s that were never protected, the victim's secret profile, or "
        "the verifier itself, with which to keep the best of several clones. The fine-tuned encoder is our "
        f"reading of the paper's adversarial training. It trains for {facts.tuning_steps} steps on other "
        f"victims' raw and protected speech, in two folds of {first} and {second} speakers."
    )


def section(results: Results[AttacksFacts]) -> Iterator[Block]:
    facts = results.facts
    trials, quality = results.trials, results.table("attack_quality")
    yield "## Attackers who fight back"
    yield (
        informed.finding(results) if informed.was_run(results) else "None of these attackers knew the method."
    )
    yield "attacks", attacks_figure(trials, quality)
    yield (
        "An attack works where it moves a defence's dot to the right of its place with no attack, and wins "
        "past the dashed line. Damage alone lowers a score, so read each row against its STOI, and against "
        "undefended speech under the same attack. The table gives each row's speakers and clips."
    )
    yield _attackers(quality, results)
    yield "attacks", beside_paper(attack_table(trials, quality))
    yield from threat_warnings(trials)
    yield (
        "The paper's column is for its own predictor, cloner and verifier, and we know neither its denoiser "
        "nor its number of bits, so it gives a direction only."
    )
    if informed.was_run(results):
        yield from informed.evidence(results)
    yield "### Do the attacks work at all?"
    yield (
        "An attack that fails may be broken, so each meets a defence that it should beat. These positive "
        f"controls cover at least {subset(rows_with(trials, method=Noise.name))}. Their white noise is "
        f"{facts.noise_snr_db:g} dB under the speech."
    )
    yield "\n".join(f"- {verdict}" for verdict in control_verdicts(trials, quality, results.live))
    yield from results.picture("attacks_denoiser", "A denoiser finds added noise, but a filter adds none.")
    yield from results.picture("attacks_purifier", "One clip before and after the purifier.")


def _withstands(results: Results[Any]) -> Finding:
    trials = results.victims
    rows = trials[trials["method"] == PAPER]
    rows = rows[rows["clip"].isin(rows_with(rows, attack="denoiser")["clip"])]
    scores = rows.groupby("attack")["score"].mean()[list(PAPER_SCORES)]
    rises = scores.drop("none") - scores["none"]
    worst = rows[rows["attack"] == rises.idxmax()]
    text = f"The most helpful ({attack_words(rises.idxmax())}) moves the score by {rises.max():+.3f}: "
    text += f"{figure_text(worst)}. Some of these attacks also ruin raw speech."
    if rises.max() <= SCORE_MARGIN and _denoiser_verdict(results.table("attack_quality"))[0] != "passed":
        return f"{text} The denoiser did not pass its control.", Verdict.INCONCLUSIVE
    return given_a_threat(trials[trials["cloner"].isin(rows["cloner"])], text, rises.max() <= SCORE_MARGIN)


CLAIM = Claim(
    "Denoising and WaveGuard do not undo it",
    f"None raises the mean score by over {SCORE_MARGIN}",
    _withstands,
)
EXPERIMENT = Experiment("attacks", AttacksFacts, section, [CLAIM], lambda trials, _: trials["attack"].notna())
