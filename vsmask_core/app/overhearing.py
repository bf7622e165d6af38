"""The level and the voice of each moment of a recording."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.app.strangers import encoder
from vsmask_core.media.decoding import Samples
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.speakers.compact import EMBEDDING_SIZE

FRAME_S = 0.05
FRAME_SAMPLES = round(FRAME_S * FIT_RATE_HZ)
#: The encoder hears 0.8 s at a time, every 0.2 s. Longer windows are surer of a voice, and blur its turns.
WINDOW_FRAMES, HOP_FRAMES = 16, 4
HOP_SAMPLES = HOP_FRAMES * FRAME_SAMPLES
#: Half a window, less half a hop: with this much silence around the audio, window i is centred on hop i.
MARGIN_SAMPLES = (WINDOW_FRAMES - HOP_FRAMES) * FRAME_SAMPLES // 2
SILENT_RMS = 1e-5
BATCH = 16


@torch.no_grad()
def _voices(windows: Tensor) -> Tensor:
    """(windows, samples) to unit embeddings, (windows, dimensions). Silence gets zeros."""
    voices, heard = torch.zeros(len(windows), EMBEDDING_SIZE), (windows.std(1) > SILENT_RMS).nonzero()[:, 0]
    for start in range(0, len(heard), BATCH):
        batch = heard[start : start + BATCH]
        voices[batch] = F.normalize(encoder()(windows[batch]))
    return voices


def overhear(chunks: Iterable[Samples]) -> tuple[Tensor, Tensor]:
    """Listen to (samples, tracks) at 16 kHz, of any length.

    Returns each frame's RMS, (tracks, frames), and for each hop the voice in the window around it,
    (tracks, hops, dimensions). Silence fills up the last hop.
    """
    window_samples = WINDOW_FRAMES * FRAME_SAMPLES
    levels, voices = [], []

    def hear(audio: Tensor) -> Tensor:
        """Returns what the next window still needs."""
        if audio.shape[1] < window_samples:
            return audio
        windows = audio.unfold(1, window_samples, HOP_SAMPLES)
        hops = windows[..., MARGIN_SAMPLES:-MARGIN_SAMPLES]
        levels.append(hops.reshape(len(audio), -1, FRAME_SAMPLES).std(2))
        voices.append(torch.stack([_voices(track) for track in windows]))
        return audio[:, windows.shape[1] * HOP_SAMPLES :]

    held = torch.zeros(1, MARGIN_SAMPLES)
    for chunk in chunks:
        held = hear(torch.cat([held.expand(chunk.shape[1], -1), torch.from_numpy(chunk).T], 1))
    hear(F.pad(held, (0, MARGIN_SAMPLES + HOP_SAMPLES)))
    return torch.cat(levels, 1), torch.cat(voices, 1)
