"""The paper's table of speaker verification, with our further baselines."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from vsmask_core.cloners.base import Cloner
from vsmask_core.method.settings import STRENGTH_RANGE_DB, preset
from vsmask_core.speakers.ecapa import PUBLISHED_THRESHOLD
from vsmask_core.study.bench import RAW, Bench, cloned
from vsmask_core.study.defences import Defence, Noise, RandomFilter, VSMask
from vsmask_core.study.defences.baselines import (
    FittedGains,
    OfflinePgd,
    OnlinePgd,
    Periodic,
    StaticFilter,
)
from vsmask_core.study.defences.matching import matched
from vsmask_core.study.defences.roster import Roster
from vsmask_core.study.defences.vsmask import PAPER
from vsmask_core.study.display.plots import COLOURS, GREY, new_figure, score_strips
from vsmask_core.study.display.tables import (
    acceptance_table,
    defence_table,
    labelled,
    rows_with,
    score_difference,
    threat_warnings,
)
from vsmask_core.study.display.words import method_words, model_words
from vsmask_core.study.experiments.base import (
    SCORE_MARGIN,
    Block,
    Claim,
    Experiment,
    Finding,
    Results,
    Verdict,
    given_a_threat,
    paired,
    scored,
    subset,
)
from vsmask_core.study.measures.dnsmos import rated_quality
from vsmask_core.study.measures.statistics import paired_difference
from vsmask_core.study.running.results import Facts
from vsmask_core.study.running.run import Run

#: The source's sex, then the victim's.
DIRECTIONS = ("M to M", "F to F", "M to F", "F to M")
#: The paper's "Evaluation on ASV", as score and percentage accepted. It gives no row for online PGD.
PAPER_ROWS = {
    "raw": ((0.595, 91.9), (0.612, 93.2), (0.561, 88.3), (0.546, 86.0)),
    "noise": ((0.516, 86.6), (0.538, 89.0), (0.505, 84.0), (0.473, 81.5)),
    "periodic": ((0.192, 11.0), (0.203, 12.5), (0.177, 9.8), (0.156, 8.6)),
    "offline_pgd": ((0.064, 0.0), (0.085, 0.0), (0.049, 0.0), (0.055, 0.0)),
    PAPER: ((0.077, 0.0), (0.104, 0.0), (0.056, 0.0), (0.073, 0.0)),
}
MATCHED_STOI = 0.01


@dataclass(frozen=True, kw_only=True)
class VerificationFacts(Facts):
    cloner: str
    unseen_cloner: str
    surrogates: Sequence[str]
    pgd_steps: int
    #: By method.
    settings: dict[str, dict[str, Any]]


class Plan:
    """The paper's table against `cloner`, and then the default against cloners that no defence has met.

    The slow PGD and DNSMOS get `few_clips` of each victim, and the other baselines twice as many; 0 is all.
    """

    def __init__(self, run: Run, bench: Bench, cloner: str, few_clips: int, fit_steps: int) -> None:
        self.run, self.bench, self.few_clips, self.fit_steps = run, bench, few_clips, fit_steps
        self.attacker, self.roster = run.plugins.cloner(cloner), Roster(fit_steps)
        self.paper, self.live = self.roster.vsmask("paper", self.attacker), self.roster.vsmask("live")
        self.some = bench.subset(clips=2 * few_clips)

    def _unaimed(self, like: Defence, suffix: str = "") -> list[Defence]:
        """Noise, the random filter and the plugins' defences, at the STOI of `like`."""
        ours = [
            matched(self.bench, Noise, *Noise.strength_range, like),
            matched(self.bench, RandomFilter, *STRENGTH_RANGE_DB, like),
        ]
        return [
            *(d.suffixed(suffix) for d in ours),
            *self.run.plugins.defences_like(self.bench, like, suffix),
        ]

    def _fitted(self, kind: type[FittedGains], clips: int) -> Defence:
        make = partial(self.roster.baseline, kind, self.attacker)
        return matched(self.bench, make, 4, STRENGTH_RANGE_DB[1], self.paper, clips)

    @cached_property
    def defences(self) -> dict[Defence, Bench]:
        """Those of the paper's table, at the STOI of its preset, and the clips that each gets."""
        quick = [*self._unaimed(self.paper), self._fitted(StaticFilter, 3), self._fitted(Periodic, 3)]
        # Each try of PGD is a descent on every clip, so it is matched on fewer.
        slow = dict.fromkeys(
            [self._fitted(OnlinePgd, 2), self._fitted(OfflinePgd, 2)], self.bench.subset(clips=self.few_clips)
        )
        return {
            RAW: self.bench,
            **dict.fromkeys(quick, self.some),
            **slow,
            self.paper: self.bench,
            self.live: self.bench,
        }

    @property
    def offline(self) -> OfflinePgd:
        return next(defence for defence in self.defences if type(defence) is OfflinePgd)

    def rivals(self, white_box: bool) -> dict[Defence, Bench]:
        """What the default is compared with, at its STOI. `white_box` adds a fit against the verifier."""
        rivals, verifier = self._unaimed(self.live, "like_live"), self.bench.verifier
        if white_box:
            # Aiming at the verifier itself takes fewer steps, and leaves room to care more about the sound.
            settings = preset(
                "live", steps=min(100, self.live.settings.steps), quality_weight=0.1, speed_spread=0.0
            )
            rivals.append(VSMask(settings, [verifier], suffix="white_box", trained_on=verifier.name))
        return dict.fromkeys(rivals, self.some)

    def quality(self, defences: dict[Defence, Bench]) -> pd.DataFrame:
        return pd.concat(rated_quality(part, defence, self.few_clips) for defence, part in defences.items())

    def convergence(self, speakers: int) -> pd.DataFrame:
        """A whole run of offline PGD for each of several lengths, on one clip of each of `speakers`."""
        step_counts = sorted(
            {3, self.offline.settings.steps, *([] if self.fit_steps else [10, 30, 300, 1500])}
        )
        return self.bench.subset(speakers).for_each_speaker(
            _convergence, self.offline, self.attacker, step_counts
        )

    def save(self, unseen_cloner: Cloner, rivals: Iterable[Defence], **tables: pd.DataFrame) -> None:
        facts = VerificationFacts(
            fit_steps=self.fit_steps,
            cloner=self.attacker.name,
            unseen_cloner=unseen_cloner.name,
            surrogates=[encoder.name for encoder in self.roster.surrogates],
            pgd_steps=self.offline.settings.steps,
            settings={defence.name: defence.numbers() for defence in (*self.defences, *rivals)},
        )
        # A plugin without a strength is in both parts, under one name.
        tables["quality"] = tables["quality"].drop_duplicates(["method", "clip"])
        self.run.save(facts, **tables)


