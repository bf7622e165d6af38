"""The interface of an attacker who treats the speech before cloning it."""

from typing import TYPE_CHECKING

from torch import Tensor

if TYPE_CHECKING:
    from vsmask_core.study.bench import Bench
    from vsmask_core.study.corpus import Clip
    from vsmask_core.study.defences import Defence


class Attack:
    """A subclass sets `name` and writes `__call__`. This one leaves the speech alone."""

    name = "none"

    def __call__(self, speech: Tensor) -> Tensor:
        """16 kHz (samples,) to the cloner's reference: as long and in step, before any added speech."""
        return speech

    def aimed_at(self, bench: "Bench", clip: "Clip", defence: "Defence") -> "Attack":
        """The attack on one clip under one defence, for an attacker who has more than that clip."""
        return self
