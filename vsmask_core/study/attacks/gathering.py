"""Attackers who train nothing, but have more or less of the victim's speech than one clip."""

from collections.abc import Iterable
from copy import copy

import pandas as pd
import torch
from torch import Tensor

from vsmask_core.cloners.base import Cloner
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.study.attacks.base import Attack
from vsmask_core.study.bench import Bench
from vsmask_core.study.corpus import Clip
from vsmask_core.study.defences import Defence

POOL_S, CLEAN_S, BEST_OF = 60, 3, 10


def first_samples(recordings: Iterable[Tensor], samples: int) -> Tensor:
    """Recordings joined and cut to `samples`, or all of them if they are shorter. It takes no more."""
    joined, waiting = torch.zeros(0), iter(recordings)
    while len(joined) < samples and (recording := next(waiting, None)) is not None:
        joined = torch.cat([joined, recording])
    return joined[:samples]


class Extension(Attack):
    """Puts more of the victim's speech after the clip. Until it is aimed at a clip, it has none."""

    more = torch.zeros(0)

    def gathered(self, bench: Bench, clip: Clip, defence: Defence) -> Tensor:
        raise NotImplementedError

    def aimed_at(self, bench: Bench, clip: Clip, defence: Defence) -> Attack:
        aimed = copy(self)
        aimed.more = self.gathered(bench, clip, defence)
        return aimed

    def __call__(self, speech: Tensor) -> Tensor:
        return torch.cat([speech, self.more])


class PooledMinute(Extension):
    """Fills the reference up to a minute with the victim's other test clips, each protected on its own."""

    name, label = "pooled_minute", "A minute of protected speech"

    def gathered(self, bench: Bench, clip: Clip, defence: Defence) -> Tensor:
        others = (bench.protected(c, defence) for c in bench.corpus.select("test", clip.speaker) if c != clip)
        return first_samples(others, POOL_S * FIT_RATE_HZ - len(clip.load()))


class MixedClean(Extension):
    """Adds `CLEAN_S` seconds that were never protected: from `defender` clips, which no verifier enrols."""

    name, label = "mixed_clean", "With 3 s of unprotected speech"

    def gathered(self, bench: Bench, clip: Clip, defence: Defence) -> Tensor:
        clean = bench.corpus.select("defender", clip.speaker)
        first = bench.seed_for(clip.id, self.name) % len(clean)
        return first_samples((c.load() for c in clean[first:] + clean[:first]), CLEAN_S * FIT_RATE_HZ)


def best_of_trials(bench: Bench, cloner: Cloner, defence: Defence, clips: int = BEST_OF) -> pd.DataFrame:
    """A row for each victim: of the clones of their first `clips` clips, the one that scores highest.

    This is the worst case, an attacker who may ask the verifier itself. On a bench with fewer clips the
    attack's name gives the smaller number.
    """
    trials = bench.subset(clips=clips).trials(cloner, defence).query("genuine")
    victims = trials.groupby("speaker", sort=False)
    return trials.loc[victims["score"].idxmax()].assign(attack=f"best_of_{victims.size().max()}")


class Beginning(Attack):
    """An attacker who has only the start of the clip."""

    def __init__(self, length_s: float) -> None:
        self.name, self.label, self.length_s = f"first_{length_s:g}s", f"The first {length_s:g} s", length_s

    def __call__(self, speech: Tensor) -> Tensor:
        return speech[: round(self.length_s * FIT_RATE_HZ)]
