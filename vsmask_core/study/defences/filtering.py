"""VSMask's filter under a table of gains, for the defences that predict nothing."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.method.framing import Framing
from vsmask_core.method.injector import Injector
from vsmask_core.method.peaks import limit
from vsmask_core.method.settings import FIT_RATE_HZ

BLOCK_SAMPLES = Framing.at(FIT_RATE_HZ).block_samples


@cache
def _injector() -> Injector:
    return Injector(Framing.at(FIT_RATE_HZ), torch.device("cpu"))


def equalised(audio: Tensor, gains_db: Tensor) -> Tensor:
    """16 kHz (batch, samples) through VSMask's filter and limiter, with gains (blocks, bands) that repeat."""
    injector = _injector()
    padded = F.pad(audio, (injector.framing.past_samples, -audio.shape[1] % BLOCK_SAMPLES))
    frames = padded.unfold(1, injector.framing.frame_samples, BLOCK_SAMPLES)
    # The first block fades from its own filter, as in the engine.
    order = torch.arange(-1, frames.shape[1]).clamp(min=0) % len(gains_db)
    filtered = injector(frames, injector.responses(gains_db)[None, order])
    return limit(filtered[:, : audio.shape[1]], 0.0, FIT_RATE_HZ)[0]
