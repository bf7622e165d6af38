"""The interface that every speaker encoder shares."""

from collections.abc import Iterable
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vsmask_core.errors import VSMaskError


class SpeakerEncoder(nn.Module):
    """Turns 16 kHz speech into a voice embedding. A subclass sets `name` and writes `forward`."""

    name: str

    def forward(self, waveforms: Tensor) -> Tensor:
        """(batch, samples) of equal length to (batch, dimensions), with gradients reaching the waveform."""
        raise NotImplementedError

    def frozen(self) -> Self:
        return self.eval().requires_grad_(False)

    @torch.no_grad()
    def embed(self, clips: Iterable[Tensor]) -> Tensor:
        """Clips of shape (samples,) to unit vectors (clips, dimensions) on the CPU.

        Each clip runs alone: padding would make its score depend on its batch.
        """
        if isinstance(clips, Tensor) and clips.shape[-1:] < clips.shape[:1]:
            raise VSMaskError(f"Expected clips of shape (clips, samples), but got {tuple(clips.shape)}.")
        clips = list(clips)
        if wrong := [tuple(clip.shape) for clip in clips if clip.ndim != 1 or not len(clip)]:
            raise VSMaskError(f"Expected a list of clips of shape (samples,), but got one of {wrong[0]}.")
        device = next(self.parameters(), torch.empty(0)).device
        return F.normalize(torch.cat([self(clip[None].to(device)).float().cpu() for clip in clips]), dim=-1)

    def enrol(self, clips: Iterable[Tensor]) -> Tensor:
        """One speaker's clips to their unit-length centroid, (dimensions,)."""
        return F.normalize(self.embed(clips).mean(0), dim=0)
