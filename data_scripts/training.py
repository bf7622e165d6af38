"""The resumable training loop behind every shipped model."""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from tqdm import tqdm

from vsmask_core.compute import has_bfloat16
from vsmask_core.storage import atomic_path, cache_dir

CHECKPOINT_EVERY_S = 60
LOG_EVERY_STEPS = 100


class _KeepFloat32(TorchFunctionMode):
    """Muon casts to bfloat16 unasked, which takes most of a step on a processor that must emulate it."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        is_emulated = getattr(result, "dtype", None) == torch.bfloat16 and not has_bfloat16(result.device)
        return result.float() if is_emulated else result


class Optimiser:
    """Muon for the weight matrices, which needs fewer steps than Adam, and AdamW for the rest."""

    def __init__(self, model: nn.Module, weight_decay: float) -> None:
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        self.matrices = [p for p in self.parameters if p.ndim > 1 and min(len(p), p[0].numel()) >= 32]
        others = [p for p in self.parameters if all(p is not matrix for matrix in self.matrices)]
        # torch's Muon takes two-dimensional tensors only, so it steps flattened copies of the kernels.
        self.flat = [p.detach().flatten(1).clone() for p in self.matrices]
        self.parts: list[torch.optim.Optimizer] = [torch.optim.AdamW(others, weight_decay=0, fused=True)]
        if self.flat:
            self.parts.append(
                torch.optim.Muon(
                    self.flat, weight_decay=weight_decay, ns_steps=4, adjust_lr_fn="match_rms_adamw"
                )
            )

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        nn.utils.clip_grad_norm_(self.parameters, 5.0, error_if_nonfinite=True)
        for matrix, flat in zip(self.matrices, self.flat, strict=True):
            flat.copy_(matrix.flatten(1))
            flat.grad = None if matrix.grad is None else matrix.grad.flatten(1)
        for part in self.parts:
            part.param_groups[0]["lr"] = learning_rate
            with _KeepFloat32():
                part.step()
        for matrix, flat in zip(self.matrices, self.flat, strict=True):
            matrix.copy_(flat.view(matrix.shape))
        for parameter in self.parameters:
            parameter.grad = None


def train(
    model: nn.Module,
    losses: Callable[[int], dict[str, Tensor]],
    *,
    steps: int,
    learning_rate: float,
    weight_decay: float,
    checkpoint: Path,
    seed: int,
) -> None:
    """Minimise the sum of `losses(step)`, resuming from `checkpoint` where it exists.

    Every step is seeded by its number, so a resumed run equals an uninterrupted one. The rate is flat until
    the last 40% of the steps, so a run can also be resumed with more steps.
    """
    optimiser = Optimiser(model, weight_decay)
    first_step = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
        model.load_state_dict(saved["model"])
        for part, state in zip(optimiser.parts, saved["optimiser"], strict=True):
            part.load_state_dict(state)
        first_step = saved["step"]
        if first_step > steps:
            raise SystemExit(f"{checkpoint} is at step {first_step}. Ask for more, or give another --out.")

    totals: dict[str, float] = defaultdict(float)
    saved_at_s = time.monotonic()
    for step in tqdm(range(first_step, steps), initial=first_step, total=steps, disable=None):
        torch.manual_seed(seed * 10_000_000 + step)
        terms = losses(step)
        torch.stack(list(terms.values())).sum().backward()
        done = step + 1
        optimiser.step(learning_rate * min(1.0, done / 50, (steps - step) / (0.4 * steps)))

        for name, value in terms.items():
            totals[name] += value.item() / LOG_EVERY_STEPS
        if done % LOG_EVERY_STEPS == 0:
            means = "  ".join(f"{name} {value:.3f}" for name, value in totals.items())
            tqdm.write(f"{time.strftime('%X')}  step {done}  {means}")
            totals.clear()
        if done == steps or time.monotonic() - saved_at_s > CHECKPOINT_EVERY_S:
            states = [part.state_dict() for part in optimiser.parts]
            with atomic_path(checkpoint) as partial:
                torch.save({"model": model.state_dict(), "optimiser": states, "step": done}, partial)
            saved_at_s = time.monotonic()


def argument_parser(description: str | None, names: Iterable[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", choices=list(names))
    parser.add_argument("--corpus", type=Path, required=True, help="a folder that holds LibriSpeech")
    parser.add_argument("--steps", type=int, help="default: as many as the shipped weights had")
    parser.add_argument(
        "--out", type=Path, default=cache_dir() / "training", help="for checkpoint and weights"
    )
    return parser
