"""The predictors: from speech already heard to the perturbation of speech not yet spoken.

Both take the features of blocks i to j, (batch, blocks, features), and return unbounded gains for blocks
i + 1 to j + 1, (batch, blocks, bands), with the memory to pass to the next call.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vsmask_core.method.bands import BAND_COUNT
from vsmask_core.method.hearing import FEATURE_COUNT
from vsmask_core.method.settings import Settings, blocks

Memory = tuple[Tensor, Tensor]


class LivePredictor(nn.Module):
    """Hears all of the past and sets the very next block."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        width = settings.width
        self.read = nn.Sequential(nn.BatchNorm1d(FEATURE_COUNT), nn.Linear(FEATURE_COUNT, width), nn.ReLU())
        self.recurrence = nn.LSTM(width, width, batch_first=True)
        # Without the norm, the gains settle into a fixed filter, which mean normalisation removes.
        self.write = nn.Sequential(nn.Linear(2 * width, BAND_COUNT, bias=False), nn.BatchNorm1d(BAND_COUNT))
        nn.init.constant_(self.write[1].get_parameter("weight"), 0.3)

    def forward(self, features: Tensor, memory: Memory | None) -> tuple[Tensor, Memory]:
        shape = features.shape[:2]
        now = self.read(features.flatten(0, 1))
        if memory and shape[1] == 1:
            # The sequence kernel repacks its weights on every call, which costs more than one block's step.
            past, cell = torch.lstm_cell(now, (memory[0][0], memory[1][0]), *self.recurrence.all_weights[0])
            after = past[None], cell[None]
        else:
            sequence, after = self.recurrence(now.unflatten(0, shape), memory)
            past = sequence.flatten(0, 1)
        return self.write(torch.cat([now, past], 1)).unflatten(0, shape), after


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


PREDICTORS = {"live": LivePredictor, "paper": PaperPredictor}
