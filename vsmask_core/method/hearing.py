"""What the predictor hears: each finished block's spectrum up to 8 kHz, whatever its level or sample rate."""

import torch
from torch import Tensor

from vsmask_core.method.bands import BAND_COUNT, TOP_HZ, band_shapes
from vsmask_core.method.framing import Framing
from vsmask_core.method.peaks import decaying_peak

FEATURE_COUNT = BAND_COUNT + 1
# In natural-log units of power: the reference level falls by about 9 dB a second.
PEAK_DECAY_PER_BLOCK = 0.02


class Hearing:
    def __init__(self, framing: Framing, device: torch.device) -> None:
        # The window rises slowly and falls fast, so that the newest samples count most.
        fall = framing.block_samples // 2
        rise = framing.frame_samples - fall
        window = torch.cat([torch.hann_window(2 * rise)[:rise], torch.hann_window(2 * fall)[fall:]])
        self.window = (window / window.sum()).to(device)
        frequencies_hz = torch.fft.rfftfreq(framing.frame_samples, 1 / framing.rate_hz)
        shapes = band_shapes(frequencies_hz[frequencies_hz <= TOP_HZ])
        self.bank = (shapes / shapes.sum(1, keepdim=True).clamp(min=1)).T.float().contiguous().to(device)

    def __call__(self, frames: Tensor, peak: Tensor) -> tuple[Tensor, Tensor]:
        """Frames (batch, blocks, samples) to features (batch, blocks, bands + 1), and the next `peak`.

        The features are the log spectrum's shape, then the level against `peak`, (batch, 1): the recent
        loudest log power.
        """
        spectrum = torch.fft.rfft(frames * self.window)[..., : len(self.bank)]
        power = (spectrum.real.square() + spectrum.imag.square()) @ self.bank + 1e-20
        level = power.mean(-1, keepdim=True)
        shape = (power / level + 1e-5).log()
        log_level = level.log()[..., 0]
        peaks = decaying_peak(log_level, peak, PEAK_DECAY_PER_BLOCK)
        loudness = (log_level - peaks).clamp(min=-14).float()[..., None]
        return torch.cat([shape - shape.mean(-1, keepdim=True), loudness], -1), peaks[:, -1:]
