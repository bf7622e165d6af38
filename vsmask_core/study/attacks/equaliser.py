"""Blind re-equalisation: guess the filter's gains from the protected speech alone, and reverse them."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.method.bands import band_shapes
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.study.attacks.base import Attack
from vsmask_core.training.decoys import decoy_voices

FFT_SAMPLES, HOP_SAMPLES = 512, 128
FLOOR_DB = -80.0
#: The quietest frames of a clip, which are taken for pauses, and the bands over which their noise is smooth.
PAUSE_SHARE, SMOOTH_BANDS = 0.15, 15


def _broad(colour_db: Tensor) -> Tensor:
    """A spectrum (bands, 1) without its ripple."""
    return F.avg_pool1d(colour_db.T, SMOOTH_BANDS, 1, SMOOTH_BANDS // 2, count_include_pad=False).T


class Reequaliser(Attack):
    """Brings the long-term spectrum to that of other people's speech, and steadies each band over time.

    The first alone would be no attack: a verifier that subtracts each band's mean ignores a fixed equaliser.
    The second rests on the mouth moving more slowly than the filter may. Both also flatten the voice itself,
    so neither moves a band by more than `limit_db`. With `pauses`, it also reads the filter in the room's
    noise, which is smooth and steady before it is filtered.
    """

    name, label = "reequalise", "Blind re-equalisation"

    def __init__(self, smoothing_s: float = 0.04, limit_db: float = math.inf, pauses: bool = True) -> None:
        self.limit_db, self.pauses = limit_db, pauses
        self.window = torch.hann_window(FFT_SAMPLES)
        self.shapes = band_shapes(torch.fft.rfftfreq(FFT_SAMPLES, 1 / FIT_RATE_HZ)).float()
        reach = round(smoothing_s * FIT_RATE_HZ / HOP_SAMPLES / 2)
        self.kernel = torch.hann_window(2 * reach + 3, periodic=False)[None, None, 1:-1]
        usual_db = [self._colour_db(*self._bands(self._spectrum(voice))) for voice in decoy_voices().values()]
        self.usual_db = torch.stack(usual_db).mean(0)

    def _spectrum(self, speech: Tensor) -> Tensor:
        return torch.stft(
            speech, FFT_SAMPLES, HOP_SAMPLES, window=self.window, pad_mode="constant", return_complex=True
        )

    def _bands(self, spectrum: Tensor) -> tuple[Tensor, Tensor]:
        """(bins, frames) to each frame's shape in dB, (bands, frames), and its weight, (1, frames)."""
        power = self.shapes @ spectrum.abs().square()
        levels_db = 10 * (power + power.max() * 10 ** (FLOOR_DB / 10) + 1e-20).log10()
        loudness_db = levels_db.mean(0, keepdim=True)
        # Weighting by amplitude keeps the pauses from colouring the speech beside them.
        return levels_db - loudness_db, 10 ** ((loudness_db - loudness_db.max()) / 20)

    def _colour_db(self, shape_db: Tensor, weights: Tensor) -> Tensor:
        return (shape_db * weights).sum(1, keepdim=True) / weights.sum()

    def _smoothed(self, values: Tensor) -> Tensor:
        return F.conv1d(values[:, None], self.kernel, padding="same")[:, 0]

    def _from_pauses(self, shape_db: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The ripple in the pauses' spectrum, (bands, 1), and the gains that steady them, (bands, frames)."""
        quiet = (weights <= weights.quantile(PAUSE_SHARE)).float()
        noise_db = self._colour_db(shape_db, quiet)
        return noise_db - _broad(noise_db), quiet * (noise_db - shape_db)

    def __call__(self, speech: Tensor) -> Tensor:
        spectrum = self._spectrum(speech)
        shape_db, weights = self._bands(spectrum)
        fixed_db = self.usual_db - self._colour_db(shape_db, weights)
        moving_db = self._smoothed(shape_db * weights) / self._smoothed(weights) - shape_db
        if self.pauses:
            ripple_db, steadying_db = self._from_pauses(shape_db, weights)
            # Two guesses at one fixed filter: the speech shows its broad shape, and both show its ripple.
            fixed_db = fixed_db.lerp(_broad(fixed_db) - ripple_db, 0.5)
            moving_db = moving_db.where(steadying_db == 0, steadying_db)
        limits_db = -self.limit_db, self.limit_db
        gains_db = fixed_db.clamp(*limits_db) + moving_db.clamp(*limits_db)
        corrected = spectrum * 10 ** (self.shapes.T @ gains_db / 20)
        output = torch.istft(corrected, FFT_SAMPLES, HOP_SAMPLES, window=self.window, length=len(speech))
        return output * speech.abs().max() / output.abs().max().clamp(min=1e-12)
