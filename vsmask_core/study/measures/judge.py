"""A speaker encoder as the verifier of a corpus: each speaker's enrolment, and the threshold."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.speakers.base import SpeakerEncoder
from vsmask_core.study.cache import fingerprint, remembered
from vsmask_core.study.corpus.clips import Clip, Corpus
from vsmask_core.study.measures.statistics import Calibration, calibrate


class Judge:
    def __init__(self, corpus: Corpus, verifier: SpeakerEncoder) -> None:
        self.corpus, self.verifier, self._print = corpus, verifier, fingerprint(verifier)

    def embedding(self, audio: Tensor) -> Tensor:
        """16 kHz (samples,) to a unit vector."""
        return remembered("embeddings", self._print, audio, lambda: self.verifier.embed([audio])[0])

    @cached_property
    def enrolments(self) -> dict[str, Tensor]:
        def centroid(speaker: str) -> Tensor:
            voices = [self.embedding(clip.load()) for clip in self.corpus.select("enrol", speaker)]
            return F.normalize(torch.stack(voices).mean(0), dim=0)

        speakers = dict.fromkeys(clip.speaker for clip in self.corpus.select("test"))
        return {speaker: centroid(speaker) for speaker in speakers}

    def scores(self, audio: Tensor) -> dict[str, float]:
        """The cosine between `audio` and each speaker's enrolment."""
        voice = self.embedding(audio)
        return {speaker: float(voice @ own) for speaker, own in self.enrolments.items()}

    @cached_property
    def real_scores(self) -> list[tuple[Clip, str, float]]:
        """Every test clip against every enrolment."""
        return [(c, *score) for c in self.corpus.select("test") for score in self.scores(c.load()).items()]

    @cached_property
    def calibration(self) -> Calibration:
        genuine, impostor = (
            [score for clip, speaker, score in self.real_scores if (clip.speaker == speaker) == own]
            for own in (True, False)
        )
        return calibrate(genuine, impostor)
