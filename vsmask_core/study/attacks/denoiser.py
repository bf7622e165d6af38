"""A neural denoiser: Xiph's RNNoise, with the weights that come inside the `pyrnnoise` wheel."""

import numpy as np
import torch
from pyrnnoise import rnnoise
from torch import Tensor
from torch.nn import functional as F

from vsmask_core.cloners.frontend import resample
from vsmask_core.method.settings import FIT_RATE_HZ
from vsmask_core.study.attacks.base import Attack

# One frame of overlap and one of look-ahead.
DELAY_SAMPLES = 2 * rnnoise.FRAME_SIZE
# The wrapper casts to 16 bits without clipping, so an output louder than the input needs room.
WORKING_PEAK = 0.5


class Denoiser(Attack):
    name, label = "denoiser", "Denoiser"

    def __call__(self, speech: Tensor) -> Tensor:
        wide = resample(speech, FIT_RATE_HZ, rnnoise.SAMPLE_RATE)
        gain = WORKING_PEAK / wide.abs().max().clamp(min=1e-4)
        frames = F.pad(gain * wide, (0, DELAY_SAMPLES)).split(rnnoise.FRAME_SIZE)
        state = rnnoise.create()
        try:
            pcm = np.concatenate([rnnoise.process_mono_frame(state, frame.numpy())[0] for frame in frames])
        finally:
            rnnoise.destroy(state)
        cleaned = torch.from_numpy(pcm[DELAY_SAMPLES:]) / (32_767 * gain)
        return resample(cleaned, rnnoise.SAMPLE_RATE, FIT_RATE_HZ)
