"""Defences that know nothing of the speaker: what damage alone achieves."""

import torch
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.method.bands import BAND_COUNT, PAPER_WEIGHTS, band_limits_db
from vsmask_core.method.settings import STRENGTH_RANGE_DB, blocks
from vsmask_core.study.defences.base import Defence
from vsmask_core.study.defences.filtering import BLOCK_SAMPLES, equalised


class Noise(Defence):
    """White noise, `snr_db` under the clip's level."""

    name, label, strength_range = "noise", "White noise", (40, 0)

    def __init__(self, snr_db: float = 10.0, suffix: str = "") -> None:
        self.snr_db = snr_db
        self.suffixed(suffix)

    def protect(self, clip: Tensor, seed: int) -> Tensor:
        noise = torch.randn(len(clip), generator=torch.Generator().manual_seed(seed))
        return clip + noise * clip.std() * 10 ** (-self.snr_db / 20)


class RandomFilter(Defence):
    """VSMask's filter with gains drawn afresh every `hold_s`: what the damage alone achieves, without aim."""

    name, label, strength_range = "random_filter", "Random filter", STRENGTH_RANGE_DB

    def __init__(self, strength_db: float = 8.0, hold_s: float = 0.08, suffix: str = "") -> None:
        self.strength_db, self.hold_s = strength_db, hold_s
        self.suffixed(suffix)

    def protect(self, clip: Tensor, seed: int) -> Tensor:
        count = 2 + len(clip) // BLOCK_SAMPLES
        knots = torch.randn(
            1, BAND_COUNT, 2 + count // blocks(self.hold_s), generator=torch.Generator().manual_seed(seed)
        )
        shares = F.interpolate(2 * knots, count, mode="linear")[0].T.tanh()
        return equalised(clip[None], band_limits_db(self.strength_db, PAPER_WEIGHTS) * shares)[0]
