"""Which of a corpus's speakers and clips an experiment uses, and what each clone is to say."""

from collections.abc import Collection
from copy import copy
from itertools import chain, zip_longest
from typing import Self

from torch import Tensor

from vsmask_core.errors import VSMaskError
from vsmask_core.study.cache import digest
from vsmask_core.study.corpus.clips import Clip, Corpus


class Selection:
    """`speakers` and `clips` limit the victims and the test clips of each; 0 means all."""

    def __init__(self, corpus: Corpus, seed: int = 0, speakers: int = 0, clips: int = 0) -> None:
        self.corpus, self.seed = corpus, seed
        #: Of every speaker in the corpus, selected or not.
        self.sexes = {clip.speaker: clip.sex for clip in corpus.select("test")}
        if len(self.sexes) < 3:
            raise VSMaskError("The bench needs three speakers or more: a victim, a source and an impostor.")
        # The sexes take turns, so that any number of first speakers is as balanced as it can be.
        ordered = sorted(corpus.speakers(), key=lambda speaker: speaker not in corpus.hard)
        by_sex = [[s for s in ordered if self.sexes[s] == sex] for sex in sorted(set(self.sexes.values()))]
        self.speakers: list[str] = [speaker for speaker in chain(*zip_longest(*by_sex)) if speaker]
        self.clips: list[Clip] = corpus.select("test")
        part = self.subset(speakers, clips)
        self.speakers, self.clips = part.speakers, part.clips

    def subset(self, speakers: int = 0, clips: int = 0) -> Self:
        """The first victims and the first clips of each. 0 keeps all."""
        if speakers < 0 or clips < 0:
            raise VSMaskError("speakers and clips must be counts, or 0 for all.")
        return self.only(self.speakers[: speakers or None], clips)

    def only(self, speakers: list[str], clips: int = 0) -> Self:
        """These victims, with the first `clips` of each, or all at 0."""
        own = ([clip for clip in self.clips if clip.speaker == speaker] for speaker in speakers)
        return self.with_clips([clip for each in own for clip in each[: clips or None]])

    def with_clips(self, clips: Collection[Clip]) -> Self:
        part = copy(self)
        part.clips, part.speakers = list(clips), list(dict.fromkeys(clip.speaker for clip in clips))
        return part

    def seed_for(self, *names: str) -> int:
        """A seed of its own for each job, so that no result depends on what ran before it."""
        return int(digest(self.seed, names)[:7], 16)

    def recordings(self, speaker: str) -> list[Tensor]:
        """The clips that a defence may learn the speaker from."""
        return [clip.load() for clip in self.corpus.select("defender", speaker)]

    def source(self, clip: Clip) -> Clip:
        """Another victim's test clip for the clone of `clip` to say, of the same and other sex in turn."""
        number = self.corpus.select("test", clip.speaker).index(clip)
        others = [speaker for speaker in self.sexes if speaker != clip.speaker]
        others = [s for s in others if all(c.text for c in self.corpus.select("test", s))] or others
        wanted = [s for s in others if (self.sexes[s] == clip.sex) == (number % 2 == 0)] or others
        turn = list(self.sexes).index(clip.speaker)
        choices = self.corpus.select("test", wanted[(turn + number // 2) % len(wanted)])
        return choices[(turn + number) % len(choices)]

    def bystander(self, clip: Clip) -> str:
        """A speaker who has no part in the clone of `clip`, of the victim's sex where there is one."""
        others = [s for s in self.sexes if s not in (clip.speaker, self.source(clip).speaker)]
        others = [s for s in others if self.sexes[s] == clip.sex] or others
        return others[self.seed_for(clip.id, "bystander") % len(others)]

    @property
    def has_texts(self) -> bool:
        """Whether every source has a transcript, as text-to-speech and word error rates need."""
        return all(self.source(clip).text for clip in self.clips)
