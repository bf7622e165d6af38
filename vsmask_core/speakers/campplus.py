"""CAM++ (Wang et al., Interspeech 2023). Attribute names follow the keys of the authors' checkpoint."""

from collections import OrderedDict
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vsmask_core.speakers.base import SpeakerEncoder
from vsmask_core.speakers.checkpoints import fetch, locate, reading
from vsmask_core.speakers.kaldi_fbank import HOP_SAMPLES, WINDOW_SAMPLES, KaldiFbank
from vsmask_core.storage import cache_dir
from vsmask_core.torch_files import read_tensors

FILE_NAME = "campplus_cn_en_common.pt"
URL = (
    "https://modelscope.cn/api/v1/models/iic/speech_campplus_sv_zh_en_16k-common_advanced/repo"
    f"?Revision=v1.0.0&FilePath={FILE_NAME}"
)
SHA256 = "92f29b94e6948786a26778c9e302525d185bb08c8b9f5252ed98776902840199"

MEL_BINS = 80
IMAGE_CHANNELS = 32
BOTTLENECK_CHANNELS = 128
GROWTH_CHANNELS = 32
SEGMENT_FRAMES = 100
EMBEDDING_SIZE = 192
# Three frames leave two after the stride, the fewest that have a standard deviation.
SHORTEST_SAMPLES = WINDOW_SAMPLES + 2 * HOP_SAMPLES


def _named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def _norm_relu(channels: int) -> nn.Sequential:
    return _named(batchnorm=nn.BatchNorm1d(channels), relu=nn.ReLU(inplace=True))