def _convergence(bench: Bench, pgd: OfflinePgd, cloner: Cloner, step_counts: Sequence[int]) -> pd.DataFrame:
    # A defender clip, since a setting must not be chosen on test clips.
    speaker, source, rows = bench.speakers[0], bench.source(bench.clips[0]), []
    clip = min(bench.corpus.select("defender", speaker), key=lambda clip: abs(len(clip.load()) - 64_000))
    for steps in step_counts:
        run = OfflinePgd(replace(pgd.settings, steps=steps), pgd.encoders, trained_on=pgd.trained_on)
        protected = bench.protected(clip, run)
        clone = cloned(cloner, protected, source.load(), source.text, bench.seed_for(clip.id, "clone"))
        before, after = pgd.encoders[0].embed([clip.load(), protected])
        scores = {"encoder_cosine": float(before @ after), "clone_score": bench.score(clone, speaker)}
        rows.append({"speaker": speaker, "clip": clip.id, "steps": steps} | scores)
    return pd.DataFrame(rows)


def verification_figure(trials: pd.DataFrame) -> Figure:
    cloners = " and ".join(map(model_words, trials["cloner"].unique()))
    corpus, verifier = map(model_words, trials.iloc[0][["corpus", "verifier"]])
    return score_strips(trials, f"{cloners} clones of {corpus} speech, judged by {verifier}")


