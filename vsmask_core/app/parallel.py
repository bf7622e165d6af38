"""Protecting a long recording on several cores. FFmpeg, NumPy and torch all let go of the GIL.

The predictor is recurrent, so one stream cannot be shared out. Each chunk therefore gets a stream of its own,
which is how profiles are fitted and measured too: on seconds of speech from a fresh start.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, pairwise

import numpy as np
import torch

from vsmask_core.media.decoding import Recording, Samples

#: Protects the next (samples, channels) of one stream.
Feed = Callable[[Samples], Samples]

#: The second limit counts all channels, and bounds the memory.
CHUNK_S, MAX_CHUNK_SAMPLES = 40, 3_000_000
#: A stream first hears this much of the chunk before, which outlasts the `paper` preset's header.
LEAD_IN_S = 2
#: Many channels make chunks so short that the lead-in would cost too much. They stay one stream.
MIN_RESTART_S = 10
FADE_S = 0.04
#: Python's share of the work cannot run side by side, so more threads gain little.
MAX_THREADS = 4


@contextmanager
def workers(most: int = MAX_THREADS) -> Iterator[ThreadPoolExecutor]:
    """torch's cores, as threads of one core each. Leaving drops the waiting tasks, and awaits the others."""
    cores = torch.get_num_threads()
    torch.set_num_threads(1)
    pool = ThreadPoolExecutor(min(most, cores))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


def protected_chunks(
    recording: Recording, open_stream: Callable[[int], Feed]
) -> Generator[tuple[Samples, Samples, bool]]:
    """Yield each chunk raw and protected, and whether it is the last. The next ones are worked on meanwhile.

    `open_stream` starts a stream at a position in samples. The output does not depend on the number of cores.
    """
    rate_hz, feed = recording.rate_hz, open_stream(0)
    chunks = recording.read(rate_hz, min(CHUNK_S * rate_hz, MAX_CHUNK_SAMPLES // recording.channels))
    first, second = next(chunks), next(chunks, None)
    if second is None:
        yield first, feed(first), True
        return

    restarts = len(first) >= MIN_RESTART_S * rate_hz
    lead_in, fade = (restarts * round(length_s * rate_hz) for length_s in (LEAD_IN_S, FADE_S))
    waiting: deque[tuple[Samples, int, Future[Samples]]] = deque()
    position, before, overhang = 0, first[:0], first[:0]
    with workers(MAX_THREADS if restarts else 1) as pool:
        for chunk, following in pairwise(chain([first, second], chunks, [first[:0]])):
            if restarts and position:
                feed = open_stream(position - lead_in)
            task = pool.submit(feed, np.concatenate([before, chunk, following[:fade]]))
            waiting.append((chunk, len(before), task))
            position, before = position + len(chunk), chunk[len(chunk) - lead_in :]
            while len(waiting) > (MAX_THREADS if len(following) else 0):
                raw, start, task = waiting.popleft()
                protected = task.result()[start:]
                # The stream before ran on a little, and fades into this one.
                seam = protected[: len(overhang)]
                seam += (overhang - seam) * np.linspace(1, 0, len(seam), dtype=np.float32)[:, None]
                overhang = protected[len(raw) :]
                yield raw, protected[: len(raw)], not waiting
