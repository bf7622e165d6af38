"""The bench: protect a speaker's test clips, clone them, and ask a verifier whose voice it hears."""

from collections.abc import Callable, Iterable
from copy import copy
from functools import cached_property, partial
from itertools import chain, zip_longest
from typing import Any
from weakref import WeakKeyDictionary

import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.cloners.base import Cloner
from vsmask_core.errors import VSMaskError
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.speakers.base import SpeakerEncoder
from vsmask_core.study import quality
from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.cache import code_digest, digest, fingerprint, remembered
from vsmask_core.study.corpus import Clip, Corpus
from vsmask_core.study.defences import Defence, Protection, Raw
from vsmask_core.study.jobs import run_jobs
from vsmask_core.study.statistics import Calibration, calibrate
from vsmask_core.study.transcription import WINDOW_S, Transcriber

RAW, NO_ATTACK = Raw(), Attack()


def as_pcm16(audio: Tensor) -> Tensor:
    """Round to what a 16-bit file would hold."""
    return (audio * 32_768).round().clamp(-32_768, 32_767) / 32_768


def kept_quality(raw: Tensor, treated: Tensor) -> dict[str, float]:
    """`quality_scores`, from the cache where it can be."""
    measure = digest(code_digest(quality.__name__), quality.HAS_PESQ)
    return remembered("quality", measure, (raw, treated), partial(quality.quality_scores, raw, treated))


