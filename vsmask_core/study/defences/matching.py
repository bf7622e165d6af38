"""Setting a defence's strength so that it costs as much intelligibility as another."""

import math
from collections.abc import Callable
from functools import cache

import pandas as pd
from pystoi import stoi
from scipy.optimize import brentq

from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.study.bench import Bench
from vsmask_core.study.defences import Defence

#: Near enough to stop. Each try of a fitted defence costs a fit for every speaker.
TOLERANCE_STOI = 0.002
#: About the length of a test clip. It sets the share that the header covers, and bounds the cost of PGD.
MATCHED_S = 6


def _stoi_rows(bench: Bench, defence: Defence, clips: int) -> pd.DataFrame:
    (speaker,), scores = bench.speakers, []
    for clip in bench.corpus.select("defender", speaker)[:clips]:
        raw = clip.load()[: MATCHED_S * FIT_RATE_HZ]
        protected = bench.protections.protect(speaker, defence, raw, bench.seed_for(clip.id))
        scores.append(stoi(raw.numpy(), protected.numpy(), FIT_RATE_HZ))
    return pd.DataFrame({"stoi": scores})


def matched(
    bench: Bench,
    make: Callable[[float], Defence],
    weakest: float,
    strongest: float,
    like: Defence,
    clips: int = 3,
) -> Defence:
    """`make(setting)` for the setting, between the two given, at which the mean STOI equals that of `like`.

    It is chosen on the first `clips` of each speaker's `defender` clips, never on test clips. If no setting
    matches, the nearer end is taken.
    """
    target = bench.for_each_speaker(_stoi_rows, like, clips)["stoi"].mean()

    @cache
    def surplus_at(setting: float) -> float:
        surplus = bench.for_each_speaker(_stoi_rows, make(setting), clips)["stoi"].mean() - target
        return 0.0 if abs(surplus) < TOLERANCE_STOI else surplus

    if surplus_at(strongest) >= 0:
        return make(strongest)
    if surplus_at(weakest) <= 0:
        return make(weakest)
    # Rounded to about a hundredth of the range, so that a later run finds the same settings cached.
    digits = 2 - math.floor(math.log10(abs(strongest - weakest)))
    found = brentq(lambda setting: surplus_at(round(setting, digits)), weakest, strongest, xtol=10**-digits)
    return make(round(found, digits))
