"""Leaving music alone, once it is clear that none of the speakers talks in it."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from vsmask_core.app.cast import Cast
from vsmask_core.app.likeness import HOP_SAMPLES, likeness
from vsmask_core.errors import VSMaskError
from vsmask_core.media.decoding import Samples, open_recording
from vsmask_core.method.settings import FIT_RATE_HZ

#: Its start and end in seconds. The end may be `math.inf`.
Range = tuple[float, float]
HEARD_ABOVE = 0.3
#: The encoder needs about this much to know a voice.
MIN_RANGE_S = 1
#: The fades lie inside the range, so that nothing outside it is raw.
FADE_S = 0.05


def _clock(time_s: float) -> str:
    minutes, seconds = divmod(round(time_s, 1), 60)
    return f"{minutes:.0f}:{seconds:04.1f}"


def checked_ranges(ranges: Iterable[Range]) -> list[Range]:
    """In order, with those that touch made one."""
    merged: list[Range] = []
    for start_s, end_s in sorted(ranges):
        if not 0 <= start_s <= end_s - MIN_RANGE_S:
            raise VSMaskError(
                f"Cannot skip from {start_s:g} s to {end_s:g} s. "
                f"Give a start and an end that is at least {MIN_RANGE_S} s later."
            )
        if merged and start_s <= merged[-1][1]:
            start_s, end_s = merged[-1][0], max(end_s, merged.pop()[1])
        merged.append((start_s, end_s))
    return merged


def _excerpt(path: Path, start_s: float, end_s: float) -> Iterator[Samples]:
    position, start = 0, round(start_s * FIT_RATE_HZ)
    with open_recording(path) as recording:
        for chunk in recording.read(FIT_RATE_HZ):
            left = min(end_s * FIT_RATE_HZ - position, len(chunk))
            if left <= 0:
                return
            if position + len(chunk) > start:
                yield chunk[max(0, start - position) : round(left)]
            position += len(chunk)
    if position <= start:
        raise VSMaskError(
            f"{path} ends at {_clock(position / FIT_RATE_HZ)}, before the skip at {_clock(start_s)}."
        )


def refuse_speech(path: Path, ranges: Sequence[Range], cast: Cast) -> None:
    """Raise if one of the speakers is heard in a range, in any channel."""
    for start_s, end_s in ranges:
        scores = likeness(_excerpt(path, start_s, end_s), cast.voices())[1].amax(0)
        if len(heard := (scores.amax(1) > HEARD_ABOVE).nonzero()[:, 0]):
            first_s, last_s = (
                start_s + int(hop) * HOP_SAMPLES / FIT_RATE_HZ for hop in (heard[0], heard[-1] + 1)
            )
            raise VSMaskError(
                f"The speaker of {cast.names[int(scores.amax(0).argmax())]} is heard in {path} between "
                f"{_clock(first_s)} and {_clock(last_s)}, which --skip would leave unprotected. "
                "Skip only what holds no speech."
            )


class Skipper:
    """Puts the raw audio back in `ranges`."""

    def __init__(self, ranges: Sequence[Range], rate_hz: int) -> None:
        self.ranges, self.rate_hz, self.position = ranges, rate_hz, 0

    def feed(self, raw: Samples, protected: Samples) -> tuple[Samples, Samples]:
        """From the next (samples, channels) of each: the raw audio outside the ranges, and the output."""
        first, self.position = self.position, self.position + len(raw)
        for start_s, end_s in self.ranges:
            if start_s * self.rate_hz < self.position and end_s * self.rate_hz > first:
                times_s = np.arange(first, self.position)[:, None] / self.rate_hz
                # A range that opens the file has nothing to fade from.
                inside_s = np.minimum(times_s - start_s if start_s else np.inf, end_s - times_s)
                kept = np.clip(inside_s / FADE_S, 0, 1).astype(np.float32)
                raw, protected = raw * (1 - kept), raw * kept + protected * (1 - kept)
        return raw, protected
