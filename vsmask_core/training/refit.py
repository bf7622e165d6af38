"""The attacker who has this code: fit a profile to overheard protected speech, and apply it on top."""

from torch import Tensor

from vsmask_core.method.profile import Profile
from vsmask_core.method.settings import OPPOSITE, Settings, preset
from vsmask_core.training.decoys import decoy_voices
from vsmask_core.training.fitting import fit_profile, surrogates

#: How much protected speech the attacker has heard.
OVERHEARD_S = 60
#: What the closing check and the audit try. It is short, and gentle enough to leave the speech whole.
SHORT_REFIT = preset("live", **OPPOSITE | {"quality_weight": 0.1, "steps": 100})


def refit(overheard: Tensor, seed: int | None = None, settings: Settings = SHORT_REFIT) -> Profile:
    """A profile that moves the voice in `overheard`, (samples,) at 16 kHz, away from itself.

    It needs `MIN_SPEECH_S` of speech. Run the protected speech through it to get the attacker's reference.
    """
    return fit_profile([overheard], surrogates(), decoy_voices(), settings, seed=seed, progress=False)
