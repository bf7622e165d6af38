"""The small speaker encoders that ship with the package, trained on the background speakers."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchaudio.transforms import MelSpectrogram

from vsmask_core.shipped import load_weights
from vsmask_core.speakers.base import SpeakerEncoder

MEL_BINS = 80
EMBEDDING_SIZE = 128


class StackedEcapa(nn.Module):
    """SpeechBrain's ECAPA-TDNN on pairs of frames, which halves its cost."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # SpeechBrain takes a second to import, and the other architecture does not need it.
        from speechbrain.lobes.models.ECAPA_TDNN import ECAPA_TDNN

        self.ecapa = ECAPA_TDNN(
            2 * MEL_BINS,
            lin_neurons=EMBEDDING_SIZE,
            channels=[width] * 4 + [2 * width],
            kernel_sizes=[3, 3, 3, 3, 1],
            dilations=[1, 1, 2, 3, 1],
            attention_channels=64,
            res2net_scale=2,
            se_channels=48,
            global_context=False,
        )

    def forward(self, features: Tensor) -> Tensor:
        """(batch, bins, frames) to (batch, dimensions)."""
        pairs = features.shape[-1] // 2
        return self.ecapa(features[..., : 2 * pairs].mT.reshape(-1, pairs, 2 * MEL_BINS))[:, 0]


def _convolution(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first = _convolution(inputs, outputs, 3, stride)
        self.second = _convolution(outputs, outputs, 3, 1)
        self.shortcut = nn.Identity() if stride == 1 else _convolution(inputs, outputs, 1, stride)

    def forward(self, image: Tensor) -> Tensor:
        return F.relu_(self.second(F.relu_(self.first(image))) + self.shortcut(image))


class ThinResNet(nn.Module):
    """Two-dimensional convolutions over frequency and time, with statistics pooling."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.image = nn.Sequential(
            _convolution(1, width, 5, 2),
            nn.ReLU(inplace=True),
            ResidualBlock(width, 2 * width, 2),
            ResidualBlock(2 * width, 2 * width, 1),
            ResidualBlock(2 * width, 3 * width, 2),
        ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.frames = nn.Sequential(
            nn.Conv1d(3 * width * MEL_BINS // 8, 16 * width, 1), nn.ReLU(), nn.BatchNorm1d(16 * width)
        )
        self.output = nn.Sequential(nn.BatchNorm1d(32 * width), nn.Linear(32 * width, EMBEDDING_SIZE))

    def forward(self, features: Tensor) -> Tensor:
        """(batch, bins, frames) to (batch, dimensions)."""
        frames = self.frames(self.image(features[:, None]).flatten(1, 2)).float()
        deviation = (frames.var(-1, correction=0) + 1e-4).sqrt()
        return self.output(torch.cat([frames.mean(-1), deviation], 1))


class BagOfFrames(nn.Module):
    """Hears each 20 ms alone and averages. Like a cloner that reorders frames, it knows nothing of time."""

    def __init__(self, width: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs in (MEL_BINS, width, width):
            layers += [nn.Linear(inputs, width, bias=False), nn.BatchNorm1d(width), nn.GELU()]
        self.frames = nn.Sequential(*layers)
        self.output = nn.Sequential(nn.BatchNorm1d(width), nn.Linear(width, EMBEDDING_SIZE))

    def forward(self, features: Tensor) -> Tensor:
        """(batch, bins, frames) to (batch, dimensions)."""
        frames = F.avg_pool1d(features, 2).mT
        return self.output(self.frames(frames.flatten(0, 1)).unflatten(0, frames.shape[:2]).float().mean(1))


ARCHITECTURES = {"ecapa": StackedEcapa, "resnet": ThinResNet, "frames": BagOfFrames}


class CompactEncoder(SpeakerEncoder):
    """A small network on log-mel features, whatever their level.

    It is deaf under `floor`, a share of the mean power. Unless it `hears_colour`, each band's mean is
    removed, so that a fixed equaliser does not count.
    """

    def __init__(
        self, name: str, architecture: str, width: int, floor: float = 1e-6, hears_colour: bool = False
    ) -> None:
        super().__init__()
        self.name, self.floor, self.hears_colour = name, floor, hears_colour
        self.settings: dict[str, Any] = {"name": name, "architecture": architecture, "width": width}
        self.settings |= {"floor": floor, "hears_colour": hears_colour}
        self.mel_power = MelSpectrogram(
            16_000, 512, 400, 160, f_min=20, f_max=7_600, n_mels=MEL_BINS, pad_mode="constant"
        )
        self.network = ARCHITECTURES[architecture](width)

    @classmethod
    def load(cls, path: Path) -> CompactEncoder:
        weights, settings = load_weights(path)
        encoder = cls(**settings)
        encoder.network.load_state_dict(weights)
        return encoder.frozen()

    def embed_mel_power(self, power: Tensor) -> Tensor:
        """(batch, bins, frames) to (batch, dimensions)."""
        features = (power + self.floor * power.mean((1, 2), keepdim=True) + 1e-20).log()
        features = (features - features.mean((1, 2) if self.hears_colour else 2, keepdim=True)) / 3
        # The convolutions pad by reflection, which needs a few frames to reflect.
        return self.network(F.pad(features, (0, max(0, 16 - features.shape[-1])))).float()

    def forward(self, waveforms: Tensor) -> Tensor:
        with torch.autocast(waveforms.device.type, enabled=False):
            power = self.mel_power(waveforms)
        return self.embed_mel_power(power)
