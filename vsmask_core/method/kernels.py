"""Quicker routes to two things that torch leaves to MKL, which is slow on AMD's processors."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

#: oneDNN compiles a kernel for every shape that it meets, so it gets only multiples of this many rows.
ROUND_ROWS = 32


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`. As a dilated convolution it goes to oneDNN, and takes about two thirds of the time."""
    if rows.ndim < 2 or rows.shape[-2] % ROUND_ROWS or not rows.is_cpu:
        return F.linear(rows, weight, bias)
    image = rows.reshape(1, 1, -1, rows.shape[-1]).permute(0, 3, 1, 2)
    product = F.conv2d(image, weight[..., None, None], bias, dilation=2)
    return product.permute(0, 2, 3, 1).reshape(*rows.shape[:-1], -1)


def elementwise(name: str, values: Tensor) -> Tensor:
    """The function that torch and NumPy both call `name`. NumPy's is quicker, but has no gradient."""
    if values.requires_grad or not values.is_cpu:
        return getattr(torch, name)(values)
    return torch.from_numpy(getattr(np, name)(values.numpy()))
