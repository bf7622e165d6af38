"""Doing a file's other work in threads beside the engine. FFmpeg, NumPy and torch all let go of the GIL."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

Item = TypeVar("Item")


@contextmanager
def helpers(count: int) -> Iterator[ThreadPoolExecutor]:
    """Threads that use one core each. Leaving the block drops their waiting tasks, and awaits the others."""
    before = torch.get_num_threads()
    pool = ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        # torch gives each new thread the number that was last set anywhere.
        torch.set_num_threads(before)


def relay(first: Item, rest: Iterator[Item], work: Callable[[Item, bool], Callable[[], None]]) -> None:
    """Call `work` on each item, telling it which is the last, and then the function that it returns.

    Meanwhile one thread fetches from `rest`, and another makes the second calls, in their order.
    """
    item, following = first, next(rest, None)
    if following is None:
        return work(item, True)()
    with helpers(2) as pool:
        finishing: Future[None] | None = None
        while following is not None:
            fetching = pool.submit(next, rest, None)
            finish = work(item, False)
            if finishing:
                finishing.result()
            finishing = pool.submit(finish)
            item, following = following, fetching.result()
        finish = work(item, True)
        if finishing:
            finishing.result()
    finish()
