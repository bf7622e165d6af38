"""Working through a long chunk in pieces that stay in the processor's cache."""

from collections.abc import Sequence

import torch
from torch import Tensor

from vsmask_core.method.kernels import ROUND_ROWS

#: Over all channels.
PIECE_SAMPLES = 64_000


def pieces(whole: Tensor, samples_per_step: int) -> Sequence[Tensor]:
    """Cut (batch, steps, ...) along its steps. What is short enough costs no call into torch."""
    batch, steps = whole.shape[:2]
    length = ROUND_ROWS * (PIECE_SAMPLES // (ROUND_ROWS * batch * samples_per_step) or 1)
    return whole.split(length, 1) if steps > length else (whole,)


def joined(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts, 1) if len(parts) > 1 else parts[0]
