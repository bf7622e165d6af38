"""What the predictor hears: each finished block's spectrum up to 8 kHz, whatever its level or sample rate."""

import torch
from torch import Tensor

from vsmask_core.method.bands import BAND_COUNT, TOP_HZ, band_shapes
from vsmask_core.method.framing import Framing
from vsmask_core.method.kernels import linear
from vsmask_core.method.peaks import decaying_peak
from vsmask_core.method.pieces import joined, pieces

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
        bands = shapes / shapes.sum(1, keepdim=True).clamp(min=1)
        # The last row gives the level, and every band has a floor 50 dB under it.
        level = bands.mean(0, keepdim=True)
        self.bank = torch.cat([bands + 1e-5 * level, level]).float().to(device)
        self.silence = torch.full((FEATURE_COUNT,), 1e-20, device=device)
        self.centring = torch.eye(FEATURE_COUNT, device=device)
        self.centring[:-1, :-1] -= 1 / BAND_COUNT
        self.block_samples = framing.block_samples

    def _log_power(self, frames: Tensor) -> Tensor:
        spectrum = torch.fft.rfft(frames * self.window)[..., : self.bank.shape[1]]
        power = torch.add(*torch.view_as_real(spectrum).square().unbind(-1))
        return linear(power, self.bank, self.silence).log()

    def __call__(self, frames: Tensor, peak: Tensor) -> tuple[Tensor, Tensor]:
        """Frames (batch, blocks, samples) to features (batch, blocks, bands + 1), and the next `peak`.

        The features are the log spectrum's shape, then the level against `peak`, (batch, 1): the recent
        loudest log power.
        """
        log_power = joined([self._log_power(piece) for piece in pieces(frames, self.block_samples)])
        log_level = log_power[..., -1]
        peaks = decaying_peak(log_level, peak, PEAK_DECAY_PER_BLOCK)
        features = linear(log_power, self.centring)
        features[..., -1] = (log_level - peaks).clamp_(min=-14)
        return features, peaks[:, -1:]
