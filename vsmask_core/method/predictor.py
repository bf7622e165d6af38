"""The predictors: from speech already heard to the perturbation of speech not yet spoken.

Both take the features of blocks i to j, (batch, blocks, features), and return unbounded gains for blocks
i + 1 to j + 1, (batch, blocks, bands), with the memory to pass to the next call.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_linear_bn_weights

from vsmask_core.method.bands import BAND_COUNT
from vsmask_core.method.hearing import FEATURE_COUNT
from vsmask_core.method.kernels import linear
from vsmask_core.method.settings import Settings, blocks

Memory = tuple[Tensor, Tensor]
Predict = Callable[[Tensor, Memory | None], tuple[Tensor, Memory]]


Layer = Callable[[Tensor], Tensor]


def _live(
    read: Layer,
    lstm: nn.LSTM,
    cell: list[nn.Parameter],
    write: Layer,
    features: Tensor,
    memory: Memory | None,
) -> tuple[Tensor, Memory]:
    batch, count, _ = features.shape
    now = read(features.flatten(0, 1)).relu_()
    if memory and count == 1:
        # The sequence kernel repacks its weights on every call, which costs more than one block's step.
        memory = torch.lstm_cell(now, memory, *cell)
        past = memory[0]
    else:
        # For one stream, oneDNN's training kernel is the quicker. Inference mode still records nothing.
        with torch.set_grad_enabled(torch.is_grad_enabled() or (batch == 1 and now.is_inference())):
            sequence, after = lstm(now.view(batch, count, -1), memory and (memory[0][None], memory[1][None]))
        past, memory = sequence.flatten(0, 1), (after[0][0], after[1][0])
    return write(torch.cat([now, past], 1)).view(batch, count, -1), memory


class LivePredictor(nn.Module):
    """Hears all of the past and sets the very next block."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        width = settings.width
        self.read = nn.Sequential(nn.BatchNorm1d(FEATURE_COUNT), nn.Linear(FEATURE_COUNT, width))
        self.recurrence = nn.LSTM(width, width, batch_first=True)
        # Without the norm, the gains settle into a fixed filter, which mean normalisation removes.
        self.write = nn.Sequential(nn.Linear(2 * width, BAND_COUNT, bias=False), nn.BatchNorm1d(BAND_COUNT))
        nn.init.constant_(self.write[1].get_parameter("weight"), 0.3)

    def forward(self, features: Tensor, memory: Memory | None) -> tuple[Tensor, Memory]:
        return _live(self.read, self.recurrence, self.recurrence.all_weights[0], self.write, features, memory)

    @torch.no_grad()
    def frozen(self) -> Predict:
        """The same network for use rather than training, with its norms folded into the layers."""
        layers: list[Any] = [*self.read, *self.write]
        before, read, write, after = layers
        scale = before.weight * (before.running_var + before.eps).rsqrt()
        reading = partial(
            linear, weight=read.weight * scale, bias=read(before.bias - scale * before.running_mean)
        )
        weight, bias = fuse_linear_bn_weights(
            write.weight, None, after.running_mean, after.running_var, after.eps, after.weight, after.bias
        )
        writing = partial(linear, weight=weight, bias=bias)
        return partial(_live, reading, self.recurrence, self.recurrence.all_weights[0], writing)


class PaperPredictor(nn.Module):
    """The paper's encoder-decoder: hears t seconds, waits Δt, and sets the next γ seconds at once."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.window_blocks, self.emit_blocks = blocks(settings.window_s), blocks(settings.emit_s)
        self.header_blocks = settings.header_blocks
        down = [1, *(settings.width * factor for factor in (1, 2, 4, 8, 8, 16, 16))]
        up = [settings.width * factor for factor in (16, 8, 4, 2, 1)]
        # A short window is halved down to one frame, which cannot be reflected.
        padding = nn.ReflectionPad2d if self.window_blocks > 64 else nn.ReplicationPad2d
        layers: list[nn.Module] = []
        for index, (inputs, outputs) in enumerate(pairwise(down)):
            convolution = nn.Conv2d(inputs, outputs, 3, (2, 2) if index else (1, 2), bias=False)
            layers += [padding(1), convolution, nn.BatchNorm2d(outputs), nn.PReLU()]
        for inputs, outputs in pairwise(up):
            layers += [nn.ConvTranspose2d(inputs, outputs, 4, 2, 1), nn.LeakyReLU(0.2)]
        self.network = nn.Sequential(*layers, nn.ConvTranspose2d(up[-1], 1, 4, 2, 1), nn.BatchNorm2d(1))

    def predict(self, windows: Tensor) -> Tensor:
        """(batch, features, window blocks) to (batch, emitted blocks, bands)."""
        log_mel = windows[:, :-1] + windows[:, -1:]
        return F.interpolate(self.network(log_mel[:, None]), (BAND_COUNT, self.emit_blocks), mode="bilinear")[
            :, 0
        ].mT

    def forward(self, features: Tensor, memory: Memory | None) -> tuple[Tensor, Memory]:
        """The memory holds the last t + Δt of features, and the gains predicted but not yet due."""
        batch, count, _ = features.shape
        # Zeros hold the header's place; block 0 is set before anything is heard.
        history, queue = memory or (
            features.new_zeros(batch, self.header_blocks - 1, FEATURE_COUNT),
            features.new_zeros(batch, self.header_blocks - 1, BAND_COUNT),
        )
        # Position i of `history` now lies t + Δt before position i of `queue`.
        history = torch.cat([history, features], 1)
        queued = queue.shape[1]
        if queued < count:
            heard = history[:, queued : count + self.window_blocks - 1]
            windows = heard.unfold(1, self.window_blocks, self.emit_blocks)
            queue = torch.cat([queue, self.predict(windows.flatten(0, 1)).reshape(batch, -1, BAND_COUNT)], 1)
        return queue[:, :count], (history[:, count:], queue[:, count:])

    def frozen(self) -> Predict:
        return self


PREDICTORS: dict[str, type[LivePredictor | PaperPredictor]] = {"live": LivePredictor, "paper": PaperPredictor}
