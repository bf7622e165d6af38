"""The attacker who has this code: fit a profile to overheard protected speech, and apply it on top."""

from torch import Tensor

from vsmask_core.method.profile import Profile
from vsmask_core.method.settings import preset
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.training.decoys import decoy_voices
from vsmask_core.training.fitting import fit_profile

#: The encoders in the loss of a default fit. They ship, so the attacker has them too.
SURROGATES = ("surrogate_ecapa", "surrogate_resnet", "surrogate_frames", "surrogate_colour")


def refit(overheard: Tensor, seed: int | None = None) -> Profile:
    """A profile that moves the voice in `overheard`, (samples,) at 16 kHz, to its opposite.

    It needs `MIN_SPEECH_S` of speech. Run the protected speech through it to get the attacker's reference.
    """
    encoders = {name: load_encoder(name) for name in SURROGATES}
    settings = preset("live", quality_weight=0.1, steps=100)
    return fit_profile([overheard], encoders, decoy_voices(), settings, seed=seed, progress=False)
