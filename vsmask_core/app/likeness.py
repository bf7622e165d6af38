"""How much each moment of a recording sounds like each of its speakers."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.app.strangers import encoder
from vsmask_core.media.decoding import Samples
from vsmask_core.method.settings import FIT_RATE_HZ

FRAME_S = 0.05
FRAME_SAMPLES = round(FRAME_S * FIT_RATE_HZ)
#: The encoder hears 1.2 s at a time, every 0.4 s. Longer windows are surer of a voice, and blur its turns.
WINDOW_FRAMES, HOP_FRAMES = 24, 8
HOP_SAMPLES = HOP_FRAMES * FRAME_SAMPLES
#: Half a window, less half a hop: with this much silence around the audio, window i is centred on hop i.
MARGIN_SAMPLES = (WINDOW_FRAMES - HOP_FRAMES) * FRAME_SAMPLES // 2
SILENT_RMS = 1e-5
BATCH = 16


@torch.inference_mode()
def _scores(windows: Tensor, voices: Tensor) -> Tensor:
    """(windows, samples) to cosines, (windows, speakers). Silence scores 0."""
    scores, heard = torch.zeros(len(windows), len(voices)), (windows.std(1) > SILENT_RMS).nonzero()[:, 0]
    for start in range(0, len(heard), BATCH):
        batch = heard[start : start + BATCH]
        scores[batch] = F.normalize(encoder()(windows[batch])) @ voices.T
    return scores


def likeness(chunks: Iterable[Samples], voices: Tensor) -> tuple[Tensor, Tensor]:
    """Listen to (samples, tracks) at 16 kHz, of any length, for `voices`, (speakers, dimensions).

    Returns each frame's RMS, (tracks, frames), and for each hop the cosines of the window around it,
    (tracks, hops, speakers). Silence fills up the last hop.
    """
    window_samples = WINDOW_FRAMES * FRAME_SAMPLES
    levels, scores = [], []

    def hear(audio: Tensor) -> Tensor:
        """Returns what the next window still needs."""
        if audio.shape[1] < window_samples:
            return audio
        windows = audio.unfold(1, window_samples, HOP_SAMPLES)
        hops = windows[..., MARGIN_SAMPLES:-MARGIN_SAMPLES]
        levels.append(hops.reshape(len(audio), -1, FRAME_SAMPLES).std(2))
        scores.append(torch.stack([_scores(track, voices) for track in windows]))
        return audio[:, windows.shape[1] * HOP_SAMPLES :]

    held = torch.zeros(1, MARGIN_SAMPLES)
    for chunk in chunks:
        held = hear(torch.cat([held.expand(chunk.shape[1], -1), torch.from_numpy(chunk).T], 1))
    hear(F.pad(held, (0, MARGIN_SAMPLES + HOP_SAMPLES)))
    return torch.cat(levels, 1), torch.cat(scores, 1)
