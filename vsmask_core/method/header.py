"""The universal header: fitted gains for the start of a stream, before the predictor has heard enough."""

import torch
from torch import Tensor, nn

from vsmask_core.method.bands import BAND_COUNT


class Header(nn.Module):
    def __init__(self, length_blocks: int) -> None:
        super().__init__()
        self.logits = nn.Parameter(0.3 * torch.randn(length_blocks, BAND_COUNT))

    def forward(self, predicted: Tensor, first_block: int) -> Tensor:
        """Put the header over those of `predicted`, (batch, blocks, bands), that fall within it."""
        own = self.logits[first_block : first_block + predicted.shape[1]]
        return torch.cat([own.expand(len(predicted), -1, -1), predicted[:, len(own) :]], 1)
