"""What a defence needs to run live: look-ahead, compute for each block, and time to fit."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vsmask_core.method.framing import Framing
from vsmask_core.method.profile import Profile
from vsmask_core.method.protector import Protector
from vsmask_core.method.settings import BLOCK_S, FIT_RATE_HZ
from vsmask_core.study.cache import empty_cache
from vsmask_core.study.defences import Defence, Protection
from vsmask_core.study.defences.vsmask import ProfileProtection

# Just short of two of online PGD's periods, so that it runs no descent for speech that never comes.
PROBE_S = 3.29
# Rounding lets a change leak a little way back through an FFT, but stays far under this share of the peak.
CHANGE_FLOOR = 1e-4


def seconds(work: Callable[[], object]) -> float:
    start_s = time.perf_counter()
    work()
    return time.perf_counter() - start_s


@contextmanager
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def block_times_ms(profile: Profile, speech: NDArray[np.float32], rate_hz: int) -> NDArray[np.float64]:
    """The time that each 10 ms of `speech`, (samples,), takes on one thread, as `vsmask live` runs."""
    protector, block_samples = (
        Protector(profile, rate_hz, allow_failed=True),
        Framing.at(rate_hz).block_samples,
    )
    blocks = speech[: len(speech) // block_samples * block_samples].reshape(-1, block_samples)
    with one_thread():
        return 1000 * np.array([seconds(partial(protector.feed, block)) for block in blocks])


def look_ahead_ms(protection: Protection, clip: Tensor) -> float:
    """How long before a change in the speech the output changes. It can show half of `clip` at most."""
    middle = len(clip) // 2
    # Played backwards and quieter, the second half has other sounds and another level.
    other = torch.cat([clip[:middle], 0.5 * clip[middle:].flip(0)])
    changed = (protection(clip, 0) - protection(other, 0))[:middle].abs() > CHANGE_FLOOR * clip.abs().max()
    return 1000 * (middle - int(changed.nonzero()[0])) / FIT_RATE_HZ if changed.any() else 0.0


def measure(defence: Defence, recordings: Sequence[Tensor]) -> dict[str, str | float]:
    """A row of the real-time table, on one thread. Only a profile streams, so only it has a slow block."""
    speech = torch.cat(list(recordings))
    clip = speech[FIT_RATE_HZ : round((1 + PROBE_S) * FIT_RATE_HZ)]
    with one_thread(), empty_cache():
        start_s = time.perf_counter()
        protection = defence.prepare(recordings, 0)
        row = {"fit_s": time.perf_counter() - start_s}
        if isinstance(protection, ProfileProtection):
            times_ms = block_times_ms(protection.profile, speech[: 20 * FIT_RATE_HZ].numpy(), FIT_RATE_HZ)
            row |= {"block_mean_ms": times_ms.mean(), "block_p99_ms": float(np.percentile(times_ms, 99))}
        protection(clip.flip(0), 0)  # whatever is set up on first use is not the cost of a block
        # The quickest of a few tries, unless one takes long. Each has its own seed, so none is cached.
        tries_s = [seconds(partial(protection, clip, 0))]
        tries_s += [seconds(partial(protection, clip, seed)) for seed in range(1, 10) if tries_s[0] < 0.5]
        row["whole_clip_ms"] = 1000 * min(tries_s) * BLOCK_S / PROBE_S
        ahead_ms = look_ahead_ms(partial(defence.run_protection, protection), clip)
        return {"method": defence.name, "look_ahead_ms": ahead_ms, **row}
