"""kNN-VC (Baas et al., 2023): speech regenerated from the reference's matched wav2vec2 features."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vsmask_core.cloners.compact import LISTENERS
from vsmask_core.cloners.compact.blocks import StyledStack
from vsmask_core.cloners.compact.pitch import pitch_contour
from vsmask_core.cloners.compact.spectra import Spectra, in_decibels
from vsmask_core.cloners.frontend import SV2TTS
from vsmask_core.cloners.knn import MATCH_LAYER, nearest_frames
from vsmask_core.cloners.wav2vec2 import HOP_SAMPLES, HUB_ID, Wav2vec2Cloner, load_wav2vec2, shared_features

#: wav2vec2's first layer keeps the voice, and its eighth mostly the sounds that were said.
LAYERS = (1, MATCH_LAYER, 8)
NEIGHBOURS = 4
CONTENT_SIZE = 24


def matched_features(source: Tensor, reference: Tensor, nearest: Tensor) -> Tensor:
    """Features of `LAYERS`, (layers, frames, 768), to the decoder's input, (3, source frames, 768).

    That is the voice layer of the nearest reference frame, its mean over all of `nearest`, (source frames,
    neighbours), and the source's own sounds: a short reference lacks some, and the clone would slur.
    """
    voice = reference[0, nearest]
    return torch.stack([voice[:, 0], voice.mean(1), source[2] - source[2].mean(0)])


class KnnDecoder(nn.Module):
    name = "knn_vc"

    def __init__(self) -> None:
        super().__init__()
        self.spectra = Spectra(
            in_decibels(SV2TTS, hop_samples=HOP_SAMPLES // 2, window_samples=640, fft_samples=640)
        )
        self.read_matches = nn.Linear(2 * 768, 192)
        self.read_content = nn.Linear(768, CONTENT_SIZE)
        inputs = 192 + CONTENT_SIZE + 2 * self.spectra.pitch_channels
        self.decoder = StyledStack(inputs, 256, 4 * self.spectra.bins, depth=4, voice_size=1, kernel=5)

    def forward(self, matched: Tensor, pitch: Tensor) -> Tensor:
        """(batch, 3, frames, 768) and pitch (batch, 2, 2 × frames) to a mel (batch, bins, 2 × frames)."""
        matches = self.read_matches(torch.cat([matched[:, 0], matched[:, 1]], -1))
        content = F.instance_norm(self.read_content(matched[:, 2]).float().mT)
        if self.training:
            content = content + 0.3 * torch.randn_like(content)  # leaves no room for the source's voice
        pitch_inputs = self.spectra.pitch_inputs(pitch)
        inputs = torch.cat([matches.mT, content, pitch_inputs[..., ::2], pitch_inputs[..., 1::2]], 1)
        decoded = self.decoder(inputs, inputs.new_zeros(len(inputs), 1))
        return self.spectra.voiced(decoded.unflatten(1, (-1, 2)).mT.flatten(2), pitch_inputs)


class KnnVc(Wav2vec2Cloner):
    """It has no speaker encoder, and none of the reference's spectrogram reaches its output."""

    name = "knn_vc"
    surrogates = LISTENERS

    def __init__(self, network: KnnDecoder, wav2vec2: str = HUB_ID) -> None:
        self.network, self.model = network.eval(), load_wav2vec2(wav2vec2)

    @torch.no_grad()
    def clone(self, reference: Tensor, source: Tensor, text: str) -> Tensor:
        wanted, offered = (shared_features(self.model, audio, LAYERS) for audio in (source, reference))
        nearest = nearest_frames(wanted[1], offered[1], NEIGHBOURS)
        # Averaging fewer frames, and taking some of the pronunciation from the reference, keep more voice.
        wanted[2] = wanted[2].lerp(offered[2, nearest].mean(1), 0.2)
        matched = matched_features(wanted, offered, nearest[:, :2])

        # The pitch is that of the matched frames, smoothed over 0.1 s. Only the voicing is the source's.
        octaves = pitch_contour(reference)[0, ::2][nearest].median(1).values
        octaves = F.avg_pool1d(F.pad(octaves[None], (2, 2), "replicate"), 5, 1)[0].repeat_interleave(2)
        voicing = pitch_contour(source)[1]
        pitch = torch.stack([octaves, F.pad(voicing, (0, len(octaves) - len(voicing)))])
        return self.network.spectra.speech(self.network(matched[None], pitch[None]))
