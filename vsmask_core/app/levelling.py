"""Keeping a short file as loud as it was.

The fit keeps a speaker's loudness on average, which suits a long recording. A few sentences can stray.
"""

import numpy as np
import torch
from torchaudio.functional import loudness

from vsmask_core.media.decoding import Samples

SHORT_S = 30
#: BS.1770 measures blocks of 0.4 s, and defines no loudness for more channels than this.
MIN_S, MAX_CHANNELS = 0.5, 5
TOLERANCE_LU = 0.5


def loudness_lufs(audio: Samples, rate_hz: int) -> float:
    """Of (samples, channels); NaN for silence."""
    channels = torch.from_numpy(audio).T
    # torchaudio's filters clip at full scale, and its gate takes a quiet recording for silence.
    peak = channels.abs().max()
    return float(loudness(0.5 * channels / peak, rate_hz) + 20 * peak.log10())


def loudness_trim(raw: Samples, protected: Samples, rate_hz: int) -> float:
    """The one gain that brings a whole file, (samples, channels), back near to its own loudness."""
    if not MIN_S <= len(raw) / rate_hz <= SHORT_S or raw.shape[1] > MAX_CHANNELS:
        return 1.0
    change_lu = np.nan_to_num(loudness_lufs(protected, rate_hz) - loudness_lufs(raw, rate_hz))
    return float(10 ** (-change_lu / 20)) if abs(change_lu) > TOLERANCE_LU else 1.0
