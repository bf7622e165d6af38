"""Ablations: trials labelled by what was changed, and the changes that are more than a setting."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from torch import Tensor

from vsmask_core.cloners.base import Cloner
from vsmask_core.method.profile import Profile
from vsmask_core.method.settings import FIT_RATE_HZ, Settings
from vsmask_core.speakers.base import SpeakerEncoder
from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.bench import NO_ATTACK, Bench
from vsmask_core.study.defences import Defence, Raw, VSMask
from vsmask_core.study.roster import Roster
from vsmask_core.training.fitting import join_speech

RISING_BOUNDS_DB = (8.0, 11.0, 16.0)


class Ablations:
    """Collects the rows of `trials`, and of `quality` once for each defence and clip."""

    def __init__(self, bench: Bench) -> None:
        self.bench, self.trials, self.quality = bench, pd.DataFrame(), pd.DataFrame()
        self.defences: list[Defence] = []

    def add(
        self,
        ablation: str,
        cloners: Sequence[Cloner],
        defence: Defence,
        attack: Attack = NO_ATTACK,
        on: Bench | None = None,
        **labels: Any,
    ) -> None:
        """`on` is a bench with other victims, or another verifier."""
        bench = on or self.bench
        rows = [
            bench.trials(cloner, defence, attack).assign(ablation=ablation, **labels) for cloner in cloners
        ]
        self.trials = pd.concat([self.trials, *rows], ignore_index=True)
        quality = pd.concat([self.quality, bench.quality(defence)])
        self.quality = quality.drop_duplicates(["method", "trained_on", "clip"], ignore_index=True)
        self.defences.append(defence)


def what_it_takes(bench: Bench, cloner: Cloner, roster: Roster, victims: int) -> Ablations:
    """The paper's preset against `cloner`, at rising bounds until no clone passes, on the hardest `victims`.

    Those are picked by their scores, so the rates overstate the whole corpus's. 0 takes every victim.
    """
    paper = roster.vsmask("paper", cloner)
    scores = bench.trials(cloner, paper).groupby("speaker")["score"].mean()
    study = Ablations(bench.only(list(scores.nlargest(victims or len(scores)).index)))
    study.add("what_it_takes", [cloner], Raw())
    study.add("what_it_takes", [cloner], paper, setting=paper.settings.strength_db)
    for strength_db in (db for db in RISING_BOUNDS_DB if db > paper.settings.strength_db):
        if not study.trials.tail(len(study.bench.clips))["accepted"].any():
            break
        stronger = roster.vsmask("paper", cloner, f"{strength_db:g}db", strength_db=strength_db)
        study.add("what_it_takes", [cloner], stronger, setting=strength_db)
    return study


class WithoutHeader(VSMask):
    """The same fit with its header emptied: until the first prediction, only the jitter is left."""

    def fit(self, recordings: Sequence[Tensor], seed: int) -> Profile:
        profile = super().fit(recordings, seed)
        profile.header.logits.data.zero_()
        return profile


class FromLessSpeech(VSMask):
    """Fitted on the first `speech_s` of the speaker's recordings."""

    def __init__(self, settings: Settings, encoders: Sequence[SpeakerEncoder], speech_s: float) -> None:
        super().__init__(settings, encoders, suffix=f"from_{speech_s:g}s")
        self.speech_s = speech_s

    def fit(self, recordings: Sequence[Tensor], seed: int) -> Profile:
        return super().fit([join_speech(recordings)[: round(self.speech_s * FIT_RATE_HZ)]], seed)


class Beginning(Attack):
    """An attacker who has only the start of the clip."""

    def __init__(self, length_s: float) -> None:
        self.name, self.length_s = f"first_{length_s:g}s", length_s

    def __call__(self, speech: Tensor) -> Tensor:
        return speech[: round(self.length_s * FIT_RATE_HZ)]
