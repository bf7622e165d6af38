"""WaveGuard's four transforms, used as purifiers. `docs/attacks.md` lists where they differ from its code."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import linalg, signal
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.cloners.frontend import MelFrontEnd, limit_peak, resample
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.study.attacks.base import Attack

LPC_FRAME_SAMPLES, LPC_HOP_SAMPLES = 400, 200
LPC_EMPHASIS = (1.0, -0.9)
LPC_NOISE = 0.01
SHORTEST_PERIOD_SAMPLES = 20
VOICED_CORRELATION = 0.3


class DownUp(Attack):
    """Resample and come back. The paper's 24 kHz lies above our rate, so only the filter's edge is lost."""

    def __init__(self, rate_hz: int) -> None:
        self.name, self.rate_hz = f"down_up_{rate_hz / 1000:g}k", rate_hz
        self.label = f"Resampled through {rate_hz / 1000:g} kHz"

    def __call__(self, speech: Tensor) -> Tensor:
        return resample(resample(speech, FIT_RATE_HZ, self.rate_hz), self.rate_hz, FIT_RATE_HZ)[: len(speech)]


class Quantisation(Attack):
    """Round to signed integers, on the finest scale that holds the clip's own extremes."""

    def __init__(self, bits: int = 4) -> None:
        self.name, self.label, self.bits = f"quantise_{bits}bit", f"Rounded to {bits} bits", bits

    def __call__(self, speech: Tensor) -> Tensor:
        levels = 2 ** (self.bits - 1)
        step = max(float(speech.max()) / (levels - 1), -float(speech.min()) / levels)
        return (speech / step).round() * step if step else speech


class MelInversion(Attack):
    """Keep only the mel spectrogram, and make up a new phase for it."""

    def __init__(self, mel_bins: int = 128) -> None:
        self.name, self.label = f"mel_{mel_bins}", "Rebuilt from a mel spectrogram"
        self.front_end = MelFrontEnd(
            rate_hz=FIT_RATE_HZ,
            fft_samples=1024,
            window_samples=1024,
            hop_samples=256,
            mel_bins=mel_bins,
            low_hz=125,
            high_hz=7600,
            griffin_lim_rounds=32,
            griffin_lim_momentum=0.99,
        )

    def __call__(self, speech: Tensor) -> Tensor:
        padded = F.pad(speech, (0, self.front_end.fft_samples))
        return self.front_end.waveform(self.front_end.mel(padded[None]))[0, : len(speech)]


class Lpc(Attack):
    """Keep only each frame's all-pole envelope, and drive it with a sawtooth in place of the voice."""

    def __init__(self, order: int = 10) -> None:
        self.name, self.label, self.order = f"lpc_{order}", "Rebuilt by linear prediction", order

    def _resynthesised(self, frame: NDArray[np.float64], random: torch.Generator) -> NDArray[np.float64]:
        """One windowed frame (samples,) made anew. An unvoiced frame falls silent."""
        correlation = np.correlate(frame, frame, "full")[len(frame) - 1 :]
        if correlation[SHORTEST_PERIOD_SAMPLES:].max() <= VOICED_CORRELATION * correlation[0]:
            return np.zeros_like(frame)
        # A trace of white noise keeps the equations solvable for a pure tone.
        correlation[0] *= 1 + 1e-9
        weights = linalg.solve_toeplitz(correlation[: self.order], correlation[1 : self.order + 1])
        whitener = np.append(1.0, -weights)
        gain = np.sqrt(np.mean(signal.lfilter(whitener, 1.0, frame) ** 2))
        # WaveGuard takes the lowest resonance and not the pitch, so the melody is lost too.
        angles = np.angle(np.roots(whitener))
        sawtooth = signal.sawtooth(angles[angles > 0].min(initial=np.pi) * np.arange(len(frame)))
        return signal.lfilter(
            [gain], whitener, sawtooth + LPC_NOISE * torch.randn(len(frame), generator=random).numpy()
        )

    def __call__(self, speech: Tensor) -> Tensor:
        return self.apply(speech, 0)

    def apply(self, speech: Tensor, seed: int) -> Tensor:
        random = torch.Generator().manual_seed(seed)
        window = signal.get_window("hann", LPC_FRAME_SAMPLES)
        padded = np.pad(speech.double().numpy(), (LPC_HOP_SAMPLES, LPC_FRAME_SAMPLES))
        emphasised, output = signal.lfilter(LPC_EMPHASIS, 1.0, padded), np.zeros_like(padded)
        for start in range(0, len(padded) - LPC_FRAME_SAMPLES + 1, LPC_HOP_SAMPLES):
            span = slice(start, start + LPC_FRAME_SAMPLES)
            output[span] += window * self._resynthesised(window * emphasised[span], random)
        buzz = torch.from_numpy(signal.lfilter([1.0], LPC_EMPHASIS, output)).float()
        buzz = buzz[LPC_HOP_SAMPLES : LPC_HOP_SAMPLES + len(speech)]
        # A sawtooth on top of a resonance comes out far louder than the speech went in.
        return limit_peak(buzz * speech.norm() / buzz.norm().clamp(min=1e-12))
