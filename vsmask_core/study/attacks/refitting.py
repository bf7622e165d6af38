"""The attacker who has this code, and runs it again on a minute of the victim's protected speech."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from vsmask_core.method.profile import Profile
from vsmask_core.method.settings import FIT_RATE_HZ, Settings
from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.attacks.gathering import PooledMinute, first_samples
from vsmask_core.study.bench import Bench
from vsmask_core.study.cache import digest, fingerprint
from vsmask_core.study.corpus import Clip
from vsmask_core.study.defences import Defence, protection_by
from vsmask_core.study.defences.vsmask import remembered_profile
from vsmask_core.training.fitting import surrogates
from vsmask_core.training.refit import OVERHEARD_S, refit


class Refit(Attack):
    """Fits a profile with each of `rounds` in turn, to what the earlier ones left, and applies them all.

    What it overhears includes the very clip that it attacks. Until it is aimed at one, it has no profile.
    """

    name, label = "refit", "VSMask run again"
    profiles: Sequence[Profile] = ()

    def __init__(self, rounds: Sequence[Settings]) -> None:
        self.rounds = rounds
        self._fitted: dict[tuple[Any, ...], list[Profile]] = {}

    def shortened(self, steps: int) -> Refit:
        """The same with `steps` in each fit, unless that is 0."""
        return Refit([replace(each, steps=steps or each.steps) for each in self.rounds])

    def _fit(self, bench: Bench, clips: Sequence[Clip], defence: Defence, seed: int) -> list[Profile]:
        overheard = first_samples((bench.protected(c, defence) for c in clips), OVERHEARD_S * FIT_RATE_HZ)
        key, profiles = fingerprint(*surrogates().values(), code=refit.__module__), []
        for settings in self.rounds:
            inputs = overheard, seed, settings
            profiles.append(remembered_profile(key, inputs, partial(refit, *inputs)))
            overheard = protection_by(profiles[-1])(overheard, seed)
        return profiles

    def aimed_at(self, bench: Bench, clip: Clip, defence: Defence) -> Attack:
        clips = [c for role in ("test", "defender") for c in bench.corpus.select(role, clip.speaker)]
        key = (*clips, type(defence), digest(defence), seed := bench.seed_for(clip.speaker, "refit"))
        if key not in self._fitted:
            self._fitted[key] = self._fit(bench, clips, defence, seed)
        aimed = copy(self)
        aimed.profiles = self._fitted[key]
        return aimed

    def __call__(self, speech: Tensor) -> Tensor:
        for profile in self.profiles:
            speech = protection_by(profile)(speech, 0)
        return speech


class PooledRefit(Attack):
    """Gives the cloner the whole minute that `refit` restored, and not one clip of it."""

    name, label = "refit_pooled", "VSMask run again, on a minute of reference"

    def __init__(self, refit: Attack, pool: Attack | None = None) -> None:
        self.refit, self.pool = refit, pool or PooledMinute()

    def aimed_at(self, bench: Bench, clip: Clip, defence: Defence) -> Attack:
        return PooledRefit(*(part.aimed_at(bench, clip, defence) for part in (self.refit, self.pool)))

    def __call__(self, speech: Tensor) -> Tensor:
        return self.refit(self.pool(speech))
