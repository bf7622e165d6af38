"""The engine as users call it: NumPy chunks in, as many protected samples out."""

import numpy as np
import torch
from numpy.typing import NDArray

from vsmask_core.errors import VSMaskError
from vsmask_core.method.engine import Engine
from vsmask_core.method.profile import Profile

MAX_CHANNELS = 64
# Float files may exceed full scale, but not by 120 dB; beyond that their power overflows.
MAX_AMPLITUDE = 1e6
# Longer chunks are cut to this many blocks over all channels, which bounds the working memory.
STEP_BLOCKS = 1_600
WORKING_BYTES = 24 << 20


class Protector:
    """One stream. It holds nothing back, so there is no delay and nothing to flush."""

    def __init__(
        self,
        profile: Profile,
        rate_hz: int,
        channels: int = 1,
        seed: int | None = None,
        *,
        allow_failed: bool = False,
    ) -> None:
        if not allow_failed:
            profile.refuse_if_failed()
        if not 1 <= channels <= MAX_CHANNELS:
            raise VSMaskError(f"The audio has {channels} channels. Give between 1 and {MAX_CHANNELS}.")
        if seed is not None and seed < 0:
            raise VSMaskError(f"The seed is {seed}. Give a whole number from 0 up.")
        # glibc hands each piece's working memory back to the system and faults it in again, at a quarter of
        # the speed, unless it has once freed a block as large as this. The block itself is never touched.
        np.empty(WORKING_BYTES, np.uint8)
        self.channels = channels
        self.engine = Engine(profile.eval(), rate_hz, frozen=True)
        self.step_samples = STEP_BLOCKS // channels * self.engine.framing.block_samples
        with torch.inference_mode():
            self.state = self.engine.start(channels, seed)

    def feed(self, chunk: NDArray[np.floating]) -> NDArray[np.float32]:
        """Protect the next samples: (samples, channels), or (samples,) for one channel, within ±1."""
        if chunk.dtype.kind != "f":
            raise VSMaskError(f"The samples are {chunk.dtype}. Scale them to floats within ±1.")
        columns = chunk[:, None] if chunk.ndim == 1 else chunk
        if columns.shape[1:] != (self.channels,):
            raise VSMaskError(f"Expected audio of shape (samples, {self.channels}), but got {chunk.shape}.")
        if not np.abs(columns).max(initial=0) < MAX_AMPLITUDE:
            raise VSMaskError("The audio holds NaN, infinite or absurdly large samples. Export it again.")
        output = np.empty(columns.shape, np.float32)
        with torch.inference_mode():
            for start in range(0, len(columns), self.step_samples):
                span = slice(start, start + self.step_samples)
                piece = torch.from_numpy(np.array(columns[span].T, np.float32, order="C"))
                protected, _, self.state = self.engine.step(piece.to(self.engine.device), self.state)
                output[span] = protected.cpu().numpy().T
        return output.reshape(chunk.shape)
