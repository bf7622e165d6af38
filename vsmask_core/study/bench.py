"""The bench: protect a speaker's test clips, clone them, and ask a verifier whose voice it hears."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from typing import Any

import pandas as pd
from torch import Tensor

from vsmask_core.cloners.base import Cloner
from vsmask_core.media.audio import as_pcm16
from vsmask_core.parts import Part, is_builtin
from vsmask_core.speakers.base import SpeakerEncoder
from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.cache import fingerprint, remembered
from vsmask_core.study.corpus.clips import Clip, Corpus
from vsmask_core.study.corpus.selection import Selection
from vsmask_core.study.defences.base import Defence, Protection, Raw
from vsmask_core.study.defences.preparing import Protections
from vsmask_core.study.measures.judge import Judge
from vsmask_core.study.measures.quality import kept_quality
from vsmask_core.study.measures.statistics import Calibration
from vsmask_core.study.running.jobs import THREADS, run_jobs

RAW, NO_ATTACK = Raw(), Attack()


class Bench(Selection):
    """A selection of one corpus before one verifier. All audio is 16 kHz mono, (samples,).

    The threshold is calibrated on the whole corpus, whatever is selected. The speakers' jobs run one after
    another, unless `scheduler` is a Dask address or "threads".
    """

    def __init__(
        self,
        corpus: Corpus,
        verifier: SpeakerEncoder,
        seed: int = 0,
        speakers: int = 0,
        clips: int = 0,
        scheduler: str = "",
    ) -> None:
        super().__init__(corpus, seed, speakers, clips)
        self.judge, self.scheduler = Judge(corpus, verifier), scheduler
        self.protections = Protections(Selection(corpus, seed))

    @property
    def verifier(self) -> SpeakerEncoder:
        return self.judge.verifier

    @property
    def calibration(self) -> Calibration:
        return self.judge.calibration

    def judged_by(self, verifier: SpeakerEncoder) -> Bench:
        """The same victims and clips before another verifier, with its own threshold."""
        other = copy(self)
        other.judge = Judge(self.corpus, verifier)
        return other

    def for_each_speaker(self, job: Callable[..., pd.DataFrame], *shared: Any) -> pd.DataFrame:
        """The rows of `job(bench, *shared)`, called with a bench of one speaker at a time."""
        parts = [self.only([speaker]) for speaker in self.speakers]
        for part in parts:
            part.scheduler = ""  # a worker is not to pass its job on
        # A reader's classes take turns anyway, and are better off with all the cores to themselves.
        takes_turns = any(isinstance(each, Part) and not is_builtin(type(each)) for each in shared)
        scheduler = "" if self.scheduler == THREADS and takes_turns else self.scheduler
        return pd.concat(run_jobs(job, parts, shared, scheduler), ignore_index=True)

    def score(self, audio: Tensor, speaker: str) -> float:
        """The cosine between `audio` and the speaker's enrolment."""
        return self.judge.scores(audio)[speaker]

    def protection(self, speaker: str, defence: Defence) -> Protection:
        """The defence as prepared for one victim, who need not be among `self.speakers`."""
        return self.protections.prepared(speaker, defence)

    def protected(self, clip: Clip, defence: Defence = RAW) -> Tensor:
        """The clip as the attacker finds it."""
        return self.protections.protect(clip.speaker, defence, clip.load(), self.seed_for(clip.id))

    def clone(self, clip: Clip, cloner: Cloner, defence: Defence = RAW, attack: Attack = NO_ATTACK) -> Tensor:
        return next(self.with_clips([clip]).clones(cloner, defence, attack))

    def clones(
        self, cloner: Cloner | None, defence: Defence = RAW, attack: Attack = NO_ATTACK
    ) -> Iterator[Tensor]:
        """The clone of each of `self.clips`. Without a cloner, the reference itself."""
        cloner_print = fingerprint(cloner) if cloner else None
        for clip in self.clips:
            source, seed = self.source(clip), self.seed_for(clip.id, "clone")
            protected = self.protected(clip, defence)
            reference = attack.aimed_at(self, clip, defence).apply(protected, seed)
            inputs = (reference, source.load(), source.text, seed)
            if cloner:
                yield remembered("clones", cloner_print, inputs, partial(cloned, cloner, *inputs))
            else:
                yield reference

    def _row(self, clip: Clip, speaker: str, score: float, **labels: Any) -> dict[str, Any]:
        threshold = self.calibration.threshold
        return {
            "corpus": self.corpus.name,
            "speaker": speaker,
            "speaker_sex": self.sexes[speaker],
            "victims": "seen" if speaker in self.corpus.seen else "unseen",
            "source_sex": clip.sex,
            "clip": clip.id,
            "method": "raw",
            "trained_on": "none",
            "cloner": "none",
            "attack": "none",
            "verifier": self.verifier.name,
            "white_box": False,
            # Whether the clip is `speaker`'s own. Where it is not, the trial is part of the impostor floor.
            "genuine": clip.speaker == speaker,
            "score": score,
            "threshold": threshold,
            "accepted": score > threshold,
        } | labels

    def real_trials(self) -> pd.DataFrame:
        """Every test clip against every enrolment: the trials behind the threshold."""
        return pd.DataFrame([self._row(*trial) for trial in self.judge.real_scores])

    def trials(
        self, cloner: Cloner | None, defence: Defence = RAW, attack: Attack = NO_ATTACK
    ) -> pd.DataFrame:
        """A row for each clone against its victim's enrolment.

        Clones of raw speech are also tried against a bystander. These rows, with `genuine` false, show how
        often the cloner passes given another speaker's reference.
        """
        _ = self.calibration  # once here, and not in every speaker's job
        labels = {
            "method": defence.name,
            "trained_on": defence.trained_on,
            "cloner": cloner.name if cloner else "none",
            "cloner_weights": (fingerprint(cloner) or "")[:12] if cloner else "",
            "attack": attack.name,
            "white_box": self.verifier.name in defence.surrogates + (cloner.surrogates if cloner else ()),
        }
        return self.for_each_speaker(Bench._trials, cloner, defence, attack).assign(**labels)

    def _trials(self, cloner: Cloner | None, defence: Defence, attack: Attack) -> pd.DataFrame:
        rows, has_floor = [], cloner and isinstance(defence, Raw) and attack.name == NO_ATTACK.name
        for clip, audio in zip(self.clips, self.clones(cloner, defence, attack), strict=True):
            scores, source = self.judge.scores(audio), self.source(clip) if cloner else clip
            claimed = [clip.speaker, self.bystander(clip)] if has_floor else [clip.speaker]
            rows += [self._row(clip, speaker, scores[speaker], source_sex=source.sex) for speaker in claimed]
        return pd.DataFrame(rows)

    def quality(self, defence: Defence) -> pd.DataFrame:
        """PESQ and STOI of each protected clip against the raw one."""
        return self.for_each_speaker(Bench._quality, defence)

    def _quality(self, defence: Defence) -> pd.DataFrame:
        labels = {"corpus": self.corpus.name, "method": defence.name, "trained_on": defence.trained_on}
        return pd.DataFrame(
            {"speaker": c.speaker, "clip": c.id} | labels | kept_quality(c.load(), self.protected(c, defence))
            for c in self.clips
        )


def cloned(cloner: Cloner, reference: Tensor, source: Tensor, text: str, seed: int) -> Tensor:
    """One clone as the verifier gets it: seeded, checked, and rounded to 16 bits."""
    return as_pcm16(cloner.checked(cloner.seeded(seed, partial(cloner.clone, reference, source, text))))
