"""A few stretches of speech from all over a recording of any length, in bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vsmask_core.media.audio import to_mono
from vsmask_core.media.decoding import Samples, open_recording
from vsmask_core.method.settings import FIT_RATE_HZ

STRETCH_S = 5
LONGEST_READ_S = 4 * 3600
FRAME_SAMPLES = FIT_RATE_HZ // 20


@dataclass(frozen=True)
class Stretch:
    start_s: int
    #: Each (samples,) at 16 kHz. The lead-in is the audio just before, and is empty at the file's start.
    lead_in: Tensor
    speech: Tensor


@dataclass(frozen=True)
class Sample:
    stretches: list[Stretch]
    #: How many stretches with speech they were taken from, in how much audio, and whether that was all.
    found: int
    read_s: float
    whole: bool


def _holds_speech(audio: Tensor) -> bool:
    """Whether the level moves as speech does, unlike hum or hiss, and is up for a good part of the time.

    Laxer than the strangers' rule, which would find no speech to audit under loud noise.
    """
    levels = audio.unfold(0, FRAME_SAMPLES, FRAME_SAMPLES).std(1)
    quiet, usual, loud = levels.quantile(torch.tensor([0.1, 0.6, 0.95]))
    return bool(usual > 1e-4 and usual > 0.1 * loud and loud > 2 * quiet)


def _pieces(path: Path) -> Iterator[Tensor]:
    """The recording as mono (samples,) at 16 kHz, a stretch at a time. The last may be shorter."""
    samples = STRETCH_S * FIT_RATE_HZ
    with open_recording(path) as recording:
        held: Samples = np.empty((0, recording.channels), np.float32)
        for chunk in recording.read(FIT_RATE_HZ):
            held = np.concatenate([held, np.asarray(chunk)])
            while len(held) >= samples:
                yield torch.from_numpy(to_mono(held[:samples]))
                held = held[samples:]
    yield torch.from_numpy(held[:, 0])


def sample_stretches(path: Path, count: int) -> Sample:
    """Up to `count` stretches that do not overlap, spread evenly over those that hold speech."""
    kept: list[Stretch] = []
    stride, found, read_s, whole, lead_in = 1, 0, 0.0, True, torch.zeros(0)
    for piece in _pieces(path):
        if read_s >= LONGEST_READ_S and len(piece):
            whole = False
            break
        if len(piece) == STRETCH_S * FIT_RATE_HZ and _holds_speech(piece):
            if found % stride == 0:
                kept.append(Stretch(round(read_s), lead_in, piece))
            found += 1
            # A header may state no length or a wrong one, so the spacing widens as the file goes on.
            if len(kept) > 2 * count:
                kept, stride = kept[::2], 2 * stride
        lead_in, read_s = piece, read_s + len(piece) / FIT_RATE_HZ
    places = np.linspace(0, len(kept) - 1, min(count, len(kept))).round().astype(int)
    return Sample([kept[place] for place in places], found, read_s, whole)
