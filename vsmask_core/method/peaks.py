"""Peak following, and the limiter built on it."""

import math

import torch
from torch import Tensor

CEILING = 0.99
RELEASE_DB_PER_S = 30.0


def decaying_peak(values: Tensor, before: Tensor, decay_per_step: float) -> Tensor:
    """peak[i] = max(values[i], peak[i - 1] - decay), for (batch, steps) after `before`, (batch, 1)."""
    if values.shape[-1] == 1:
        return torch.maximum(values, before - decay_per_step)
    # Adding a ramp turns the recursion into a running maximum. A long ramp needs double precision.
    ramp = decay_per_step * torch.arange(1, values.shape[-1] + 1, dtype=torch.float64, device=values.device)
    return torch.maximum((values + ramp).cummax(-1).values, before) - ramp


def limit(audio: Tensor, reduction: float, rate_hz: int) -> tuple[Tensor, float]:
    """Keep (channels, samples) under the ceiling: instant attack, slow release, no look-ahead.

    `reduction` is the natural log of the attenuation in force, and is returned as it stands afterwards.
    All channels share it, which keeps the stereo image still.
    """
    magnitude = audio.detach().abs()
    if reduction == 0 and magnitude.max().item() <= CEILING:
        return audio, 0.0
    needed = (magnitude.amax(0, keepdim=True) / CEILING).clamp(min=1).log()
    release = RELEASE_DB_PER_S * math.log(10) / 20 / rate_hz
    reductions = decaying_peak(needed, needed.new_full((1, 1), reduction, dtype=torch.float64), release)
    return audio * (-reductions.float()).exp(), float(reductions[0, -1])
