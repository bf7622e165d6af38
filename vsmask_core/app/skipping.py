"""Leaving music alone, once it is clear that nobody talks in it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.errors import VSMaskError
from vsmask_core.media.decoding import Samples, open_recording
from vsmask_core.method.settings import FIT_RATE_HZ

#: Its start and end in seconds. The end may be `math.inf`.
Range = tuple[float, float]
#: Silero VAD's frame, and its own defaults: a probability above a half for a quarter of a second is speech.
FRAME_SAMPLES, SPEECH_ABOVE, MIN_SPEECH_FRAMES = 512, 0.5, 8
#: Speech in a shorter range could not be told.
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


def _frames(path: Path, start_s: float, end_s: float) -> Iterator[tuple[float, Samples]]:
    """Each frame of the range, (samples, channels) at 16 kHz, after the time at which it starts."""
    time_s = 0.0
    with open_recording(path) as recording:
        for frame in recording.read(FIT_RATE_HZ, FRAME_SAMPLES):
            if time_s >= end_s:
                return
            if time_s >= start_s:
                yield time_s, frame
            time_s += len(frame) / FIT_RATE_HZ
    if time_s <= start_s:
        raise VSMaskError(f"{path} ends at {_clock(time_s)}, before the skip at {_clock(start_s)}.")


def _detector() -> Callable[[Tensor, int], Tensor]:
    """The speaker encoder cannot do this job: it scores music as high as a speaker who talks over it."""
    cores = torch.get_num_threads()
    from silero_vad import load_silero_vad

    torch.set_num_threads(cores)  # the import sets it to 1
    return load_silero_vad(onnx=True)


@torch.no_grad()
def refuse_speech(path: Path, ranges: Sequence[Range]) -> None:
    """Raise if anyone is heard talking in a range, in any channel."""
    for start_s, end_s in ranges:
        detector, run, heard_s = _detector(), 0, []
        for time_s, frame in _frames(path, start_s, end_s):
            channels = F.pad(torch.from_numpy(frame).T, (0, FRAME_SAMPLES - len(frame)))
            run = run + 1 if detector(channels, FIT_RATE_HZ).max() > SPEECH_ABOVE else 0
            if run >= MIN_SPEECH_FRAMES:
                heard_s += [time_s - (run - 1) * FRAME_SAMPLES / FIT_RATE_HZ, time_s]
        if heard_s:
            raise VSMaskError(
                f"Someone talks or sings in {path} between {_clock(heard_s[0])} and {_clock(heard_s[-1])}, "
                "which --skip would leave unprotected. Skip only what holds no voice."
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
