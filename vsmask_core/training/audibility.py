"""Differentiable prices on what listeners lose, so that a fit spends its decibels where they cost least."""

import torch
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.method.settings import FIT_RATE_HZ

FFT_SAMPLES = 512
FREQUENCIES_HZ = torch.fft.rfftfreq(FFT_SAMPLES, 1 / FIT_RATE_HZ)
SEGMENT_FRAMES = 24  # 384 ms, as in STOI
SYLLABLE_FRAMES = 20  # 320 ms, as in PESQ
BARKS, BARK_BANDS = 21.3, 49
# The power that the speech band is scaled to, on the scale where 1 is the threshold of hearing at 1 kHz.
LISTENING_POWER = 2e8


def power_spectra(audio: Tensor) -> Tensor:
    """16 kHz (..., samples) to (..., frames, bins)."""
    window = torch.hann_window(FFT_SAMPLES, device=audio.device)
    spectrum = torch.fft.rfft(audio.unfold(-1, FFT_SAMPLES, FFT_SAMPLES // 2) * window)
    return spectrum.real.square() + spectrum.imag.square() + 1e-20


class Audibility:
    """Every method takes the `power_spectra` of raw and protected speech, (2, batch, frames, bins)."""

    def __init__(self, device: torch.device, garbling_weight: float = 1.0) -> None:
        self.garbling_weight = garbling_weight
        hz = FREQUENCIES_HZ.to(device)
        self.third_octaves = (
            (3 * (hz / 150).log2()).round()[:, None] == torch.arange(15, device=device)
        ).float()
        self.speech_band = ((hz > 325) & (hz < 3_250)).float()
        # BS.1770's weighting of loudness: a high-pass, and a shelf of 4 dB.
        self.loudness_weights = (hz**2 / (hz**2 + 38**2)) ** 2 * (1 + 1.5 * hz**4 / (hz**4 + 1_680**4))

        place = (hz / 600).asinh() / (hz[-1] / 600).asinh()
        bands = (
            F.one_hot((BARK_BANDS * place).long().clamp(max=BARK_BANDS - 1)).float() * (hz >= 100)[:, None]
        )
        self.bark_bands = bands[:, bands.any(0)]
        khz = hz @ self.bark_bands / self.bark_bands.sum(0) / 1000
        # Terhardt's threshold of hearing.
        threshold_db = 3.64 * khz**-0.8 - 6.5 * (-0.6 * (khz - 3.3) ** 2).exp() + 1e-3 * khz**4 + 1
        self.threshold = 10 ** (threshold_db / 10)

    def __call__(self, power: Tensor) -> Tensor:
        """The damage; about 0 when the two are equal."""
        return self.disturbance(power) + self.garbling_weight * self.garbling(power)

    def garbling(self, power: Tensor) -> Tensor:
        """Lost intelligibility, after STOI: the envelopes of third-octave bands should keep their shape."""
        bands = power @ self.third_octaves / power[0].mean((1, 2), keepdim=True)
        envelopes = (bands + 1e-8).sqrt().unfold(2, SEGMENT_FRAMES, SEGMENT_FRAMES // 4)
        before, after = envelopes - envelopes.mean(-1, keepdim=True)
        return 1 - F.cosine_similarity(before, after, -1).mean()

    def _audible(self, bands: Tensor, margin: float = 1) -> Tensor:
        return bands * (bands > margin * self.threshold)

    def _sones(self, bands: Tensor) -> Tensor:
        """Zwicker's loudness."""
        return (
            0.1866 * (2 * self.threshold) ** 0.23 * ((0.5 + 0.5 * bands / self.threshold) ** 0.23 - 1)
        ).relu()

    def disturbance(self, power: Tensor) -> Tensor:
        """Lost quality, after PESQ's model of hearing and roughly in its points. It is no PESQ score."""
        width = BARKS / BARK_BANDS
        levelled = LISTENING_POWER * power / (power @ self.speech_band).mean(-1)[..., None, None]
        before, after = bands = levelled @ self.bark_bands / width

        # Listeners forgive a fixed colouring, and most of a change in level.
        speaking = self._audible(before, 100).sum(-1, keepdim=True) > 1e7
        colour_before, colour_after = (self._audible(bands, 100) * speaking).mean(2, keepdim=True) + 1e3
        before = before * (colour_after / colour_before).clamp(0.01, 100)
        level = self._audible(before).sum(-1, keepdim=True)
        gain = (level + 5e3) / (self._audible(after).sum(-1, keepdim=True) + 5e3)
        after = after * gain.lerp(torch.cat([gain[:, :1], gain[:, :-1]], 1), 0.2).clamp(3e-4, 5)

        # A small difference is masked. Added sound annoys more than missing sound.
        was, now = self._sones(before), self._sones(after)
        heard = width * ((now - was).abs() - 0.25 * torch.minimum(was, now)).relu()
        excess = ((after + 50) / (before + 50)) ** 1.2
        added = heard * excess.clamp(max=12) * (3 * (excess - 3)).sigmoid()
        frames = torch.stack([(BARKS * heard.square().sum(-1) + 1e-6).sqrt(), added.sum(-1)])
        frames = (frames / ((level[..., 0] + 1e5) / 1e7) ** 0.04).clamp(max=45)
        # The worst moments of each syllable count most.
        syllables = ((frames.unfold(2, SYLLABLE_FRAMES, SYLLABLE_FRAMES // 2) ** 6).mean(-1) + 1e-20) ** (
            1 / 3
        )
        changed, intruding = syllables.mean(-1).sqrt().mean(-1)
        return 0.1 * changed + 0.0309 * intruding

    def loudness_change(self, power: Tensor) -> Tensor:
        """The squared change in the batch's log loudness. A recording should stay as loud as it was."""
        before, after = (power @ self.loudness_weights).mean((1, 2))
        return (after / before).log().square()
