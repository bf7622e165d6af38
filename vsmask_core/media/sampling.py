"""Taking speech from all over recordings of any length, in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vsmask_core.media.activity import holds_speech
from vsmask_core.media.audio import to_mono
from vsmask_core.media.decoding import open_recording
from vsmask_core.method.settings import FIT_RATE_HZ

PIECE_S = 5


def pieces(path: Path) -> Iterator[Tensor]:
    """The recording as mono (samples,) at 16 kHz, `PIECE_S` at a time. The last may be shorter."""
    with open_recording(path) as recording:
        for chunk in recording.read(FIT_RATE_HZ, PIECE_S * FIT_RATE_HZ):
            yield torch.from_numpy(to_mono(chunk))


def spread[Item](items: Iterable[Item], count: int) -> tuple[list[Item], int]:
    """Up to `count` items, evenly spaced, and how many there were. At most twice `count` are held."""
    kept: list[Item] = []
    stride, found = 1, 0
    for item in items:
        if found % stride == 0:
            kept.append(item)
        found += 1
        # A header may state no length or a wrong one, so the spacing widens as the items go on.
        if len(kept) > 2 * count:
            kept, stride = kept[::2], 2 * stride
    places = np.linspace(0, len(kept) - 1, min(count, len(kept))).round().astype(int)
    return [kept[place] for place in places], found


def _whole(paths: Sequence[Path], limit_s: int) -> list[Tensor] | None:
    clips, left = [], limit_s * FIT_RATE_HZ
    for path in paths:
        with open_recording(path) as recording:
            # A recording is mixed down in one go, unless it has so many channels that it would not fit.
            for chunk in recording.read(FIT_RATE_HZ, 2 * limit_s * FIT_RATE_HZ // recording.channels):
                if (left := left - len(chunk)) < 0:
                    return None
                clips.append(torch.from_numpy(to_mono(chunk)))
    return clips


def read_spread(paths: Sequence[Path], limit_s: int = 600) -> list[Tensor]:
    """Clips (samples,) at 16 kHz, of `limit_s` at most in all.

    Recordings that fit come whole. Otherwise each clip joins one recording's share of pieces with speech,
    which are spread evenly over all of them.
    """
    if (clips := _whole(paths, limit_s)) is not None:
        return clips
    spoken = ((path, piece) for path in paths for piece in pieces(path) if holds_speech(piece))
    chosen, _ = spread(spoken, limit_s // PIECE_S)
    return [torch.cat([piece for _, piece in own]) for _, own in groupby(chosen, lambda pair: pair[0])]
