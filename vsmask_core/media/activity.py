"""Telling speech from pauses, hum and hiss, by its level alone."""

import torch
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.method.settings import FIT_RATE_HZ

SILENT_RMS = 1e-4


def _frames(audio: Tensor, frame_samples: int) -> Tensor:
    """(samples,) to its whole frames, (frames, samples)."""
    return audio[: len(audio) // frame_samples * frame_samples].reshape(-1, frame_samples)


def holds_speech(audio: Tensor, rate_hz: int = FIT_RATE_HZ, *, clearly: bool = False) -> bool:
    """Whether (samples,) is loud for much of the time and dips between syllables.

    `clearly` asks for enough speech, and little enough noise, to say whose voice it is.
    """
    if not len(frames := _frames(audio, rate_hz // 20)):
        return False
    quiet, usual, loud = frames.std(1).quantile(torch.tensor([0.1, 0.6, 0.95]))
    least_share, above_dips = (0.15, usual) if clearly else (0.1, loud)
    return bool(usual > max(SILENT_RMS, least_share * loud) and above_dips > 2 * quiet)


def without_pauses(clip: Tensor) -> Tensor:
    """16 kHz (samples,) with its long pauses cut short. Of silence nothing is left."""
    frames = _frames(clip, FIT_RATE_HZ // 10)
    if not len(frames) or not (level := frames.std(1)).max() > SILENT_RMS:
        return clip[:0]
    # Within 30 dB of the loud frames counts as speech, and so do 0.2 s on either side.
    active = level > 0.03 * level[level > 0.01 * level.max()].quantile(0.9)
    return frames[F.max_pool1d(active[None].float(), 5, 1, 2)[0].bool()].flatten()
