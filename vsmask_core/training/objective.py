"""The slides' loss: sound like a decoy to the encoders, and unlike yourself."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.compute import mixed_precision

#: 16 kHz waveforms (batch, samples) to embeddings (batch, dimensions), differentiably.
Encoder = Callable[[Tensor], Tensor]
CENTROID_PIECE_SAMPLES = 4 * 16_000


def embed(encoder: Encoder, waveforms: Tensor) -> Tensor:
    """Unit-length embeddings, so that every encoder has an equal say."""
    with mixed_precision(waveforms.device):
        return F.normalize(encoder(waveforms).float(), dim=-1)


def spread_pieces(speech: Tensor, length_samples: int, count: int) -> Tensor:
    """About `count` pieces from all over (samples,), or as many as fit without overlap: (pieces, samples)."""
    length = min(len(speech), length_samples)
    return speech.unfold(0, length, max(length, len(speech) // count))


@torch.no_grad()
def centroid(encoder: Encoder, speech: Tensor) -> Tensor:
    """The unit-length mean embedding of `speech`, (samples,)."""
    return F.normalize(embed(encoder, spread_pieces(speech, CENTROID_PIECE_SAMPLES, 16)).mean(0), dim=0)


class Objective:
    """L(E(x + δ), E(y)) − λ L(E(x + δ), E(x)), averaged over encoders E, with L the squared distance.

    E(x) is the centroid of the speaker's speech: pushing from each clip's own embedding is satisfied by a
    fixed filter. The decoy y is the candidate that the encoders find least like the speaker.
    """

    def __init__(
        self, encoders: Sequence[Encoder], speech: Tensor, decoys: Mapping[str, Tensor], push_weight: float
    ) -> None:
        self.encoders, self.push_weight = encoders, push_weight
        self.own = [centroid(encoder, speech) for encoder in encoders]
        candidates = {
            name: [centroid(encoder, voice) for encoder in encoders] for name, voice in decoys.items()
        }
        self.decoy_name = min(
            candidates,
            key=lambda name: sum(float(x @ y) for x, y in zip(self.own, candidates[name], strict=True)),
        )
        self.decoy = candidates[self.decoy_name]

    def __call__(self, protected: Tensor) -> Tensor:
        """The loss of protected speech (batch, samples), over 1 + λ so that λ does not set its scale."""
        losses = []
        for encoder, own, decoy in zip(self.encoders, self.own, self.decoy, strict=True):
            voice = embed(encoder, protected)
            losses.append(
                (voice - decoy).square().sum(-1) - self.push_weight * (voice - own).square().sum(-1)
            )
        return torch.stack(losses).mean() / (1 + self.push_weight)
