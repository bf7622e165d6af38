"""The one loop of gradient descent."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn


def rate_schedule(step: int, steps: int) -> float:
    """The share of the full learning rate: it rises over ten steps, and falls to zero in the second half."""
    return min(1.0, (step + 1) / 10, 2 * (1 - step / steps))


def descend(
    optimiser: torch.optim.Optimizer,
    loss_at: Callable[[int], Tensor],
    steps: int,
    *,
    schedule: Callable[[int, int], float] = rate_schedule,
    max_norm: float | None = 1.0,
) -> Iterator[float]:
    """Minimise `loss_at(step)`, and yield each loss once its step is taken.

    `schedule` scales the optimiser's learning rates, and the gradient's norm is cut to `max_norm`.
    """
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    full_rates = [group["lr"] for group in optimiser.param_groups]
    for step in range(steps):
        with torch.enable_grad():
            loss = loss_at(step)
            optimiser.zero_grad()
            loss.backward(inputs=parameters)
        if max_norm:
            nn.utils.clip_grad_norm_(parameters, max_norm, error_if_nonfinite=True)
        for group, rate in zip(optimiser.param_groups, full_rates, strict=True):
            group["lr"] = rate * schedule(step, steps)
        optimiser.step()
        yield loss.item()
