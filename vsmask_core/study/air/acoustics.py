"""The simulated way from a mouth and a loudspeaker to the attacker's microphone. All audio is at 16 kHz."""

from dataclasses import dataclass

import torch
from scipy import signal
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.study.air.rooms import Rooms, by_room, reverberate

#: The paper's band, here the -3 dB points of a Butterworth filter that falls 24 dB an octave beyond them.
PASS_BAND_HZ = (500, 3_000)
#: From a finished block to its sound: 10 ms each for the input buffer, the computation and the output buffer.
DELAY_S = 0.03
_BAND_PASS = signal.butter(4, PASS_BAND_HZ, "bandpass", fs=FIT_RATE_HZ, output="sos")
_LOUDSPEAKER_TAPS = torch.from_numpy(signal.sosfilt(_BAND_PASS, signal.unit_impulse(512))).float()


def loudspeaker(drive: Tensor) -> Tensor:
    """What a small loudspeaker makes of a signal (..., samples): late, and without lows or highs."""
    return reverberate(drive, F.pad(_LOUDSPEAKER_TAPS, (round(DELAY_S * FIT_RATE_HZ), 0)))


def a_weighted_rms(audio: Tensor) -> Tensor:
    """The level that a sound level meter would average over (..., samples), as (..., 1)."""
    samples = audio.shape[-1]
    squared_hz = torch.fft.rfftfreq(samples, 1 / FIT_RATE_HZ, dtype=torch.float64).square()
    # IEC 61672's curve, which is 1 at 1 kHz.
    low, mid, upper, high = (squared_hz + pole_hz**2 for pole_hz in (20.6, 107.7, 737.9, 12_194))
    weights = 1.2589 * 12_194**2 * squared_hz.square() / (low * (mid * upper).sqrt() * high)
    return (torch.fft.rfft(audio) * weights.to(audio)).norm(dim=-1, keepdim=True) * 2**0.5 / samples


@dataclass(frozen=True)
class Scene:
    """One room's responses at the microphone: to the talker, and to the loudspeaker."""

    from_talker: Tensor
    from_loudspeaker: Tensor

    @classmethod
    def draw(cls, responses: Rooms, seed: int) -> Scene:
        """A room, and two different positions in it if it has two."""
        generator, rooms = torch.Generator().manual_seed(seed), list(by_room(responses).values())
        positions = list(rooms[int(torch.randint(len(rooms), (), generator=generator))].values())
        order = torch.randperm(len(positions), generator=generator)
        return cls(positions[order[0]], positions[order[-1]])

    def speech_alone(self, speech: Tensor) -> Tensor:
        return reverberate(speech, self.from_talker)

    def with_playback(self, speech: Tensor, drive: Tensor, level_db: float | Tensor) -> Tensor:
        """What the microphone records of `speech` and the loudspeaker's `drive`, both (..., samples).

        The volume is one gain for the whole clip, set so that the playback arrives `level_db` above the
        speech, both A-weighted. A tensor gives each clip its own level, (..., 1).
        """
        voice, playback = self.speech_alone(speech), reverberate(loudspeaker(drive), self.from_loudspeaker)
        volume = 10 ** (level_db / 20) * a_weighted_rms(voice) / a_weighted_rms(playback).clamp(min=1e-6)
        return voice + volume * playback