def _image_convolution(kernel: int, frequency_stride: int, inputs: int = IMAGE_CHANNELS) -> nn.Conv2d:
    return nn.Conv2d(inputs, IMAGE_CHANNELS, kernel, (frequency_stride, 1), kernel // 2, bias=False)


class ImageBlock(nn.Module):
    """A ResNet block whose stride shortens the frequency axis only."""

    def __init__(self, frequency_stride: int) -> None:
        super().__init__()
        self.conv1 = _image_convolution(3, frequency_stride)
        self.bn1 = nn.BatchNorm2d(IMAGE_CHANNELS)
        self.conv2 = _image_convolution(3, 1)
        self.bn2 = nn.BatchNorm2d(IMAGE_CHANNELS)
        self.shortcut = nn.Sequential()
        if frequency_stride > 1:
            self.shortcut.extend([_image_convolution(1, frequency_stride), nn.BatchNorm2d(IMAGE_CHANNELS)])

    def forward(self, image: Tensor) -> Tensor:
        hidden = F.relu_(self.bn1(self.conv1(image)))
        return F.relu_(self.bn2(self.conv2(hidden)) + self.shortcut(image))


class MaskedConvolution(nn.Module):
    """Context-aware masking: a convolution gated by the means of the clip and of each segment."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.linear_local = nn.Conv1d(
            BOTTLENECK_CHANNELS, GROWTH_CHANNELS, 3, padding=dilation, dilation=dilation, bias=False
        )
        self.linear1 = nn.Conv1d(BOTTLENECK_CHANNELS, BOTTLENECK_CHANNELS // 2, 1)
        self.linear2 = nn.Conv1d(BOTTLENECK_CHANNELS // 2, GROWTH_CHANNELS, 1)

    def forward(self, hidden: Tensor) -> Tensor:
        """(batch, bottleneck channels, frames) to (batch, growth channels, frames)."""
        segments = F.avg_pool1d(hidden, SEGMENT_FRAMES, ceil_mode=True)
        # The gate is constant within a segment, so it is computed per segment and then repeated.
        gate = self.linear2(F.relu(self.linear1(segments + hidden.mean(-1, keepdim=True)))).sigmoid()
        return self.linear_local(hidden) * gate.repeat_interleave(SEGMENT_FRAMES, -1)[..., : hidden.shape[-1]]


class DenseBlock(nn.Module):
    """Each layer hears the block's input and the outputs of all earlier layers."""

    def __init__(self, channels: int, layers: int, dilation: int) -> None:
        super().__init__()
        for index in range(layers):
            inputs = channels + index * GROWTH_CHANNELS
            layer = _named(
                nonlinear1=_norm_relu(inputs),
                linear1=nn.Conv1d(inputs, BOTTLENECK_CHANNELS, 1, bias=False),
                nonlinear2=_norm_relu(BOTTLENECK_CHANNELS),
                cam_layer=MaskedConvolution(dilation),
            )
            self.add_module(f"tdnnd{index + 1}", layer)

    def forward(self, hidden: Tensor) -> Tensor:
        """(batch, channels, frames) to (batch, channels + layers * growth channels, frames)."""
        for layer in self.children():
            hidden = torch.cat([hidden, layer(hidden)], 1)
        return hidden


class StatisticsPooling(nn.Module):
    def forward(self, hidden: Tensor) -> Tensor:
        """(batch, channels, frames) to (batch, 2 * channels, 1)."""
        variance, mean = torch.var_mean(hidden.float(), -1, keepdim=True)
        # A channel that the ReLU silences has no variance, where the root's gradient is infinite.
        return torch.cat([mean, variance.clamp_min(1e-12).sqrt()], 1)


def _head() -> nn.Sequential:
    """(batch, 1, bins, frames) to (batch, image channels * bins / 8, frames)."""
    return _named(
        conv1=_image_convolution(3, 1, inputs=1),
        bn1=nn.BatchNorm2d(IMAGE_CHANNELS),
        relu1=nn.ReLU(inplace=True),
        layer1=nn.Sequential(ImageBlock(2), ImageBlock(1)),
        layer2=nn.Sequential(ImageBlock(2), ImageBlock(1)),
        conv2=_image_convolution(3, 2),
        bn2=nn.BatchNorm2d(IMAGE_CHANNELS),
        relu2=nn.ReLU(inplace=True),
        flatten=nn.Flatten(1, 2),
    )


def _trunk() -> nn.Sequential:
    """The head's output to (batch, dimensions, 1)."""
    channels = 128
    first = nn.Conv1d(IMAGE_CHANNELS * MEL_BINS // 8, channels, 5, stride=2, padding=2, bias=False)
    stages: dict[str, nn.Module] = {"tdnn": _named(linear=first, nonlinear=_norm_relu(channels))}
    for number, (layers, dilation) in enumerate([(12, 1), (24, 2), (16, 2)], start=1):
        stages[f"block{number}"] = DenseBlock(channels, layers, dilation)
        grown = channels + layers * GROWTH_CHANNELS
        channels = grown // 2
        stages[f"transit{number}"] = _named(
            nonlinear=_norm_relu(grown), linear=nn.Conv1d(grown, channels, 1, bias=False)
        )
    output = _named(
        linear=nn.Conv1d(2 * channels, EMBEDDING_SIZE, 1, bias=False),
        nonlinear=_named(batchnorm=nn.BatchNorm1d(EMBEDDING_SIZE, affine=False)),
    )
    return _named(**stages, out_nonlinear=_norm_relu(channels), pooling=StatisticsPooling(), dense=output)


class CamPlusPlus(SpeakerEncoder):
    """3D-Speaker's Chinese and English model: 192 dimensions, scored by cosine."""

    name = "campplus"

    def __init__(self) -> None:
        super().__init__()
        self.fbank = KaldiFbank(MEL_BINS)
        self.head = _head().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.xvector = _trunk()

    @classmethod
    def load(cls, source: Path | None = None) -> CamPlusPlus:
        """From the checkpoint, a folder that holds it, or by default from ModelScope."""
        path = locate(source, FILE_NAME) if source else fetch(URL, SHA256, cache_dir() / "models" / FILE_NAME)
        encoder = cls()
        with reading(path, "CAM++"):
            encoder.load_state_dict(read_tensors(path))
        return encoder.frozen()

    def forward(self, waveforms: Tensor) -> Tensor:
        """(batch, samples) to (batch, 192)."""
        features = self.fbank(F.pad(waveforms, (0, max(0, SHORTEST_SAMPLES - waveforms.shape[-1]))))
        features = features - features.mean(-1, keepdim=True)
        return self.xvector(self.head(features[:, None]))[..., 0].float()
