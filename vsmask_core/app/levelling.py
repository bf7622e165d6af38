"""Keeping a short file as loud as it was.

The fit keeps a speaker's loudness on average, which suits a long recording. A few sentences can stray.
"""

from pathlib import Path

import numpy as np
import torch
from torchaudio.functional import loudness

from vsmask_core.media.decoding import Samples, open_recording
from vsmask_core.method.profile import Profile
from vsmask_core.method.protector import Protector

#: The trial holds the file in memory, so it is limited in samples over all channels too.
SHORT_S, MAX_SAMPLES = 30, 3_000_000
#: BS.1770 measures blocks of 0.4 s, and defines no loudness for more channels than this.
MIN_S, MAX_CHANNELS = 0.5, 5
TOLERANCE_LU = 0.5


def loudness_lufs(audio: Samples, rate_hz: int) -> float:
    """Of (samples, channels); NaN for silence."""
    channels = torch.from_numpy(audio).T
    # torchaudio's filters clip at full scale, and its gate takes a quiet recording for silence.
    peak = channels.abs().max()
    return float(loudness(0.5 * channels / peak, rate_hz) + 20 * peak.log10())


def loudness_trim(source: Path, profile: Profile, seed: int) -> float:
    """The one gain for the whole of `source` that brings its protected version near to its own loudness."""
    chunks: list[Samples] = []
    with open_recording(source) as recording:
        rate_hz, channels = recording.rate_hz, recording.channels
        longest_s = min(SHORT_S, MAX_SAMPLES / (rate_hz * channels))
        if (recording.duration_s or 0) > longest_s or channels > MAX_CHANNELS:
            return 1.0
        for chunk in recording.read(rate_hz):
            assert isinstance(chunk, np.ndarray)  # no other stream was asked for
            chunks.append(chunk)
            if sum(map(len, chunks)) > longest_s * rate_hz:  # the header gave no length, or a wrong one
                return 1.0
    raw = np.concatenate(chunks)
    if len(raw) < MIN_S * rate_hz:
        return 1.0
    protected = Protector(profile, rate_hz, channels, seed).feed(raw)
    change_lu = np.nan_to_num(loudness_lufs(protected, rate_hz) - loudness_lufs(raw, rate_hz))
    return float(10 ** (-change_lu / 20)) if abs(change_lu) > TOLERANCE_LU else 1.0