def direction_table(trials: pd.DataFrame) -> pd.DataFrame:
    """Mean score and count accepted by the sexes of source and victim, each beside the paper's."""
    rows = labelled(trials).sort_values("genuine", ascending=False, kind="stable")
    rows["direction"] = rows["source_sex"] + " to " + rows["speaker_sex"]
    table: dict[str, dict[str, str]] = {}
    for condition, group in rows.groupby("condition", sort=False):
        cells = table[str(condition)] = {}
        for place, direction in enumerate(DIRECTIONS):
            own = group[group["direction"] == direction]
            cells[direction] = (
                f"{own['score'].mean():.3f}, {own['accepted'].sum()}/{len(own)}" if len(own) else ""
            )
            paper = PAPER_ROWS.get(str(condition))
            cells[f"paper: {direction}"] = "{:.3f}, {:.1f}%".format(*paper[place]) if paper else ""
    return pd.DataFrame(table).T.rename_axis("condition").reset_index()


def stoi_gaps(quality: pd.DataFrame, reference: str) -> pd.Series:
    """Each method's mean STOI less that of `reference` on the same clips."""
    stoi = quality.pivot(index="clip", columns="method", values="stoi")
    return stoi.sub(stoi[reference], axis=0).mean().drop([reference, "raw"], errors="ignore")


def matching_note(quality: pd.DataFrame, reference: str) -> str:
    gaps = stoi_gaps(quality, reference)
    near, far = gaps[gaps.abs() <= MATCHED_STOI], gaps[gaps.abs() > MATCHED_STOI]
    matches = "; ".join(map(method_words, near.index)) or "none"
    note = f"Within {MATCHED_STOI} of its STOI on the same clips: {matches}."
    missed = "; ".join(f"{method_words(str(name))} ({gap:+.3f})" for name, gap in far.items())
    return note + f" Not matched: {missed}." * bool(missed)


def convergence_figure(rows: pd.DataFrame, used_steps: int) -> Figure:
    figure, axes = new_figure(1, 2, height_in=2.8, sharex=True)
    labels = {"encoder_cosine": "Encoder's cosine with raw", "clone_score": "Verifier's score of the clone"}
    for panel, (column, label) in zip(axes, labels.items(), strict=True):
        curves = rows.pivot(index="steps", columns="speaker", values=column)
        panel.plot(curves, color=COLOURS[0], alpha=0.3)
        panel.plot(curves.mean(axis=1), "o-", color=COLOURS[0])
        panel.axvline(used_steps, color=GREY, linestyle="--")
        panel.set(xscale="log", xlabel="Steps (dashed: those used)", ylabel=label)
    figure.suptitle("Convergence of offline PGD, for each speaker and on average", fontsize=11)
    return figure


