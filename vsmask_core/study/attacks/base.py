"""The interface of an attacker who treats the speech before cloning it."""

from functools import partial
from typing import TYPE_CHECKING

from torch import Tensor

from vsmask_core.parts import Part

if TYPE_CHECKING:
    from vsmask_core.study.bench import Bench
    from vsmask_core.study.corpus import Clip
    from vsmask_core.study.defences import Defence


class Attack(Part):
    """A subclass writes `__call__`. This one leaves the speech alone."""

    name, label = "none", "No attack"

    def __call__(self, speech: Tensor) -> Tensor:
        """16 kHz (samples,) to the cloner's reference: as long and in step, before any added speech."""
        return speech

    def apply(self, speech: Tensor, seed: int) -> Tensor:
        """What the bench calls. An attack may write this one instead, to draw from a generator of its own."""
        return self.checked(self.seeded(seed, partial(self, speech)))

    def aimed_at(self, bench: Bench, clip: Clip, defence: Defence) -> Attack:
        """The attack on one clip under one defence, for an attacker who has more than that clip."""
        return self
