"""Checks a rewritten network against its original without a checkpoint.

The expected numbers in these tests are the outputs of the authors' own modules, with weights and inputs
drawn from their names as below.
"""

import json
import os
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch

from vsmask_core.training.objective import embeddings


@pytest.fixture(scope="session")
def named_noise():
    def draw(name, *shape):
        state = np.random.RandomState(zlib.crc32(name.encode()))
        return torch.from_numpy(state.standard_normal(shape)).float()

    return draw


@pytest.fixture(scope="session")
def with_named_weights(named_noise):
    def fill(network):
        for key, value in network.state_dict().items():
            if not value.is_floating_point() or value.ndim == 0:
                continue
            noise = named_noise(key, *value.shape)
            if value.ndim > 1:
                value.copy_(noise / value[0].numel() ** 0.5)
            else:
                value.copy_(0.1 * noise if "bias" in key or "running_mean" in key else 1 + 0.1 * noise.abs())
        return network.eval().requires_grad_(False)

    return fill


@pytest.fixture(scope="session")
def check_values():
    """An output's first value, the one a third of the way in, its last, and its standard deviation."""

    def summarise(output):
        flat = output.flatten()
        return [float(value) for value in (flat[0], flat[len(flat) // 3], flat[-1], flat.std())]

    return summarise


@pytest.fixture(scope="session")
def assert_published_shapes():
    if "VSMASK_TEST_SHAPES" not in os.environ:
        pytest.skip("set VSMASK_TEST_SHAPES to a folder of JSON maps from state-dict key to shape")

    def check(network, name, prefix=""):
        published = json.loads((Path(os.environ["VSMASK_TEST_SHAPES"]) / f"{name}.json").read_text())
        assert {prefix + key: list(value.shape) for key, value in network.state_dict().items()} == published

    return check


@pytest.fixture(scope="session")
def buzz():
    """A 16 kHz stand-in for a voice: harmonics over a little noise."""

    def make(seconds, pitch_hz=150.0):
        time_s = torch.arange(round(seconds * 16_000)) / 16_000
        harmonics = sum(torch.sin(2 * torch.pi * pitch_hz * k * time_s) / k for k in range(1, 21))
        return 0.05 * harmonics + 0.002 * torch.randn(len(time_s), generator=torch.Generator().manual_seed(0))

    return make


@pytest.fixture(scope="session")
def assert_fittable():
    """An encoder runs as a fit runs it, in bfloat16 where the processor has it, and gradients get through."""

    def check(encoder, clip):
        waveforms = clip[None].clone().requires_grad_()
        voice = embeddings([encoder], waveforms)[0][0]
        voice[:20].sum().backward()
        assert voice @ encoder.embed([clip])[0] > 0.99
        assert waveforms.grad.isfinite().all()
        assert waveforms.grad.abs().max() > 0

    return check
