"""DNSMOS: a network's guess at listeners' opinion of a clip. Unlike PESQ it needs no raw clip."""

from functools import partial
from importlib.metadata import version

import numpy as np
import pandas as pd
from torch import Tensor

from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.study.bench import Bench
from vsmask_core.study.cache import remembered
from vsmask_core.study.defences import Defence

#: The model's one window. A shorter clip is repeated to fill it, and a longer one is cut.
WINDOW_SAMPLES = round(9.01 * FIT_RATE_HZ)


def dnsmos(clip: Tensor) -> float:
    """P.835's overall score, from 1 to 5, of 16 kHz (samples,) within ±1."""
    from speechmos.dnsmos import run  # takes seconds to import

    return float(run(np.resize(clip.numpy(), WINDOW_SAMPLES), FIT_RATE_HZ)["ovrl_mos"])


def _rows(bench: Bench, defence: Defence) -> pd.DataFrame:
    model_print, rows = f"{version('speechmos')} {WINDOW_SAMPLES}", []
    for clip in bench.clips:
        audio = bench.protected(clip, defence)
        rows.append(
            {"clip": clip.id, "dnsmos": remembered("dnsmos", model_print, audio, partial(dnsmos, audio))}
        )
    return pd.DataFrame(rows)


def rated_quality(bench: Bench, defence: Defence, rated_clips: int) -> pd.DataFrame:
    """`bench.quality`, with DNSMOS for each speaker's first `rated_clips`, or for all at 0. It is slow."""
    rated = bench.subset(clips=rated_clips).for_each_speaker(_rows, defence)
    return bench.quality(defence).merge(rated, how="left", on="clip", validate="one_to_one")
