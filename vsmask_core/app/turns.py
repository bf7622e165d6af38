"""Finding who speaks when, and giving each turn its speaker's profile.

Every sample belongs to some turn. A pause, an overlap or an unknown voice gets the likeliest profile.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.app.overhearing import FRAME_S, HOP_FRAMES, HOP_SAMPLES, overhear
from vsmask_core.app.skipping import Range
from vsmask_core.media.audio import mixing_weights
from vsmask_core.media.decoding import Samples, open_recording
from vsmask_core.method.profile import Profile
from vsmask_core.method.protector import Protector
from vsmask_core.method.settings import FIT_RATE_HZ

#: Channels are one mix if this share of their power is common to them. Otherwise each has turns of its own.
MIXED_ABOVE = 0.9
#: What a change of speaker must gain, in cosines summed over frames: in a pause, and amid loud speech.
PAUSE_COST, SPEECH_COST = 0.3, 1.0
#: A frame counts fully down to the first of these under the loud ones, and not at all from the second.
SPEECH_DB, PAUSE_DB = -15, -35
#: A voice differs from one recording to the next, so each voiceprint is moved toward the turns that it got,
#: and the turns are found again. The voiceprint counts as much as this many hops.
ROUNDS, VOICEPRINT_HOPS = 3, 10
FADE_S = 0.04


@dataclass(frozen=True)
class Turns:
    """Of one channel, or of all channels of a mix."""

    channels: slice
    #: Each frame's speaker, and how far it counts as speech, from 0 to 1.
    speakers: NDArray[np.int64]
    speech: NDArray[np.float32]


def _likeliest_path(scores: NDArray[np.float32], costs: NDArray[np.float32]) -> NDArray[np.int64]:
    """Viterbi: the speakers that gain most of `scores`, (frames, speakers), less the `costs` of changes."""
    totals = np.zeros(scores.shape[1])
    leaders, stayed = np.empty(len(scores), np.int64), np.empty(scores.shape, bool)
    for frame, (score, cost) in enumerate(zip(scores, costs, strict=True)):
        leaders[frame] = totals.argmax()
        changed = totals[leaders[frame]] - cost
        stayed[frame] = totals >= changed
        totals = np.maximum(totals, changed) + score
    path, speaker = np.empty_like(leaders), totals.argmax()
    for frame in reversed(range(len(scores))):
        path[frame] = speaker
        speaker = speaker if stayed[frame, speaker] else leaders[frame]
    return path


def _turns(channels: slice, levels: Tensor, heard: Tensor, voices: Tensor, skip: Sequence[Range]) -> Turns:
    """From one track's `overhear`."""
    power, times_s = levels.square().numpy(), FRAME_S * np.arange(len(levels))
    for start_s, end_s in skip:
        power[(start_s <= times_s) & (times_s < end_s)] = 0
    # Speakers differ in level, so a frame is measured against the loudest within a second of it.
    loud = np.lib.stride_tricks.sliding_window_view(np.pad(power, 20), 41).max(1)
    level_db = 10 * np.log10((power + 1e-20) / np.maximum(loud, 0.01 * np.quantile(loud, 0.9) + 1e-10))
    speech = np.interp(level_db, [PAUSE_DB, SPEECH_DB], [0, 1]).astype(np.float32)
    # A change falls between two frames, and is cheap only if both are quiet.
    costs = PAUSE_COST + (SPEECH_COST - PAUSE_COST) * np.maximum(speech, np.roll(speech, 1))
    adapted = voices
    for _ in range(ROUNDS):
        scores = F.interpolate((adapted @ heard.T)[None], scale_factor=HOP_FRAMES, mode="linear")[0].T.numpy()
        speakers = _likeliest_path(scores * speech[:, None], costs)
        shares = torch.from_numpy((speakers == np.arange(len(voices))[:, None]) * speech)
        adapted = F.normalize(VOICEPRINT_HOPS * voices + F.avg_pool1d(shares, HOP_FRAMES) @ heard)
    return Turns(channels, speakers, speech)


