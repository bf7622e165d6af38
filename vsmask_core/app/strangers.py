"""Noticing speech that is not the profile's speaker's. It gets filtered, but the filter does not hide it."""

from datetime import timedelta
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torchaudio.functional import resample

from vsmask_core.media.audio import to_mono
from vsmask_core.media.decoding import Samples
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.shipped import shipped_path
from vsmask_core.speakers.compact import CompactEncoder
from vsmask_core.training.objective import spread_pieces

#: The shipped encoder that loads without SpeechBrain.
ENCODER = "surrogate_resnet"
#: Far under a verifier's threshold, so that the speaker in another room is not taken for a stranger.
STRANGER_BELOW = 0.2
PIECE_S = 3
# Listening to everything would halve the speed, so the pieces thin out to one in half a minute.
MAX_GAP_S = 30


@cache
def _encoder() -> CompactEncoder:
    return CompactEncoder.load(shipped_path(ENCODER))


def voiceprint(speech: Tensor) -> dict[str, list[float]]:
    """What a profile keeps of its speaker's speech, (samples,) at 16 kHz, by the encoder that heard it."""
    return {ENCODER: _encoder().enrol(spread_pieces(speech, PIECE_S * FIT_RATE_HZ, 40)).tolist()}


class StrangerWatch:
    """Samples a recording as it streams past. Without a voiceprint it notices nothing."""

    def __init__(self, voiceprints: dict[str, list[float]], rate_hz: int) -> None:
        self.own, self.rate_hz = voiceprints.get(ENCODER), rate_hz
        self.position_s = self.next_s = 0.0
        self.heard = 0
        self.held = np.empty(0, np.float32)
        self.strangers_s: list[float] = []

    def hear(self, chunk: Samples) -> None:
        """The next (samples, channels). Many channels come in short chunks, which add up to a piece."""
        if self.own is not None and self.position_s >= self.next_s and len(chunk) > 1:
            self.held = np.concatenate([self.held, to_mono(chunk)])
        self.position_s += len(chunk) / self.rate_hz
        if len(self.held) < PIECE_S * self.rate_hz:
            return
        start_s = max(0.0, self.position_s - len(self.held) / self.rate_hz)
        mono, self.held = torch.from_numpy(self.held[: PIECE_S * self.rate_hz]), self.held[:0]
        levels = mono.unfold(0, self.rate_hz // 20, self.rate_hz // 20).std(1)
        # Speech is loud for much of the time and dips between syllables, unlike a pause or a hum.
        quiet, usual, loud = levels.quantile(torch.tensor([0.1, 0.6, 0.95]))
        if usual <= 2 * quiet or usual < 0.15 * loud:
            return
        self.heard, self.next_s = self.heard + 1, start_s + min(MAX_GAP_S, start_s / 4)
        voice = _encoder().embed([resample(mono, self.rate_hz, FIT_RATE_HZ)])[0]
        if voice @ torch.tensor(self.own) < STRANGER_BELOW:
            self.strangers_s.append(start_s)

    @property
    def finding(self) -> str | None:
        if not self.strangers_s:
            return None
        return (
            f"{len(self.strangers_s)} of {self.heard} sampled stretches, the first at "
            f"{timedelta(seconds=round(self.strangers_s[0]))}, do not sound like the profile's speaker. "
            "Another voice is not protected: give each speaker's track their own profile."
        )
