"""The interface that every defence shares."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, Self

from torch import Tensor

from vsmask_core.method.settings import Settings
from vsmask_core.parts import Part
from vsmask_core.speakers.base import SpeakerEncoder

#: One clip (samples,) at 16 kHz and a seed, to the protected clip.
Protection = Callable[[Tensor, int], Tensor]


class Defence(Part):
    """A subclass writes `protect`, or `prepare` if it has to learn the speaker first."""

    #: The cloner whose encoder was the surrogate, `ensemble`, or `none`.
    trained_on = "none"
    #: The names of the encoders in its loss. A verifier among them makes a trial white-box.
    surrogates: tuple[str, ...] = ()
    #: The weakest and the strongest value of the constructor's first argument, if it has a strength to set.
    strength_range: tuple[float, float] | None = None

    def protect(self, clip: Tensor, seed: int) -> Tensor:
        raise NotImplementedError

    def prepare(self, recordings: Sequence[Tensor], seed: int) -> Protection:
        """Learn one speaker from their `defender` clips."""
        return self.protect

    def run_protection(self, protection: Protection, clip: Tensor, seed: int) -> Tensor:
        """How the study calls what `prepare` returned: seeded, on a copy, and with the result checked."""
        return self.checked(self.seeded(seed, partial(protection, clip.clone(), seed)))

    def numbers(self) -> dict[str, Any]:
        """Its settings for the record. Text is left out, since it may be a path."""
        return {key: value for key, value in self.declared().items() if isinstance(value, int | float)}

    def suffixed(self, suffix: str) -> Self:
        """Rename it. A plain name stands for the default settings, so any others take a suffix."""
        if suffix:
            self.name, self.label = f"{self.name}_{suffix}", f"{self.label}, {suffix.replace('_', ' ')}"
        return self


class Raw(Defence):
    """No defence: what every other figure is read against."""

    name, label = "raw", "No defence"

    def protect(self, clip: Tensor, seed: int) -> Tensor:
        return clip


class Fitted(Defence):
    """Learns each speaker against `encoders`. `settings` gives the bounds, the loss and the steps."""

    def __init__(
        self,
        settings: Settings,
        encoders: Sequence[SpeakerEncoder],
        suffix: str = "",
        trained_on: str = "ensemble",
    ) -> None:
        self.settings, self.encoders, self.trained_on = settings, encoders, trained_on
        self.surrogates = tuple(encoder.name for encoder in encoders)
        self.name, self.label = self.plain_names()
        self.suffixed(suffix)

    def plain_names(self) -> tuple[str, str]:
        return type(self).name, type(self).label

    def numbers(self) -> dict[str, Any]:
        return asdict(self.settings) | super().numbers()

    def declared(self) -> dict[str, Any]:
        # The encoders stand as their names: the key of each fit holds their weights.
        return {key: value for key, value in super().declared().items() if key != "encoders"}
