"""AdaIN-VC (Chou and Lee, Interspeech 2019): one-shot conversion by adaptive instance normalisation.

Instance norm strips the source's voice, and the reference's embedding puts another one back. Attribute
names are those of the published checkpoint, and every size defaults to the published one.
"""

from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vsmask_core.cloners.base import Cloner
from vsmask_core.cloners.checkpoints import Release, load_statistics, load_weights
from vsmask_core.cloners.frontend import (
    ADAIN_VC,
    CLONER_RATE_HZ,
    MelFrontEnd,
    limit_peak,
    resample,
    trim_ends,
)
from vsmask_core.speakers.base import SpeakerEncoder

RELEASE = Release("adain_vc", "github.com/jjery2243542/adaptive_voice_conversion")


class ReflectConv(nn.Conv1d):
    """A convolution that gives ceil(frames / stride) frames, for even kernels too."""

    def forward(self, hidden: Tensor) -> Tensor:
        (kernel,) = self.kernel_size
        return super().forward(F.pad(hidden, (kernel // 2, (kernel - 1) // 2), "reflect"))


class _Trunk(nn.Module):
    """What the two encoders share: a bank of convolutions, then residual blocks that subsample time."""

    def __init__(
        self,
        mel_bins: int,
        channels: int,
        bank_kernels: Sequence[int],
        bank_channels: int,
        kernel: int,
        strides: Sequence[int],
    ) -> None:
        super().__init__()
        self.strides = tuple(strides)
        self.conv_bank = nn.ModuleList(ReflectConv(mel_bins, bank_channels, size) for size in bank_kernels)
        self.in_conv_layer = nn.Conv1d(len(bank_kernels) * bank_channels + mel_bins, channels, 1)
        self.first_conv_layers = nn.ModuleList(ReflectConv(channels, channels, kernel) for _ in strides)
        self.second_conv_layers = nn.ModuleList(
            ReflectConv(channels, channels, kernel, stride) for stride in strides
        )

    def trunk(self, mels: Tensor, *, normalise: bool) -> Tensor:
        """(batch, mel_bins, frames) to (batch, channels, ceil(frames / the product of the strides))."""

        def activate(hidden: Tensor) -> Tensor:
            return (F.instance_norm(hidden) if normalise else hidden).relu()

        banked = torch.cat([*(conv(mels).relu() for conv in self.conv_bank), mels], 1)
        hidden = activate(self.in_conv_layer(banked))
        for first, second, stride in zip(
            self.first_conv_layers, self.second_conv_layers, self.strides, strict=True
        ):
            skip = F.avg_pool1d(hidden, stride, ceil_mode=True) if stride > 1 else hidden
            hidden = skip + activate(second(activate(first(hidden))))
        return hidden


class AdainSpeakerEncoder(_Trunk):
    def __init__(
        self,
        *,
        mel_bins: int = 512,
        channels: int = 128,
        embedding_size: int = 128,
        bank_kernels: Sequence[int] = range(1, 9),
        bank_channels: int = 128,
        kernel: int = 5,
        strides: Sequence[int] = (1, 2, 1, 2, 1, 2),
        dense_blocks: int = 6,
    ) -> None:
        super().__init__(mel_bins, channels, bank_kernels, bank_channels, kernel, strides)
        self.first_dense_layers = nn.ModuleList(nn.Linear(channels, channels) for _ in range(dense_blocks))
        self.second_dense_layers = nn.ModuleList(nn.Linear(channels, channels) for _ in range(dense_blocks))
        self.output_layer = nn.Linear(channels, embedding_size)

    def forward(self, mels: Tensor) -> Tensor:
        """(batch, mel_bins, frames) to (batch, embedding_size), not of unit length."""
        hidden = self.trunk(mels, normalise=False).mean(-1)
        for first, second in zip(self.first_dense_layers, self.second_dense_layers, strict=True):
            hidden = hidden + second(first(hidden).relu()).relu()
        return self.output_layer(hidden)


class AdainContentEncoder(_Trunk):
    def __init__(
        self,
        *,
        mel_bins: int = 512,
        channels: int = 128,
        content_size: int = 128,
        bank_kernels: Sequence[int] = range(1, 9),
        bank_channels: int = 128,
        kernel: int = 5,
        strides: Sequence[int] = (1, 2, 1, 2, 1, 2),
    ) -> None:
        super().__init__(mel_bins, channels, bank_kernels, bank_channels, kernel, strides)
        self.mean_layer = nn.Conv1d(channels, content_size, 1)
        self.std_layer = nn.Conv1d(channels, content_size, 1)

    def forward(self, mels: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, mel_bins, frames) to the mean and log-variance, (batch, content_size, codes) each.

        There are ceil(frames / the product of the strides) codes.
        """
        hidden = self.trunk(mels, normalise=True)
        return self.mean_layer(hidden), self.std_layer(hidden)


class AdainDecoder(nn.Module):
    def __init__(
        self,
        *,
        mel_bins: int = 512,
        channels: int = 128,
        content_size: int = 128,
        embedding_size: int = 128,
        kernel: int = 5,
        upsampling: Sequence[int] = (2, 1, 2, 1, 2, 1),
    ) -> None:
        super().__init__()
        self.upsampling = tuple(upsampling)
        self.in_conv_layer = nn.Conv1d(content_size, channels, 1)
        self.first_conv_layers = nn.ModuleList(ReflectConv(channels, channels, kernel) for _ in upsampling)
        self.second_conv_layers = nn.ModuleList(
            ReflectConv(channels, channels * factor, kernel) for factor in upsampling
        )
        self.conv_affine_layers = nn.ModuleList(
            nn.Linear(embedding_size, 2 * channels) for _ in range(2 * len(upsampling))
        )
        self.out_conv_layer = nn.Conv1d(channels, mel_bins, 1)

    def forward(self, content: Tensor, embeddings: Tensor) -> Tensor:
        """(batch, content_size, codes) and (batch, embedding_size) to (batch, mel_bins, frames).

        Each code gives as many frames as the product of `upsampling`.
        """

        def restyle(hidden: Tensor, layer: int) -> Tensor:
            shift, scale = self.conv_affine_layers[layer](embeddings)[..., None].chunk(2, 1)
            return (F.instance_norm(hidden) * scale + shift).relu()

        hidden = F.instance_norm(self.in_conv_layer(content)).relu()
        for block, factor in enumerate(self.upsampling):
            wide = self.second_conv_layers[block](restyle(self.first_conv_layers[block](hidden), 2 * block))
            # Sub-pixel upsampling: each run of `factor` channels becomes consecutive frames of one channel.
            shuffled = wide.unflatten(1, (-1, factor)).mT.flatten(2)
            hidden = hidden.repeat_interleave(factor, -1) + restyle(shuffled, 2 * block + 1)
        return self.out_conv_layer(hidden)


class AdainNetwork(nn.Module):
    """The three parts under the checkpoint's names. A part left out is built at its published size."""

    def __init__(
        self,
        speaker_encoder: AdainSpeakerEncoder | None = None,
        content_encoder: AdainContentEncoder | None = None,
        decoder: AdainDecoder | None = None,
    ) -> None:
        super().__init__()
        self.speaker_encoder = speaker_encoder or AdainSpeakerEncoder()
        self.content_encoder = content_encoder or AdainContentEncoder()
        self.decoder = decoder or AdainDecoder()

    def forward(self, source_mels: Tensor, embeddings: Tensor) -> Tensor:
        """(batch, mel_bins, frames) in the voice of (batch, embedding_size), rounded up to whole codes."""
        content, _ = self.content_encoder(source_mels)
        return self.decoder(content, embeddings)


class AdainWaveformEncoder(SpeakerEncoder):
    """AdaIN-VC's speaker encoder behind its whole front end."""

    name = "adain_vc"
    mean: Tensor
    std: Tensor

    def __init__(
        self,
        network: AdainSpeakerEncoder,
        mean: Tensor,
        std: Tensor,
        front_end: MelFrontEnd = ADAIN_VC,
        trim_db: float = 15.0,
    ) -> None:
        """`mean` and `std`, (mel_bins,) each, standardise the scaled mel."""
        super().__init__()
        self.network, self.front_end, self.trim_db = network, front_end, trim_db
        self.register_buffer("mean", mean[:, None])
        self.register_buffer("std", std[:, None])

    def features(self, waveform: Tensor, minimum_frames: int) -> Tensor:
        """(samples,) at 16 kHz to the trimmed, standardised mel, (1, mel_bins, frames)."""
        minimum_samples = max(
            (minimum_frames - 1) * self.front_end.hop_samples, self.front_end.fft_samples // 2 + 1
        )
        # Resampling is a convolution, which autocast would round to a type that has no FFT.
        with torch.autocast(waveform.device.type, enabled=False):
            waveform = resample(waveform, CLONER_RATE_HZ, self.front_end.rate_hz)
        self.front_end.require_samples(waveform, minimum_samples)
        trimmed = trim_ends(waveform, self.trim_db)
        # One loud click would otherwise trim the speech around it down to nothing.
        speech = trimmed if len(trimmed) >= minimum_samples else waveform
        return (self.front_end.mel(speech[None]) - self.mean) / self.std

    def forward(self, waveforms: Tensor) -> Tensor:
        """(batch, samples) to (batch, embedding_size). Clips run alone, as each trims to its own length."""
        minimum_frames = prod(self.network.strides) + 1
        return torch.cat([self.network(self.features(clip, minimum_frames)) for clip in waveforms])


class AdainVc(Cloner):
    """Converts the source to the reference's voice, and returns to audio by Griffin-Lim."""

    name = "adain_vc"
    encoder: AdainWaveformEncoder

    def __init__(
        self, network: AdainNetwork, mean: Tensor, std: Tensor, front_end: MelFrontEnd = ADAIN_VC
    ) -> None:
        self.network, self.front_end = network.eval(), front_end
        self.encoder = AdainWaveformEncoder(network.speaker_encoder, mean, std, front_end).frozen()

    @classmethod
    def from_published(cls, folder: Path | str | None = None, front_end: MelFrontEnd = ADAIN_VC) -> Self:
        """Load the authors' `vctk_model.ckpt`, or attack-vc's `model.ckpt`, and `attr.pkl`."""
        weights, statistics = (
            RELEASE.find(folder, "vctk_model.ckpt", "model.ckpt"),
            RELEASE.find(folder, "attr.pkl"),
        )
        mean, std = load_statistics(statistics, front_end.mel_bins)
        return cls(load_weights(AdainNetwork(), weights), mean, std, front_end)

    @torch.no_grad()
    def clone(self, reference: Tensor, source: Tensor, text: str) -> Tensor:
        device = self.encoder.mean.device
        # The decoder's reflect padding needs three codes.
        minimum_frames = 2 * prod(self.network.content_encoder.strides) + 1
        source_mel = self.encoder.features(source.to(device), minimum_frames)
        converted = self.network(source_mel, self.encoder(reference[None].to(device)))
        waveform = self.front_end.waveform(converted * self.encoder.std + self.encoder.mean)[0]
        return limit_peak(resample(waveform, self.front_end.rate_hz, CLONER_RATE_HZ)).cpu()
