"""All that a fit minimises: the objective, as heard in varied ways, and the prices on what listeners lose."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from vsmask_core.method.settings import FIT_RATE_HZ, Settings
from vsmask_core.training.audibility import Audibility, power_spectra
from vsmask_core.training.objective import Disguise, Encoder, Objective, centroid_pieces, centroids
from vsmask_core.training.targets import draw_blend, target_voice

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


def _sample_at_speed(speech: Tensor, speed: float) -> Tensor:
    """Enough of (samples,) for a centroid. To resample all of it would take most of a fit's memory."""
    return speech if speed == 1 else at_speed(centroid_pieces(speech), speed).flatten()


def speeds(spread: float) -> list[float]:
    """At another speed an encoder attends to other parts of a voice, as if it were another encoder.

    So a fit cannot lean on the quirks of a few, and it costs no more for each step.
    """
    return [(1 + spread) ** share for share in ((0, -1, -0.5, 0.5, 1) if spread else (0,))]


def decoy_objectives(
    encoders: Sequence[Encoder], speech: Tensor, decoys: Mapping[str, Tensor], settings: Settings
) -> dict[float, Objective]:
    """The paper's objective at each speed. `speech`, (samples,), says who the speaker is."""
    objectives: dict[float, Objective] = {}
    for speed in speeds(settings.speed_spread):
        # The natural speed comes first, and chooses the decoy for all.
        names = [objectives[1].decoy_name] if objectives else decoys
        voices = {name: at_speed(decoys[name].to(speech.device), speed) for name in names}
        objectives[speed] = Objective(encoders, _sample_at_speed(speech, speed), voices, settings.push_weight)
    return objectives


def disguise_objectives(
    encoders: Mapping[str, Encoder], speech: Tensor, settings: Settings, random: torch.Generator
) -> dict[float, Disguise]:
    """The default's objective at each speed, all aimed at one voice that `random` draws."""
    networks = [*encoders.values()]
    own = {
        speed: centroids(networks, _sample_at_speed(speech, speed)) for speed in speeds(settings.speed_spread)
    }
    blend, objectives = draw_blend(dict(zip(encoders, own[1], strict=True)), random), {}
    for speed, voices in own.items():
        targets = [target_voice(blend, *each, speed) for each in zip(encoders, voices, strict=True)]
        objectives[speed] = Disguise(networks, voices, targets, settings.push_weight)
    return objectives


class Loss:
    """`objectives` are by the speed at which each hears the speech."""

    def __init__(
        self, objectives: Mapping[float, Objective | Disguise], settings: Settings, device: torch.device
    ) -> None:
        self.objectives, self.quality_weight = [*objectives.items()], settings.quality_weight
        self.audibility = Audibility(device, settings.garbling_weight)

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
        speed, objective = self.objectives[torch.randint(len(self.objectives), (), generator=random)]
        return loss + objective(at_speed(protected + noise, speed))
