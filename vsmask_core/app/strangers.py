"""Noticing speech that is not the profile's speaker's. It gets filtered, but the filter does not hide it."""

import math
from collections.abc import Iterable
from datetime import timedelta
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torchaudio.functional import resample

from vsmask_core.media.activity import holds_speech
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
#: Pieces of the first length start at multiples of the second.
PIECE_S, STEP_S = 3, 4
# Listening to everything would halve the speed, so the pieces thin out to one in half a minute.
MAX_GAP_S = 30

#: A speaker's unit embedding, by the name of the encoder that heard it.
Voiceprint = dict[str, list[float]]


@cache
def encoder() -> CompactEncoder:
    return CompactEncoder.load(shipped_path(ENCODER))


def voiceprint(speech: Tensor) -> Voiceprint:
    """What a profile keeps of its speaker's speech, (samples,) at 16 kHz."""
    return {ENCODER: encoder().enrol(spread_pieces(speech, PIECE_S * FIT_RATE_HZ, 40)).tolist()}


class StrangerWatch:
    """Samples a recording as it streams past. Without a voiceprint it notices nothing."""

    def __init__(self, voiceprints: Voiceprint, rate_hz: int, others: Iterable[Voiceprint] = ()) -> None:
        """`others` are those of further speakers who have a profile."""
        self.voices = [known[ENCODER] for known in (voiceprints, *others) if ENCODER in known]
        self.rate_hz = rate_hz
        self.next_s = 0.0
        self.position = self.heard = 0
        self.held = np.empty(0, np.float32)
        self.strangers_s: list[float] = []

    def hear(self, chunk: Samples) -> None:
        """The next (samples, channels), of any length."""
        piece_samples = PIECE_S * self.rate_hz
        while self.voices:
            wanted = max(0, round(self.next_s * self.rate_hz) + len(self.held) - self.position)
            part = chunk[wanted : wanted + piece_samples - len(self.held)]
            used = min(len(chunk), wanted + len(part))
            self.held = np.concatenate([self.held, part]) if len(self.held) else part.copy()
            chunk, self.position = chunk[used:], self.position + used
            if len(self.held) < piece_samples:
                return
            piece, self.held = self.held, self.held[:0]
            self._judge(torch.from_numpy(to_mono(piece)))

    def _judge(self, mono: Tensor) -> None:
        start_s, self.next_s = self.next_s, self.next_s + STEP_S
        if not holds_speech(mono, self.rate_hz, clearly=True):
            return
        self.heard += 1
        self.next_s = start_s + STEP_S * max(1, math.ceil(min(MAX_GAP_S, start_s / 4) / STEP_S))
        voice = encoder().embed([resample(mono, self.rate_hz, FIT_RATE_HZ)])[0]
        if (torch.tensor(self.voices) @ voice).max() < STRANGER_BELOW:
            self.strangers_s.append(start_s)

    @property
    def finding(self) -> str | None:
        if not self.strangers_s:
            return None
        return (
            f"{len(self.strangers_s)} of {self.heard} sampled stretches, the first at "
            f"{timedelta(seconds=round(self.strangers_s[0]))}, do not sound like the profile's speaker. "
            "Another voice is not protected: each speaker needs a profile of their own."
        )
