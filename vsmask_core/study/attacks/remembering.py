"""Keeping a transform's output, which each cloner, the quality scores and every later run ask for again."""

from torch import Tensor

from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.bench import Bench
from vsmask_core.study.cache import fingerprint, remembered
from vsmask_core.study.corpus import Clip
from vsmask_core.study.defences import Defence


class Remembered(Attack):
    """An attack with its results cached, if it needs nothing but the clip."""

    def __init__(self, attack: Attack) -> None:
        self.name, self.label, self.attack = attack.name, attack.label, attack

    def aimed_at(self, bench: Bench, clip: Clip, defence: Defence) -> Attack:
        # One that is aimed may hold anything of the bench's, which no key would cover.
        return self if (aimed := self.attack.aimed_at(bench, clip, defence)) is self.attack else aimed

    def __call__(self, speech: Tensor) -> Tensor:
        return self.apply(speech, 0)

    def apply(self, speech: Tensor, seed: int) -> Tensor:
        # The copy keeps a slice from saving all that it was cut from.
        key = fingerprint(self.attack)
        return remembered("attacked", key, (speech, seed), lambda: self.attack.apply(speech, seed).clone())
