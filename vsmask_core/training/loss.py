"""All that a fit minimises: the objective, as heard in varied ways, and the prices on what listeners lose."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from vsmask_core.method.settings import FIT_RATE_HZ, Settings
from vsmask_core.training.audibility import Audibility, power_spectra
from vsmask_core.training.objective import Encoder, Objective

# Quiet enough that the limiter stays out of training; the predictor does not hear the level.
TRAINING_RMS = 0.01
LOUDNESS_WEIGHT = 0.3
# Lengths are cut to multiples of this, so that the FFTs stay quick.
GRAIN_SAMPLES = FIT_RATE_HZ // 50


def white_noise(shape: tuple[int, ...], low_db: float, high_db: float, random: torch.Generator) -> Tensor:
    """(streams, samples), each stream at a random level relative to the speech."""
    levels_db = torch.empty(shape[0], 1).uniform_(low_db, high_db, generator=random)
    return TRAINING_RMS * 10 ** (levels_db / 20) * torch.randn(shape, generator=random)


def at_speed(audio: Tensor, speed: float) -> Tensor:
    """(..., samples) played faster or slower, which moves its pitch and formants."""
    if speed == 1:
        return audio
    grains = audio.shape[-1] // GRAIN_SAMPLES
    spectrum = torch.fft.rfft(audio[..., : grains * GRAIN_SAMPLES])
    return torch.fft.irfft(spectrum, round(grains / speed) * GRAIN_SAMPLES) / speed


class Loss:
    """`speech`, (samples,) at `TRAINING_RMS`, says who the speaker is."""

    def __init__(
        self, encoders: Sequence[Encoder], speech: Tensor, decoys: Mapping[str, Tensor], settings: Settings
    ) -> None:
        # At another speed an encoder attends to other parts of a voice, as if it were another encoder. So the
        # fit cannot lean on the quirks of a few, and it costs no more for each step.
        self.objectives = {1.0: Objective(encoders, speech, decoys, settings.push_weight)}
        self.decoy_name = self.objectives[1].decoy_name
        for share in (-1, -0.5, 0.5, 1) if settings.speed_spread else ():
            speed = (1 + settings.speed_spread) ** share
            decoy = {self.decoy_name: at_speed(decoys[self.decoy_name], speed)}
            self.objectives[speed] = Objective(encoders, at_speed(speech, speed), decoy, settings.push_weight)
        self.audibility, self.quality_weight = Audibility(speech.device), settings.quality_weight

    def __call__(self, raw: Tensor, protected: Tensor, random: torch.Generator) -> Tensor:
        """Both are (batch, samples), at about `TRAINING_RMS`."""
        power = power_spectra(torch.stack([raw, protected]))
        loss = LOUDNESS_WEIGHT * self.audibility.loudness_change(power)
        if self.quality_weight:
            loss = loss + self.quality_weight * self.audibility(power)
        # A perturbation that works only in the faintest parts of the spectrum would not survive a cloner.
        # The noise follows the level, or the fit would learn to shout over it.
        noise = white_noise(protected.shape, -40, -20, random).to(protected.device)
        noise = noise * protected.std() / TRAINING_RMS
        speed, objective = list(self.objectives.items())[
            torch.randint(len(self.objectives), (), generator=random)
        ]
        return loss + objective(at_speed(protected + noise, speed))
