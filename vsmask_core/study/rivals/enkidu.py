"""Enkidu (Feng et al., arXiv 2507.12932): a fitted patch, added to the spectrum and repeated in time."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from vsmask_core.media.activity import without_pauses
from vsmask_core.seeding import generator
from vsmask_core.study.rivals.base import FittedRival
from vsmask_core.training.descent import descend
from vsmask_core.training.fitting import STREAMS, join_speech, surrogates
from vsmask_core.training.loss import TRAINING_RMS
from vsmask_core.training.objective import centroids, embeddings

FFT_SAMPLES, HOP_SAMPLES, PATCH_FRAMES = 1024, 512, 30
#: The Wiener gain takes these first frames for noise.
NOISE_FRAMES = 10
#: The share of the repeats that training leaves out.
LEFT_OUT = 0.3
#: The paper's patch has an absolute size. Ours has that size beside speech of this level, and follows the
#: speaker's, so that a quiet recording does not drown.
USUAL_RMS = 0.06


@dataclass(eq=False)
class Enkidu(FittedRival):
    """`strength` multiplies the patch, by 0.4 in the paper."""

    name, label, strengths = "enkidu", "Enkidu (reimplemented)", (0.2, 0.4, 0.8)
    strength: float = 0.4
    weight_decay: float = 0.2
    #: The paper's loss is on embeddings as long as ECAPA's. Ours have unit length, and take this factor.
    embedding_weight: float = 1e4
    #: Whether to leave the speaker's centroid, as VSMask does. The paper leaves each clip's own embedding.
    from_centroid: bool = True
    wiener: bool = True

    def _patched(self, audio: Tensor, patch: Tensor, random: torch.Generator | None = None) -> Tensor:
        window = torch.hann_window(FFT_SAMPLES)
        spectrum = torch.stft(
            audio, FFT_SAMPLES, HOP_SAMPLES, window=window, pad_mode="constant", return_complex=True
        )
        frames = torch.arange(spectrum.shape[-1])
        tiled = torch.view_as_complex(patch)[:, frames % PATCH_FRAMES]
        if random:
            kept = torch.rand(len(audio), 1, len(frames), generator=random) > LEFT_OUT
            tiled = tiled * kept[..., frames // PATCH_FRAMES]
        spectrum = spectrum + tiled
        if self.wiener:
            power = torch.view_as_real(spectrum).square().sum(-1)
            spectrum = spectrum * power / (power + power[..., :NOISE_FRAMES].mean(-1, keepdim=True) + 1e-20)
        return torch.istft(spectrum, FFT_SAMPLES, HOP_SAMPLES, window=window, length=audio.shape[-1])

    def fit(self, recordings: Sequence[Tensor], seed: int) -> dict[str, Tensor]:
        speech, random, encoders = join_speech(recordings), generator(seed), [*surrogates().values()]
        patch = torch.randn(FFT_SAMPLES // 2 + 1, PATCH_FRAMES, 2, generator=random).requires_grad_()
        own, crop = centroids(encoders, speech), torch.arange(2 * PATCH_FRAMES * HOP_SAMPLES)

        def loss_at(step: int) -> Tensor:
            # The paper takes 10 to 100 steps over all clips. More steps over random crops cost less.
            raw = speech[(torch.randint(len(speech), (STREAMS, 1), generator=random) + crop) % len(speech)]
            protected = self._patched(raw, self.strength * TRAINING_RMS / USUAL_RMS * patch, random)
            with torch.no_grad():
                before = own if self.from_centroid else embeddings(encoders, raw)
            pairs = zip(before, embeddings(encoders, protected), strict=True)
            distance = torch.stack([(a - b).square().sum(-1) for a, b in pairs]).mean()
            return 0.1 * (protected - raw).norm() / raw.norm() - self.embedding_weight * distance

        optimiser = torch.optim.Adam([patch], 0.1, weight_decay=self.weight_decay)
        for _ in descend(optimiser, loss_at, self.steps, max_norm=None):
            pass
        level = torch.cat([*map(without_pauses, recordings)]).std()
        return {"patch": self.strength * level / USUAL_RMS * patch.detach()}

    def apply(self, audio: Tensor, **fitted: Tensor) -> Tensor:
        return self._patched(audio, fitted["patch"])
