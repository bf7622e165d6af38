"""Adversarial training: teach a cloner's encoder to hear the clean voice in protected speech.

It imports nothing of the bench, so that only a change here makes the cached weights stale.
"""

from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.speakers.base import SpeakerEncoder

BATCH, CROP_SAMPLES, LEARNING_RATE = 6, 2 * FIT_RATE_HZ, 3e-4
SPEED_RANGE = (0.85, 1.15)


def _draw(pairs: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
    """The same stretch raw and protected, (2, samples), at a random speed: that makes few voices many."""
    pair = pairs[int(torch.randint(len(pairs), ()))]
    # Whole hundredths keep the transforms quick.
    samples = round(100 * torch.empty(()).uniform_(*SPEED_RANGE).item()) * CROP_SAMPLES // 100
    span = (torch.randint(len(pair[0]), ()) + torch.arange(samples)) % len(pair[0])
    return torch.fft.irfft(torch.fft.rfft(torch.stack([audio[span] for audio in pair])), CROP_SAMPLES)


def tune_encoder(
    encoder: SpeakerEncoder, pairs: Sequence[tuple[Tensor, Tensor]], steps: int
) -> SpeakerEncoder:
    """A copy that maps both recordings of each pair, raw and protected, to the raw one's old embedding.

    The target is the old embedding because the cloner's decoder, which stays as it is, expects that.
    """
    tuned = deepcopy(encoder).requires_grad_(True)
    optimiser = torch.optim.Adam(tuned.parameters())
    for step in range(steps):
        raw, protected = torch.stack([_draw(pairs) for _ in range(BATCH)], 1)
        with torch.no_grad():
            wanted = encoder(raw)
        loss = F.mse_loss(tuned(torch.cat([raw, protected])), wanted.repeat(2, 1))
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(tuned.parameters(), 1.0)
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(1.0, (step + 1) / 10, 2 * (1 - step / steps))
        optimiser.step()
    return tuned.frozen()
