"""Keeping a file's true peak, which lies between its samples, where a mastering engineer left it.

The engine's limiter cannot look ahead, so it sees the samples only. A file can wait a few milliseconds.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.media.decoding import Samples
from vsmask_core.method.peaks import RELEASE_DB_PER_S, decaying_peak

#: The output may reach this, or the input's own true peak if that is higher.
CEILING_DB = -1.0
#: Meters differ by a little, and a lossy codec adds peaks of its own.
MARGIN_DB, LOSSY_MARGIN_DB = 0.3, 1.0
#: The gain is set for each block. Interpolating a block takes in this many samples on either side.
BLOCK, REACH, OVERSAMPLING = 64, 16, 4

_OFFSETS = torch.arange(0, BLOCK, 1 / OVERSAMPLING) + REACH - torch.arange(BLOCK + 2 * REACH)[:, None]
_INTERPOLATION = _OFFSETS.sinc() * (_OFFSETS.clamp(-REACH, REACH) * math.pi / (2 * REACH)).cos() ** 2
_MAX_OVERSHOOT = float(_INTERPOLATION.abs().sum(0).max())


def _log_peaks(audio: Samples, floor: float) -> Tensor:
    """The natural log of each block's true peak, or `floor` if that is higher: (1, blocks)."""
    windows = torch.from_numpy(audio).unfold(0, BLOCK + 2 * REACH, BLOCK)
    peaks, quiet = torch.zeros(len(windows)), math.exp(floor) / _MAX_OVERSHOOT
    # Few blocks come near the ceiling, and only those are interpolated.
    if max(audio.max(), -audio.min()) > quiet:
        for loud in (windows.abs().amax((1, 2)) > quiet).nonzero()[:, 0].split(1024):
            peaks[loud] = (windows[loud] @ _INTERPOLATION).abs().amax((1, 2))
    return peaks.double().log().clamp(min=floor)[None]


class TruePeakLimiter:
    """Takes raw and protected audio side by side, (samples, channels), and returns both a little later."""

    def __init__(self, rate_hz: int, channels: int, lossy: bool) -> None:
        per_db = math.log(10) / 20
        self.margin = per_db * (LOSSY_MARGIN_DB if lossy else MARGIN_DB)
        self.release = per_db * RELEASE_DB_PER_S * BLOCK / rate_hz
        # Both are natural logs, as they stood in the last block that was returned.
        self.ceiling, self.reduction = per_db * CEILING_DB, torch.zeros(1, 1, dtype=torch.float64)
        self.raw = self.protected = np.zeros((REACH, channels), np.float32)

    def feed(self, raw: Samples, protected: Samples, last: bool) -> tuple[Samples, Samples]:
        """With the `last` chunk comes all that is left."""
        end = len(self.raw) + len(raw)
        silence = np.zeros((last * (2 * BLOCK + REACH), raw.shape[1]), np.float32)
        raw = self.raw = np.concatenate([self.raw, raw, silence])
        protected = self.protected = np.concatenate([self.protected, protected, silence])
        # The newest block is only looked at.
        count = ((len(raw) - 2 * REACH) // BLOCK - 1) * BLOCK
        if count <= 0:
            return raw[:0], protected[:0]
        self.raw, self.protected = raw[count:].copy(), protected[count:].copy()

        ceilings = _log_peaks(raw, self.ceiling).cummax(1).values
        excess = _log_peaks(protected, self.ceiling - self.margin) - (ceilings - self.margin)
        self.ceiling = float(ceilings[0, -2])
        if excess.max() > 0 or self.reduction > 0:
            reductions = decaying_peak(excess.clamp(min=0), self.reduction, self.release)
            # The gain runs straight from edge to edge, and at each edge suits the blocks on both sides.
            edges = (-F.max_pool1d(torch.cat([self.reduction, reductions], 1), 2, 1)).exp().float().T
            gains = torch.lerp(edges[:-1], edges[1:], torch.arange(BLOCK) / BLOCK)
            protected[REACH : REACH + count] *= gains.view(-1, 1).numpy()
            self.reduction = reductions[:, -2:-1]
        done = slice(REACH, min(REACH + count, end))
        return raw[done], protected[done]
