"""Nearest-neighbour voice conversion: say each source frame with the reference's most similar frames."""

import torch
from torch import Tensor
from torch.nn import functional as F
from torchaudio.transforms import GriffinLim, Spectrogram

from vsmask_core.cloners.wav2vec2 import HOP_SAMPLES, HUB_ID, Wav2vec2Cloner, load_wav2vec2, shared_features

MATCH_LAYER = 4


def nearest_frames(source: Tensor, reference: Tensor, neighbours: int) -> Tensor:
    """Features (frames, 768) to the indices of the closest reference frames, (source frames, neighbours)."""
    # Removing each recording's mean removes much of its speaker, which leaves the sounds to match on.
    source, reference = (F.normalize(features - features.mean(0)) for features in (source, reference))
    return (source @ reference.T).topk(min(neighbours, len(reference))).indices


class KnnFrames(Wav2vec2Cloner):
    """Pastes the matched frames of the reference's spectrogram. It has no training and no speaker encoder."""

    name = "knn_frames"

    def __init__(self, wav2vec2: str = HUB_ID, neighbours: int = 2) -> None:
        self.model, self.neighbours = load_wav2vec2(wav2vec2), neighbours
        self.magnitude = Spectrogram(640, hop_length=HOP_SAMPLES // 2, power=1, pad_mode="constant")
        self.griffin_lim = GriffinLim(640, 32, hop_length=HOP_SAMPLES // 2, power=1, rand_init=False)

    def clone(self, reference: Tensor, source: Tensor, text: str) -> Tensor:
        wanted, offered = (
            shared_features(self.model, audio, [MATCH_LAYER])[0] for audio in (source, reference)
        )
        matches = nearest_frames(wanted, offered, self.neighbours)
        magnitude = self.magnitude(reference)
        # Each wav2vec2 frame spans two spectrogram frames.
        frames = (
            (2 * matches[:, None] + torch.arange(2)[:, None]).flatten(0, 1).clamp(max=magnitude.shape[1] - 1)
        )
        audio = self.griffin_lim(magnitude[:, frames].mean(-1))
        return F.pad(audio, (0, len(source) - len(audio)))
