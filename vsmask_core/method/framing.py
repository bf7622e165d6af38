"""How a sample rate is cut into blocks and frames."""

import math
from dataclasses import dataclass

from vsmask_core.errors import VSMaskError
from vsmask_core.method.settings import BLOCK_S

RATE_RANGE_HZ = (8_000, 192_000)


@dataclass(frozen=True)
class Framing:
    """A frame is one block of about 10 ms with the 30 ms before it. Hearing and filtering share frames."""

    rate_hz: int
    block_samples: int
    frame_samples: int

    @classmethod
    def at(cls, rate_hz: int) -> Framing:
        low_hz, high_hz = RATE_RANGE_HZ
        if not low_hz <= rate_hz <= high_hz:
            raise VSMaskError(
                f"The sample rate is {rate_hz} Hz. Resample to between {low_hz} and {high_hz} Hz."
            )
        block_samples = round(rate_hz * BLOCK_S)
        # A multiple of 32 has enough small factors for a quick FFT.
        return cls(rate_hz, block_samples, 32 * math.ceil(4 * block_samples / 32))

    @property
    def past_samples(self) -> int:
        return self.frame_samples - self.block_samples
