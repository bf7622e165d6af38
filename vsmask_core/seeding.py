"""Generators of one's own, and borrowing PyTorch's global one, which all threads share."""

import threading
from collections.abc import Callable

import torch

_BORROWING = threading.RLock()


def generator(seed: int | None) -> torch.Generator:
    """Without a seed it starts from the system's randomness."""
    random = torch.Generator()
    random.seed() if seed is None else random.manual_seed(seed)
    return random


def initialised[Built](build: Callable[[], Built], random: torch.Generator) -> Built:
    """`build()`, with its initial weights drawn from `random`."""
    # PyTorch's layers take no generator, so the global one is borrowed while they are built.
    with _BORROWING, torch.random.fork_rng([]):
        torch.set_rng_state(random.get_state())
        built = build()
        random.set_state(torch.get_rng_state())
    return built