def section(results: Results[VerificationFacts]) -> Iterator[Block]:
    facts = results.facts
    everything, quality = results.trials, results.table("quality")
    trials = everything[everything["cloner"] == facts.cloner]
    shown = quality[quality["method"].isin(trials["method"])]
    own, cloner = trials[trials["genuine"]], model_words(facts.cloner)
    baselines = own[~own["method"].isin(["raw", PAPER, results.live])]
    best = baselines.groupby("method")["score"].mean().idxmin()
    yield "## The paper's main table"
    yield (
        f"Of {cloner}'s clones of raw speech, {scored(rows_with(own, method='raw'))}. With VSMask as in the "
        f"paper, fitted against that cloner's own encoder, {scored(rows_with(own, method=PAPER))}. The "
        f"strongest baseline is {method_words(best)}: {scored(rows_with(own, method=best))}."
    )
    yield "verification", verification_figure(trials)
    yield (
        "Each dot is a clone. Read every row between the two controls, at the top and the bottom. Projected "
        "gradient descent (PGD) fits gains to the clip itself: offline with all of it in hand, and online to "
        f"the 1.65 s before. Like the other fitted baselines, it has {cloner}'s encoder in its loss, and "
        f"{method_words(results.live)} does not. Each baseline's strength was set, on clips kept for "
        f"fitting, to cost the intelligibility that the paper's VSMask does. {matching_note(shown, PAPER)} "
        f"The PGD rows cover {subset(rows_with(trials, method=OfflinePgd.name))}, and the other baselines "
        f"{subset(rows_with(trials, method=Noise.name))}."
    )
    yield "verification", defence_table(trials, shown, ["condition"])
    yield from threat_warnings(trials)
    yield from paired("verification", trials, PAPER)
    if results.setup.verifier == "ecapa":
        yield f"The same at the paper's threshold of {PUBLISHED_THRESHOLD}:"
        at_published = trials.assign(accepted=trials["score"] > PUBLISHED_THRESHOLD)
        yield "verification_at_published_threshold", acceptance_table(at_published, ["condition"])
    yield (
        "Mean score and clones accepted, from the source's sex to the victim's. The paper used the full-size "
        "AdaIN-VC on VCTK, judged by ECAPA at 0.25, with every method at one bound, so its columns give a "
        "direction only."
    )
    if trials["speaker_sex"].isin(["F", "M"]).any():
        yield "verification_by_sex", direction_table(trials)
    else:
        yield "The corpus gives no speaker's sex, so that table is left out."
    yield f"The paper runs PGD for 1,500 steps. We run {facts.pgd_steps}. Each thin line is one clip:"
    yield "pgd_convergence", convergence_figure(results.table("convergence"), facts.pgd_steps)

    unseen = everything[everything["cloner"] != facts.cloner]
    shown = quality[quality["method"].isin(unseen.loc[unseen["cloner"] != "none", "method"])]
    yield f"### Against {model_words(facts.unseen_cloner)}, which no defence has met"
    yield (
        f"Here the baselines are set to the intelligibility of {method_words(results.live)}. "
        f"{matching_note(shown, results.live)} In the table, the cloner *none* is the speech itself, played "
        "to the verifier."
    )
    yield "verification_unseen", verification_figure(unseen[unseen["cloner"] != "none"])
    yield "verification_unseen", defence_table(unseen, quality, ["cloner", "condition"])
    yield from threat_warnings(unseen)
    yield from paired("verification_unseen", unseen, results.live, ["cloner"])


def _against(method: str, holds: Callable[[float], bool], results: Results[VerificationFacts]) -> Finding:
    """`holds` is given the baseline's mean score less VSMask's, on the clips that both have."""
    rows = rows_with(results.victims, cloner=results.facts.cloner)
    theirs = rows_with(rows, method=method)
    ours = rows_with(rows[rows["clip"].isin(theirs["clip"])], method=PAPER)
    if not (difference := paired_difference(theirs, ours)):
        return "This baseline was left out.", Verdict.NOT_TESTED
    quality, (lead, low, high) = results.table("quality"), difference.score
    text = f"{method_words(method)}: {scored(theirs)}. VSMask: {scored(ours)}."
    text += f" Difference: {score_difference(difference)}."
    readings = [lead]
    if abs(gap := stoi_gaps(quality, PAPER)[method]) > MATCHED_STOI:
        # Damage buys protection. VSMask's own rate of exchange says how much of the lead that could be.
        gained = rows_with(rows, method="raw")["score"].mean() - ours["score"].mean()
        readings.append(lead - gap * gained / (1 - rows_with(quality, method=PAPER)["stoi"].mean()))
        text += f" Its STOI is {gap:+.3f} from VSMask's; allowing for that gives {readings[1]:+.3f}."
    if holds(min(readings)) != holds(max(readings)):
        return text, Verdict.INCONCLUSIVE
    if holds(lead) and not holds(0) and low <= 0 <= high:
        return f"{text} The interval holds zero.", Verdict.INCONCLUSIVE
    return given_a_threat(rows, text, holds(lead))


def _beats(method: str, words: str) -> Claim:
    test = partial(_against, method, lambda lead: lead > SCORE_MARGIN)
    return Claim(f"VSMask beats {words}", f"Its mean score is lower by over {SCORE_MARGIN}", test)


CLAIMS = (
    _beats(Noise.name, "random noise"),
    _beats(Periodic.name, "a periodic perturbation"),
    _beats(OnlinePgd.name, "online PGD"),
    Claim(
        "VSMask is about as good as offline PGD",
        f"Its mean score is at most {SCORE_MARGIN} higher",
        partial(_against, OfflinePgd.name, lambda lead: lead >= -SCORE_MARGIN),
    ),
)
EXPERIMENT = Experiment("verification", VerificationFacts, section, CLAIMS)
