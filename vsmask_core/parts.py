"""What defences, attacks and cloners have in common."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vsmask_core.errors import VSMaskError
from vsmask_core.seeding import generator, initialised


def is_builtin(kind: type) -> bool:
    return kind.__module__.startswith(f"{__package__}.")


class Part:
    #: What the result rows call it. A reader's class `MyEcho` is `my_echo` unless it sets a name.
    name: str
    #: What a menu calls it.
    label: str

    def __init_subclass__(cls) -> None:
        if not is_builtin(cls):
            cls.name = vars(cls).get("name") or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()
            cls.label = vars(cls).get("label") or cls.name.replace("_", " ").strip().capitalize()

    def declared(self) -> dict[str, Any]:
        """The settings and weights that shape its results, which the caches are keyed on."""
        # The pickled state, in which a large pretrained model may stand as its hash.
        state: Any = self.__getstate__()
        return {key: value for key, value in (state or {}).items() if key != "label"}

    def seeded[Result](self, seed: int, work: Callable[[], Result]) -> Result:
        """`work()`. A reader's class may draw from PyTorch's global generator, so it runs with that seeded.

        Such calls take turns. Our own classes are passed their seeds, and may run side by side.
        """
        return work() if is_builtin(type(self)) else initialised(work, generator(seed))

    def checked(self, audio: Any) -> Tensor:
        """What it returned, as float32 (samples,). Broken audio scores low, and must not look defended."""
        if isinstance(audio, Tensor | np.ndarray) and audio.ndim == 1 and len(audio):
            samples = torch.as_tensor(audio).detach().cpu()
            if samples.is_floating_point() and samples.isfinite().all():
                return samples.float()
        found = (
            f"{audio.dtype} of shape {tuple(audio.shape)}"
            if hasattr(audio, "shape")
            else type(audio).__name__
        )
        raise VSMaskError(
            f"{self.name} returned {found}. Return finite floats of shape (samples,), at 16 kHz."
        )
