"""The injector: band gains become audio through a causal minimum-phase filter.

Adding δ to a log-mel spectrogram is the same as equalising the speech. Of all filters with a given gain
curve the minimum-phase one answers soonest, and it needs no sample from the future.
"""

import math

import torch
from torch import Tensor

from vsmask_core.method.bands import band_shapes
from vsmask_core.method.framing import Framing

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
        self.log_magnitude = log_response.real.float().contiguous().to(device)
        self.phase = log_response.imag.float().contiguous().to(device)
        self.fade = torch.arange(1, framing.block_samples + 1, device=device) / framing.block_samples

    def taps(self, gains_db: Tensor) -> Tensor:
        """Gains (..., bands) to impulse responses (..., past samples + 1)."""
        magnitude, phase = (gains_db @ self.log_magnitude).exp(), gains_db @ self.phase
        response = torch.fft.irfft(torch.complex(magnitude * phase.cos(), magnitude * phase.sin()))
        # Any longer, and circular convolution would wrap the end of a block around to its start.
        return response[..., : self.framing.past_samples + 1]

    def responses(self, gains_db: Tensor) -> Tensor:
        """Gains (..., bands) to complex frequency responses (..., bins)."""
        return torch.fft.rfft(self.taps(gains_db), self.framing.frame_samples)

    def __call__(self, frames: Tensor, responses: Tensor) -> Tensor:
        """Filter frames (batch, blocks, samples) into audio (batch, blocks × block samples).

        Block i fades from response i to response i + 1 of `responses`, (batch, blocks + 1, bins).
        """
        spectrum, start = torch.fft.rfft(frames), self.framing.past_samples
        old = torch.fft.irfft(spectrum * responses[:, :-1])[..., start:]
        new = torch.fft.irfft(spectrum * responses[:, 1:])[..., start:]
        return torch.lerp(old, new, self.fade).flatten(1)