def _mix(path: Path) -> Samples | None:
    """The weights, (channels, 1), that make one track of the channels. None if they hold different things."""
    with open_recording(path) as recording:
        if recording.channels == 1:
            return np.ones((1, 1), np.float32)
        covariance = np.sum([(chunk.T @ chunk).astype(float) for chunk in recording.read(FIT_RATE_HZ)], 0)
    # Each channel counts alike, or a quiet speaker's own channel would pass for a part of a mix.
    rms = np.sqrt(covariance.diagonal()) + 1e-10
    shares = np.linalg.eigvalsh(covariance / np.outer(rms, rms))
    return mixing_weights(covariance)[:, None] if shares[-1] > MIXED_ABOVE * shares.sum() else None


def find_turns(path: Path, voices: Tensor, skip: Sequence[Range] = ()) -> list[Turns]:
    """Who of `voices`, (speakers, dimensions), speaks when, outside the ranges to `skip`."""
    weights = _mix(path)
    with open_recording(path) as recording:
        chunks = recording.read(FIT_RATE_HZ, 32 * HOP_SAMPLES)
        tracks = overhear(chunk if weights is None else chunk @ weights for chunk in chunks)
    return [
        _turns(slice(index, index + 1) if weights is None else slice(None), levels, heard, voices, skip)
        for index, (levels, heard) in enumerate(zip(*tracks, strict=True))
    ]


def talking_times(tracks: Sequence[Turns], names: Sequence[str]) -> str:
    """For the user to check against what they know of the recording."""
    parts = []
    for number, turns in enumerate(tracks, 1):
        times_s = FRAME_S * np.bincount(turns.speakers, turns.speech > 0, len(names))
        shares = [f"{timedelta(seconds=round(s))} to {name}" for name, s in zip(names, times_s, strict=True)]
        parts.append(", ".join(shares) + f" in channel {number}" * (len(tracks) > 1))
    return f"the speech went {'; '.join(parts)}."


class TurnProtector:
    """A `Protector` for several speakers. Each profile hears its own turns only, as it did in its fit.

    The stream starts `position` samples into the recording.
    """

    def __init__(
        self,
        profiles: Sequence[Profile],
        tracks: Sequence[Turns],
        rate_hz: int,
        channels: int,
        seed: int | None,
        position: int,
    ) -> None:
        self.rate_hz, self.position = rate_hz, position
        self.streams: list[tuple[slice, Protector, np.ndarray, np.ndarray]] = []
        for turns in tracks:
            changes = np.flatnonzero(np.diff(turns.speakers)) + 1
            # Each change is a cross-fade between two protected versions, from the one corner to the other.
            corners_s = np.r_[0, (FRAME_S * changes[:, None] + [-FADE_S / 2, FADE_S / 2]).ravel()]
            speakers = np.r_[turns.speakers[0], turns.speakers[np.c_[changes - 1, changes]].ravel()]
            for speaker in np.unique(speakers):
                own_seed = None if seed is None else seed + len(self.streams)
                protector = Protector(
                    profiles[speaker],
                    rate_hz,
                    len(range(channels)[turns.channels]),
                    own_seed,
                    allow_failed=True,
                )
                self.streams.append((turns.channels, protector, corners_s, speakers == speaker))

    def feed(self, chunk: Samples) -> Samples:
        """Protect the next (samples, channels)."""
        times_s = np.arange(self.position, self.position + len(chunk)) / self.rate_hz
        self.position += len(chunk)
        output = np.zeros_like(chunk)
        for channels, protector, corners_s, is_own in self.streams:
            weights = np.interp(times_s, corners_s, is_own).astype(np.float32)
            own = weights > 0
            output[own, channels] += weights[own, None] * protector.feed(chunk[own, channels])
        return output
