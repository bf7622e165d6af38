"""A few stretches of speech from all over a recording of any length, in bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from vsmask_core.media.activity import holds_speech
from vsmask_core.media.sampling import PIECE_S, pieces, spread
from vsmask_core.method.settings import FIT_RATE_HZ

STRETCH_S = PIECE_S
LONGEST_READ_S = 4 * 3600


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


def sample_stretches(path: Path, count: int) -> Sample:
    """Up to `count` stretches that do not overlap, spread evenly over those that hold speech."""
    read_s, whole = 0.0, True

    def spoken() -> Iterator[Stretch]:
        nonlocal read_s, whole
        lead_in = torch.zeros(0)
        for piece in pieces(path):
            if read_s >= LONGEST_READ_S:
                whole = False
                return
            if len(piece) == STRETCH_S * FIT_RATE_HZ and holds_speech(piece):
                yield Stretch(round(read_s), lead_in, piece)
            lead_in, read_s = piece, read_s + len(piece) / FIT_RATE_HZ

    stretches, found = spread(spoken(), count)
    return Sample(stretches, found, read_s, whole)
