"""Which device and precision training runs in."""

import logging
import os
import re
from functools import cache

import torch
from torch import nn

from vsmask_core.errors import VSMaskError


@cache
def _fault(device: str) -> str | None:
    """Why training would fail there. A card that torch has no code for still counts as available."""
    try:
        # Torch's own kernels, cuBLAS, cuFFT and cuDNN each have their oldest card.
        rows = torch.ones(1, 8, 8, device=device)
        torch.fft.rfft(nn.functional.conv1d(rows @ rows, rows)).abs().sum().item()
    # A build without CUDA asserts.
    except (RuntimeError, AssertionError) as error:
        return str(error).partition("\n")[0]
    return None


@cache
def _best_device() -> str:
    if not torch.cuda.is_available():
        return "cpu"
    if fault := _fault("cuda"):
        logging.getLogger(__name__).warning("The GPU cannot be used (%s), so this runs on the CPU.", fault)
    return "cpu" if fault else "cuda"


def default_device() -> torch.device:
    """What `$VSMASK_DEVICE` names, as `--device` does. Otherwise a CUDA GPU that works, or else the CPU."""
    name = os.environ.get("VSMASK_DEVICE")
    if not name:
        return torch.device(_best_device())
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise VSMaskError(f"There is no device {name!r}. Choose cpu, cuda, or one card as in cuda:1.")
    if fault := _fault(name):
        raise VSMaskError(f"The device {name} cannot be used ({fault}). Choose --device cpu.")
    return torch.device(name)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes it natively. Emulating it is far slower than float32."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))
