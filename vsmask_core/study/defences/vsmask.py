"""VSMask as a defence: a profile for each speaker, applied as users apply it."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vsmask_core.method.profile import Profile
from vsmask_core.method.protector import Protector
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.seeding import generator, initialised
from vsmask_core.speakers.registry import load_encoder
from vsmask_core.study.cache import fingerprint, remembered
from vsmask_core.study.defences.base import Fitted, Protection
from vsmask_core.training.check import JUDGE, fit_checked
from vsmask_core.training.decoys import decoy_voices
from vsmask_core.training.fitting import fit_profile, join_speech
from vsmask_core.training.targets import stored_voices

#: What the result rows call the two presets at their default settings.
LIVE, PAPER = "vsmask_live", "vsmask"
OPPOSITE_NAME = f"{LIVE}_opposite"
#: Each preset's name and label.
PRESET_NAMES = {"live": (LIVE, "VSMask Live"), "paper": (PAPER, "VSMask, as in the paper")}


class ProfileProtection:
    """A protection that shows its profile, so that the bench can leak it to an attack."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile

    def __call__(self, clip: Tensor, seed: int) -> Tensor:
        return torch.from_numpy(
            Protector(self.profile, FIT_RATE_HZ, seed=seed, allow_failed=True).feed(clip.numpy())
        )


def protection_by(profile: Profile) -> Protection:
    """The streaming path that users get."""
    return ProfileProtection(profile)


class VSMask(Fitted):
    """A profile fitted for each speaker. Anything but a preset's default settings takes a `suffix`."""

    def plain_names(self) -> tuple[str, str]:
        return PRESET_NAMES[self.settings.preset]

    def fit(self, recordings: Sequence[Tensor], seed: int) -> Profile:
        """Fit, or load the profile that the same inputs gave before."""
        encoders, decoys = {encoder.name: encoder for encoder in self.encoders}, decoy_voices()
        fit = partial(fit_profile, recordings, encoders, decoys, self.settings, seed=seed)
        key = fingerprint(*encoders.values(), load_encoder(JUDGE), code=fit_checked.__module__)
        if self.settings.rounds > 1:  # then the check decides which profile a user gets
            fit = partial(fit_checked, join_speech(recordings), encoders, self.settings, seed=seed)
        return remembered_profile(key, (self.settings, list(recordings), decoys, stored_voices(), seed), fit)

    def prepare(self, recordings: Sequence[Tensor], seed: int) -> Protection:
        return protection_by(self.fit(recordings, seed))


def remembered_profile(key: str | None, inputs: Sequence[Any], fit: Callable[[], Profile]) -> Profile:
    return remembered("profiles", key, inputs, fit, _load, Profile.save)


def _load(path: Path) -> Profile:
    # Building its layers draws from the global generator, which another thread may have seeded.
    return initialised(partial(Profile.load, path), generator(0))
