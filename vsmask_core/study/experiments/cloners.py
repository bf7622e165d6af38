"""The cloners on raw speech, and under the two presets."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from vsmask_core.cloners.base import Cloner
from vsmask_core.study.bench import RAW, Bench
from vsmask_core.study.defences import Defence
from vsmask_core.study.defences.roster import Roster
from vsmask_core.study.defences.vsmask import PAPER
from vsmask_core.study.display.plots import score_strips
from vsmask_core.study.display.tables import (
    acceptance_table,
    labelled,
    rows_with,
    share_text,
    threat_warnings,
    word_error_table,
    word_warnings,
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
    paired,
    scored,
    subset,
)
from vsmask_core.study.experiments.perceptibility import PAPER_STOI
from vsmask_core.study.measures.transcription import Transcriber
from vsmask_core.study.running.results import Facts
from vsmask_core.study.running.run import Run, public_name

#: The paper's "Evaluation on Different Models".
PAPER_CLONERS = ("adain_vc", "autovc", "sv2tts")


@dataclass(frozen=True, kw_only=True)
class ClonersFacts(Facts):
    has_texts: bool
    whisper: str
    whisper_sha256: str = ""
    #: The bound of the paper's preset, by the cloner that it was fitted against.
    strengths_db: dict[str, float]


class Plan:
    """Each cloner meets raw speech, the paper's preset fitted against it, the default and the plugins."""

    def __init__(self, run: Run, bench: Bench, cloners: str, whisper: str, fit_steps: int) -> None:
        self.run, self.bench, self.fit_steps, roster = run, bench, fit_steps, Roster(fit_steps)
        self.attackers, live = run.plugins.cloners_after(cloners, bench), roster.vsmask("live")
        self.transcriber = Transcriber(whisper) if whisper and bench.has_texts else None
        self.aimed = {
            attacker: roster.vsmask("paper", attacker) for attacker in self.attackers if attacker.encoder
        }
        self.shared = [live, *run.plugins.defences_like(bench, live)]

    def defences(self, attacker: Cloner) -> list[Defence]:
        return [RAW, *([self.aimed[attacker]] if attacker in self.aimed else []), *self.shared]

    def quality(self) -> pd.DataFrame:
        return pd.concat(self.bench.quality(defence) for defence in (RAW, *self.shared, *self.aimed.values()))

    def save(self, **tables: pd.DataFrame) -> None:
        facts = ClonersFacts(
            fit_steps=self.fit_steps,
            has_texts=self.bench.has_texts,
            whisper=public_name(self.transcriber.name) if self.transcriber else "",
            whisper_sha256=self.transcriber.print if self.transcriber else "",
            strengths_db={paper.trained_on: paper.settings.strength_db for paper in self.aimed.values()},
        )
        self.run.save(facts, **tables)


def cloners_figure(trials: pd.DataFrame) -> Figure:
    corpus, verifier = map(model_words, trials.iloc[0][["corpus", "verifier"]])
    return score_strips(trials, f"Clones of {corpus} speech, judged by {verifier}")


def cloners_table(trials: pd.DataFrame, quality: pd.DataFrame) -> pd.DataFrame:
    """Acceptance with the STOI of each reference, beside the paper's claim."""
    keys = ["clip", "method", "trained_on"]
    rows = labelled(trials).merge(quality[[*keys, "stoi"]], "left", keys, validate="many_to_one")
    stoi = rows.groupby(["cloner", "condition"])["stoi"].mean().map("{:.3f}".format).rename("STOI")
    table = acceptance_table(trials, ["cloner", "condition"]).join(stoi, on=["cloner", "condition"])
    claimed = table["cloner"].isin(PAPER_CLONERS) & (table["condition"] == PAPER)
    return table.assign(**{"paper: accepted": claimed.map({True: "0%", False: ""})})


def section(results: Results[ClonersFacts]) -> Iterator[Block]:
    facts = results.facts
    trials = results.trials
    rates = rows_with(results.victims, method="raw").groupby("cloner")["accepted"].mean()
    bounds = ", ".join(f"{db:g} dB for {model_words(name)}" for name, db in facts.strengths_db.items())
    yield "## Cloners"
    yield (
        f"Given raw speech, the cloners pass {rates.min():.0%} to {rates.max():.0%} of their trials."
        + "".join(
            f" With *{method_words(method)}*, the one that does best is "
            f"{model_words(worst['cloner'].iloc[0])}, with {share_text(worst)}."
            for method in (PAPER, results.live)
            if len(rows := rows_with(results.victims, method=method))
            and len(worst := worst_group(rows, ["cloner"]))
        )
    )
    yield "cloners", cloners_figure(trials)
    yield (
        f"This covers {subset(trials)}. The paper's VSMask has the encoder of the very cloner that it meets "
        f"in its loss, so it meets only cloners that have one. Its bound is {bounds}. All compact cloners "
        "but the pasted frames were trained to satisfy two of the surrogates, which may flatter a defence "
        "that is fitted against those."
    )
    yield "cloners", cloners_table(trials, results.table("quality"))
    yield from threat_warnings(trials)
    yield from paired("cloners", trials, results.live, ["cloner"])
    yield "Split by whether the compact cloners trained on other recordings of the victim:"
    own = trials[trials["genuine"]].sort_values(["cloner", "victims"], kind="stable")
    yield "cloners_by_victims", acceptance_table(own, ["cloner", "victims", "condition"])
    if not facts.has_texts:
        yield "The corpus has no transcripts, so text-to-speech and the word error rates are left out."
    if "words" in results.tables:
        yield f"Words that `{facts.whisper}` gets wrong in clones of raw speech:"
        yield "cloners_words", word_error_table(results.table("words"), ["cloner"])
        yield from word_warnings(results.table("words"))
    yield from results.picture("cloners_spectrograms", "One sentence through every cloner.")


def _stops(cloner: str, results: Results[Any]) -> Finding:
    rows = results.victims.query("cloner == @cloner")
    raw, ours = (rows[rows["method"] == method] for method in ("raw", PAPER))
    if ours.empty:
        return "This cloner was left out.", Verdict.NOT_TESTED
    stoi = results.table("quality").query("trained_on == @cloner")["stoi"].mean()
    held = not ours["accepted"].any() and round(stoi, 2) >= round(PAPER_STOI, 2)
    return given_a_threat(rows, f"{scored(ours)}, at STOI {stoi:.3f}. Raw speech: {scored(raw)}.", held)


CLAIMS = [
    Claim(
        f"No {model_words(name)} clone passes", "None accepted, at STOI 0.84 or more", partial(_stops, name)
    )
    for name in PAPER_CLONERS
]
EXPERIMENT = Experiment("cloners", ClonersFacts, section, CLAIMS)