class Bench:
    """One corpus and one verifier. All audio is 16 kHz mono, (samples,).

    `speakers` and `clips` limit the victims and the test clips of each; 0 means all. The threshold is always
    calibrated on all of them. With `scheduler`, a Dask address, the speakers' jobs run on that cluster.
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
        self.corpus, self.verifier, self.seed, self.scheduler = corpus, verifier, seed, scheduler
        self.sexes = {clip.speaker: clip.sex for clip in corpus.select("test")}
        if len(self.sexes) < 3:
            raise VSMaskError("The bench needs three speakers or more: a victim, a source and an impostor.")
        # The sexes take turns, so that any number of first speakers is as balanced as it can be.
        by_sex = [
            [s for s in corpus.speakers() if self.sexes[s] == sex] for sex in sorted(set(self.sexes.values()))
        ]
        self.speakers: list[str] = [speaker for speaker in chain(*zip_longest(*by_sex)) if speaker]
        self.clips: list[Clip] = [
            clip for speaker in self.speakers for clip in corpus.select("test", speaker)
        ]
        part = self.subset(speakers, clips)
        self.speakers, self.clips = part.speakers, part.clips
        self._protections: WeakKeyDictionary[Defence, dict[str, tuple[str, Protection]]] = WeakKeyDictionary()
        self._verifier_print = fingerprint(verifier)

    def __copy__(self) -> "Bench":
        twin = Bench.__new__(Bench)
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """What a worker is sent. It prepares its own protections, and is not to pass its job on."""
        return vars(self) | {"_protections": None, "scheduler": ""}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _protections=WeakKeyDictionary())

    def subset(self, speakers: int = 0, clips: int = 0) -> "Bench":
        """The first victims and the first clips of each, under the same threshold. 0 keeps all."""
        if speakers < 0 or clips < 0:
            raise VSMaskError("speakers and clips must be counts, or 0 for all.")
        return self.only(self.speakers[: speakers or None], clips)

    def only(self, speakers: list[str], clips: int = 0) -> "Bench":
        """These victims, with the first `clips` of each, or all at 0."""
        part = copy(self)
        part.speakers = speakers
        part.clips = [c for s in speakers for c in [c for c in self.clips if c.speaker == s][: clips or None]]
        return part

    def judged_by(self, verifier: SpeakerEncoder) -> "Bench":
        """The same victims and clips before another verifier, with its own threshold."""
        other = Bench(self.corpus, verifier, self.seed, scheduler=self.scheduler)
        other.speakers, other.clips, other._protections = self.speakers, self.clips, self._protections
        return other

    def for_each_speaker(self, job: Callable[..., pd.DataFrame], *shared: Any) -> pd.DataFrame:
        """The rows of `job(bench, *shared)`, called with a bench of one speaker at a time."""
        parts = [self.only([speaker]) for speaker in self.speakers]
        return pd.concat(run_jobs(job, parts, shared, self.scheduler), ignore_index=True)

    def seed_for(self, *names: str) -> int:
        """A seed of its own for each job, so that no result depends on what ran before it."""
        return int(digest(self.seed, names)[:7], 16)

    def recordings(self, speaker: str) -> list[Tensor]:
        """The clips that a defence may learn the speaker from."""
        return [clip.load() for clip in self.corpus.select("defender", speaker)]

    def embedding(self, audio: Tensor) -> Tensor:
        return remembered("embeddings", self._verifier_print, audio, lambda: self.verifier.embed([audio])[0])

    @cached_property
    def enrolments(self) -> dict[str, Tensor]:
        def centroid(speaker: str) -> Tensor:
            return F.normalize(
                torch.stack([self.embedding(c.load()) for c in self.corpus.select("enrol", speaker)]).mean(0),
                dim=0,
            )

        return {speaker: centroid(speaker) for speaker in self.sexes}

    def score(self, audio: Tensor, speaker: str) -> float:
        """The cosine between `audio` and the speaker's enrolment."""
        return float(self.embedding(audio) @ self.enrolments[speaker])

    @cached_property
    def _real_scores(self) -> list[tuple[Clip, str, float]]:
        embeddings = [(clip, self.embedding(clip.load())) for clip in self.corpus.select("test")]
        return [
            (clip, s, float(voice @ own)) for clip, voice in embeddings for s, own in self.enrolments.items()
        ]

    @cached_property
    def calibration(self) -> Calibration:
        genuine = [score for clip, speaker, score in self._real_scores if clip.speaker == speaker]
        return calibrate(
            genuine, [score for clip, speaker, score in self._real_scores if clip.speaker != speaker]
        )

    def source(self, clip: Clip) -> Clip:
        """Another victim's test clip for the clone of `clip` to say, of the same and other sex in turn."""
        number = self.corpus.select("test", clip.speaker).index(clip)
        others = [speaker for speaker in self.sexes if speaker != clip.speaker]
        others = [s for s in others if all(c.text for c in self.corpus.select("test", s))] or others
        wanted = [s for s in others if (self.sexes[s] == clip.sex) == (number % 2 == 0)] or others
        turn = list(self.sexes).index(clip.speaker)
        choices = self.corpus.select("test", wanted[(turn + number // 2) % len(wanted)])
        return choices[(turn + number) % len(choices)]

    def protection(self, speaker: str, defence: Defence) -> Protection:
        """The defence as prepared for one victim, who need not be among `self.speakers`."""
        prepared, state = self._protections.setdefault(defence, {}), repr(vars(defence))
        if prepared.get(speaker, [None])[0] != state:
            try:
                protection = defence.prepare(self.recordings(speaker), self.seed_for(speaker))
            except VSMaskError as error:
                raise VSMaskError(f"Speaker {speaker}: {error}") from error
            # Preparing may itself have changed the defence.
            prepared[speaker] = repr(vars(defence)), protection
        return prepared[speaker][1]

    @property
    def has_texts(self) -> bool:
        """Whether every source has a transcript, as text-to-speech and word error rates need."""
        return all(self.source(clip).text for clip in self.clips)

    def protected(self, clip: Clip, defence: Defence = RAW) -> Tensor:
        """The clip as the attacker finds it."""
        return as_pcm16(self.protection(clip.speaker, defence)(clip.load(), self.seed_for(clip.id)))

    def clone(self, clip: Clip, cloner: Cloner, defence: Defence = RAW, attack: Attack = NO_ATTACK) -> Tensor:
        return self._clone(clip, cloner, fingerprint(cloner), defence, attack)

    def clones(
        self, cloner: Cloner | None, defence: Defence = RAW, attack: Attack = NO_ATTACK
    ) -> Iterable[Tensor]:
        """The clone of each of `self.clips`. Without a cloner, the reference itself."""
        cloner_print = fingerprint(cloner) if cloner else None
        return (self._clone(clip, cloner, cloner_print, defence, attack) for clip in self.clips)

    def _clone(
        self, clip: Clip, cloner: Cloner | None, cloner_print: str | None, defence: Defence, attack: Attack
    ) -> Tensor:
        protected, attack = self.protected(clip, defence), attack.aimed_at(self, clip, defence)
        source, seed = self.source(clip), self.seed_for(clip.id, "clone")
        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            reference = attack(protected)
            if cloner is None:
                return reference
            torch.manual_seed(seed)
            inputs = (reference, source.load(), source.text)
            return remembered("clones", cloner_print, (inputs, seed), lambda: as_pcm16(cloner.clone(*inputs)))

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
        return pd.DataFrame([self._row(*trial) for trial in self._real_scores])

    def trials(
        self, cloner: Cloner | None, defence: Defence = RAW, attack: Attack = NO_ATTACK
    ) -> pd.DataFrame:
        """A row for each clone against its victim's enrolment.

        Clones of raw speech are also tried against a bystander, of the victim's sex where there is one. These
        rows, with `genuine` false, show how often the cloner passes given another speaker's reference.
        """
        _ = self.calibration  # once here, and not in every speaker's job
        cloner_print = fingerprint(cloner) if cloner else None
        return self.for_each_speaker(Bench._trials, cloner, cloner_print, defence, attack)

    def _trials(
        self, cloner: Cloner | None, cloner_print: str | None, defence: Defence, attack: Attack
    ) -> pd.DataFrame:
        rows = []
        labels = {
            "method": defence.name,
            "trained_on": defence.trained_on,
            "cloner": cloner.name if cloner else "none",
            "cloner_weights": (cloner_print or "")[:12],
            "attack": attack.name,
            "white_box": self.verifier.name in defence.surrogates + (cloner.surrogates if cloner else ()),
        }
        for clip in self.clips:
            source, claimed = self.source(clip) if cloner else clip, [clip.speaker]
            voice = self.embedding(self._clone(clip, cloner, cloner_print, defence, attack))
            if cloner and isinstance(defence, Raw) and attack.name == "none":
                others = [s for s in self.sexes if s not in (clip.speaker, source.speaker)]
                others = [s for s in others if self.sexes[s] == clip.sex] or others
                claimed.append(others[self.seed_for(clip.id, "bystander") % len(others)])
            for speaker in claimed:
                rows.append(
                    self._row(
                        clip,
                        speaker,
                        float(voice @ self.enrolments[speaker]),
                        source_sex=source.sex,
                        **labels,
                    )
                )
        return pd.DataFrame(rows)

    def word_errors(
        self, transcriber: Transcriber, cloner: Cloner | None, defence: Defence = RAW
    ) -> pd.DataFrame:
        """How many words of each clone, or of each protected clip, the transcriber gets wrong.

        Clips without a transcript, or too long for the transcriber, get no row.
        """
        rows = []
        for clip, audio in zip(self.clips, self.clones(cloner, defence), strict=True):
            if (text := (self.source(clip) if cloner else clip).text) and len(
                audio
            ) <= WINDOW_S * FIT_RATE_HZ:
                rows.append((clip, audio, text))
        counts = transcriber.word_errors([audio for _, audio, _ in rows], [text for _, _, text in rows])
        labels = {"method": defence.name, "cloner": cloner.name if cloner else "none"}
        return pd.DataFrame(
            [
                {"speaker": c.speaker, "clip": c.id} | labels | n
                for (c, _, _), n in zip(rows, counts, strict=True)
            ],
            columns=["speaker", "clip", *labels, "words", "word_errors"],
        )

    def quality(self, defence: Defence) -> pd.DataFrame:
        """PESQ and STOI of each protected clip against the raw one."""
        return self.for_each_speaker(Bench._quality, defence)

    def _quality(self, defence: Defence) -> pd.DataFrame:
        labels = {"corpus": self.corpus.name, "method": defence.name, "trained_on": defence.trained_on}
        return pd.DataFrame(
            {"speaker": c.speaker, "clip": c.id} | labels | kept_quality(c.load(), self.protected(c, defence))
            for c in self.clips
        )
