"""What the encoders should hear in protected speech: the paper's objective, and the default's."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.compute import mixed_precision
from vsmask_core.speakers.compact import CompactEncoder

#: 16 kHz waveforms (batch, samples) to embeddings (batch, dimensions), differentiably.
Encoder = Callable[[Tensor], Tensor]
CENTROID_PIECE_SAMPLES = 4 * 16_000
#: Where the default stops moving away from the speaker. It is a little under a stranger's zero, because only
#: part of what fools the surrogates carries over to other encoders.
STOP_COSINE = -0.16
#: The same for an encoder that hears a fixed equaliser. Cloners copy that colour, and verifiers ignore it.
COLOUR_STOP_COSINE = -0.35
#: Keeps the default's objective as large as the paper's, so that a price on quality means about the same.
DISGUISE_SCALE = 5.2


def embeddings(encoders: Sequence[Encoder], waveforms: Tensor) -> list[Tensor]:
    """Each encoder's (batch, dimensions), of unit length so that all have an equal say."""
    # The shipped encoders share one front end, which is a third of their cost.
    power = next((e.mel_power(waveforms) for e in encoders if isinstance(e, CompactEncoder)), waveforms)
    with mixed_precision(waveforms.device):
        heard = [
            e.embed_mel_power(power) if isinstance(e, CompactEncoder) else e(waveforms) for e in encoders
        ]
    return [F.normalize(voices.float(), dim=-1) for voices in heard]


def spread_pieces(speech: Tensor, length_samples: int, count: int) -> Tensor:
    """About `count` pieces from all over (samples,), or as many as fit without overlap: (pieces, samples)."""
    length = min(len(speech), length_samples)
    return speech.unfold(0, length, max(length, len(speech) // count))


def centroid_pieces(speech: Tensor) -> Tensor:
    return spread_pieces(speech, CENTROID_PIECE_SAMPLES, 16)


@torch.no_grad()
def centroids(encoders: Sequence[Encoder], speech: Tensor) -> list[Tensor]:
    """Each encoder's unit-length mean embedding of `speech`, (samples,)."""
    return [F.normalize(voices.mean(0), dim=0) for voices in embeddings(encoders, centroid_pieces(speech))]


class Objective:
    """The paper's: L(E(x + δ), E(y)) − λ L(E(x + δ), E(x)), over encoders E, with L the squared distance.

    E(x) is the centroid of the speaker's speech: pushing from each clip's own embedding is satisfied by a
    fixed filter. The decoy y is the candidate that the encoders find least like the speaker.
    """

    def __init__(
        self, encoders: Sequence[Encoder], speech: Tensor, decoys: Mapping[str, Tensor], push_weight: float
    ) -> None:
        self.encoders, self.push_weight = encoders, push_weight
        self.own = centroids(encoders, speech)
        candidates = {name: centroids(encoders, voice) for name, voice in decoys.items()}
        self.decoy_name = min(
            candidates,
            key=lambda name: sum(float(x @ y) for x, y in zip(self.own, candidates[name], strict=True)),
        )
        self.decoy = candidates[self.decoy_name]

    def __call__(self, protected: Tensor) -> Tensor:
        """The loss of protected speech (batch, samples), over 1 + λ so that λ does not set its scale."""
        losses = [
            (voice - decoy).square().sum(-1) - self.push_weight * (voice - own).square().sum(-1)
            for voice, own, decoy in zip(
                embeddings(self.encoders, protected), self.own, self.decoy, strict=True
            )
        ]
        return torch.stack(losses).mean() / (1 + self.push_weight)


class Disguise:
    """The default's: λ |cos(v, own) − stop| − cos(v, target), for the embedding v of the protected speech.

    The paper's objective has no stop. It ends at the opposite of the speaker, from which an attacker gets
    the speaker back by running it again. `own` and `targets` hold a unit vector for each encoder.
    """

    def __init__(
        self,
        encoders: Sequence[Encoder],
        own: Sequence[Tensor],
        targets: Sequence[Tensor],
        push_weight: float,
    ) -> None:
        self.encoders, self.own, self.targets, self.push_weight = encoders, own, targets, push_weight
        self.stops = [
            COLOUR_STOP_COSINE
            if isinstance(encoder, CompactEncoder) and encoder.hears_colour
            else STOP_COSINE
            for encoder in encoders
        ]

    def __call__(self, protected: Tensor) -> Tensor:
        """The loss of protected speech (batch, samples)."""
        losses = []
        for voice, own, target, stop in zip(
            embeddings(self.encoders, protected), self.own, self.targets, self.stops, strict=True
        ):
            # A rounded absolute value, or the gradient would flip at full size around the stop.
            distance = ((voice @ own - stop).square() + 0.01).sqrt()
            losses.append(self.push_weight * distance - voice @ target)
        return DISGUISE_SCALE * torch.stack(losses).mean() / (1 + self.push_weight)
