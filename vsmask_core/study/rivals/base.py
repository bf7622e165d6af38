"""What the rivals share: one strength to turn, and for those that learn, VSMask's surrogates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

from torch import Tensor

from vsmask_core.study.cache import fingerprint, remembered
from vsmask_core.study.defences.base import Defence, Protection
from vsmask_core.training.fitting import SURROGATES, surrogates


@dataclass(eq=False)
class Rival(Defence):
    """Its fields default to what did best in `data_scripts.choose_rivals`."""

    #: The points of its curve, from weak to strong. The middle one is the default.
    strengths: ClassVar[tuple[float, float, float]]
    strength: float

    @classmethod
    def at(cls, strength: float, fit_steps: int = 0) -> Self:
        """Named after its strength. `fit_steps` shortens a fit, unless it is 0."""
        changes: dict[str, Any] = {"steps": fit_steps} if fit_steps and issubclass(cls, FittedRival) else {}
        return cls(strength, **changes).suffixed(f"at_{strength:g}")


@dataclass(eq=False)
class FittedRival(Rival):
    trained_on, surrogates = "ensemble", SURROGATES
    steps: int = 150

    def fit(self, recordings: Sequence[Tensor], seed: int) -> dict[str, Tensor]:
        """What `apply` needs to know of the speaker."""
        raise NotImplementedError

    def apply(self, audio: Tensor, **fitted: Tensor) -> Tensor:
        """16 kHz (..., samples) in and out."""
        raise NotImplementedError

    def prepare(self, recordings: Sequence[Tensor], seed: int) -> Protection:
        key = fingerprint(*surrogates().values(), code=type(self).__module__)
        inputs = self.numbers(), list(recordings), seed
        fitted = remembered("rivals", key, inputs, partial(self.fit, recordings, seed))
        return lambda clip, _: self.apply(clip, **fitted)
