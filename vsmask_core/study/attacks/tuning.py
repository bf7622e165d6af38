"""Adversarial training: teach a cloner's encoder to hear the clean voice in protected speech.

It imports nothing of the bench, so that only a change here makes the cached weights stale.
"""

from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.speakers.base import SpeakerEncoder
from vsmask_core.training.descent import descend

BATCH, CROP_SAMPLES, LEARNING_RATE = 6, 2 * FIT_RATE_HZ, 3e-4
SPEED_RANGE = (0.85, 1.15)


def _draw(pairs: Sequence[tuple[Tensor, Tensor]], random: torch.Generator) -> Tensor:
    """The same stretch raw and protected, (2, samples), at a random speed: that makes few voices many."""
    pair = pairs[int(torch.randint(len(pairs), (), generator=random))]
    # Whole hundredths keep the transforms quick.
    samples = (
        round(100 * torch.empty(()).uniform_(*SPEED_RANGE, generator=random).item()) * CROP_SAMPLES // 100
    )
    span = (torch.randint(len(pair[0]), (), generator=random) + torch.arange(samples)) % len(pair[0])
    return torch.fft.irfft(torch.fft.rfft(torch.stack([audio[span] for audio in pair])), CROP_SAMPLES)


def tune_encoder(
    encoder: SpeakerEncoder, pairs: Sequence[tuple[Tensor, Tensor]], steps: int, random: torch.Generator
) -> SpeakerEncoder:
    """A copy that maps both recordings of each pair, raw and protected, to the raw one's old embedding.

    The target is the old embedding because the cloner's decoder, which stays as it is, expects that.
    """
    tuned = deepcopy(encoder).requires_grad_(True)

    def loss_at(step: int) -> Tensor:
        raw, protected = torch.stack([_draw(pairs, random) for _ in range(BATCH)], 1)
        with torch.no_grad():
            wanted = encoder(raw)
        return F.mse_loss(tuned(torch.cat([raw, protected])), wanted.repeat(2, 1))

    list(descend(torch.optim.Adam(tuned.parameters(), LEARNING_RATE), loss_at, steps))
    return tuned.frozen()
