"""A plain voice changer, and the attacker who turns its knob the other way."""

from dataclasses import dataclass

import parselmouth
import torch
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.rivals.base import Rival

# Praat draws the periods of voiceless sounds at random. One script, so that no other thread draws between.
_SCRIPT = """
random_initializeWithSeedUnsafelyButPredictably ({seed})
Change speaker: 60, 500, {formants}, {pitch}, 1, 1
"""
#: Praat cannot find the pitch in less than three periods of the lowest.
SHORTEST_SAMPLES = FIT_RATE_HZ // 10


def changed_voice(clip: Tensor, formants: float, pitch: float, seed: int) -> Tensor:
    """16 kHz (samples,) with the frequencies of its formants and its pitch multiplied, at the same length."""
    padded = F.pad(clip, (0, max(0, SHORTEST_SAMPLES - len(clip))))
    sound = parselmouth.Sound(padded.double().numpy(), FIT_RATE_HZ)
    (changed,) = parselmouth.praat.run(sound, _SCRIPT.format(seed=seed, formants=formants, pitch=pitch))
    audio = torch.from_numpy(changed.values[0]).float()
    return F.pad(audio, (0, len(clip) - len(audio)))


@dataclass(eq=False)
class Formant(Rival):
    """Praat's "Change speaker". `strength` multiplies the frequencies of the formants."""

    name, label, strengths = "formant", "Voice changer", (1.06, 1.12, 1.25)
    strength: float = 1.12
    #: The pitch is multiplied by `strength` to this power.
    pitch_power: float = 0.0

    def protect(self, clip: Tensor, seed: int) -> Tensor:
        return changed_voice(clip, self.strength, self.strength**self.pitch_power, seed)


class ShiftBack(Attack):
    """Knows the setting of `changer`. It is one number, which an attacker could also find by ear."""

    name, label = "shift_back", "Shifted back"

    def __init__(self, changer: Formant) -> None:
        self.inverse = Formant(1 / changer.strength, changer.pitch_power)

    def __call__(self, speech: Tensor) -> Tensor:
        return self.inverse.protect(speech, 0)
