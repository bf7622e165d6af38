"""The injector: band gains become audio through a causal minimum-phase filter.

Adding δ to a log-mel spectrogram is the same as equalising the speech. Of all filters with a given gain
curve the minimum-phase one answers soonest, and it needs no sample from the future.
"""

import math

import torch
from torch import Tensor

from vsmask_core.method.bands import band_shapes
from vsmask_core.method.framing import Framing
from vsmask_core.method.kernels import elementwise, linear

# The cepstrum is computed on a finer grid than the filter's, so that it does not wrap around.
OVERSAMPLING = 4


class Injector:
    def __init__(self, framing: Framing, device: torch.device) -> None:
        self.framing = framing
        size = OVERSAMPLING * framing.frame_samples
        cepstrum = torch.fft.irfft(band_shapes(torch.fft.rfftfreq(size, 1 / framing.rate_hz)))
        # Folding the cepstrum onto positive time gives the minimum phase. It is linear in the gains, so it
        # is done here once for each band.
        cepstrum[:, 1 : size // 2] *= 2
        cepstrum[:, size // 2 + 1 :] = 0
        log_response = torch.fft.rfft(cepstrum)[:, ::OVERSAMPLING] * math.log(10) / 20
        # In base 2, whose power torch computes four times as fast.
        self.log2_magnitude = (log_response.real / math.log(2)).T.float().contiguous().to(device)
        self.phase = log_response.imag.T.float().contiguous().to(device)
        self.fade = torch.arange(1, framing.block_samples + 1, device=device) / framing.block_samples
        # Any longer, and circular convolution would wrap the end of a block around to its start.
        self.kept = (torch.arange(framing.frame_samples, device=device) <= framing.past_samples).float()

    def taps(self, gains_db: Tensor) -> Tensor:
        """Gains (..., bands) to impulse responses (..., frame samples), which end in zeros."""
        magnitude, phase = linear(gains_db, self.log2_magnitude).exp2_(), linear(gains_db, self.phase)
        cos, sin = elementwise("cos", phase), elementwise("sin", phase)
        response = torch.complex(cos.mul_(magnitude), sin.mul_(magnitude))
        return torch.fft.irfft(response).mul_(self.kept)

    def responses(self, gains_db: Tensor) -> Tensor:
        """Gains (..., bands) to complex frequency responses (..., bins)."""
        return torch.fft.rfft(self.taps(gains_db))

    def __call__(self, frames: Tensor, responses: Tensor) -> Tensor:
        """Filter frames (batch, blocks, samples) into audio (batch, blocks × block samples).

        Block i fades from response i to response i + 1 of `responses`, (batch, blocks + 1, bins).
        """
        spectrum, start = torch.fft.rfft(frames), self.framing.past_samples
        old = torch.fft.irfft(spectrum * responses[:, :-1])[..., start:]
        new = torch.fft.irfft(spectrum * responses[:, 1:])[..., start:]
        return torch.lerp(old, new, self.fade).flatten(1)
