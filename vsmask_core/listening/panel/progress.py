"""How slow work says where it is, and learns that it is no longer wanted."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from torch.optim.optimizer import register_optimizer_step_post_hook

CHECKING = "Checking the profile, and fitting again if it fails"


class Progress(NamedTuple):
    reason: str
    done: int = 0
    total: int = 0  # 0 where nobody knows it
    unit: str = "steps"
    #: Names work that other choices need too, such as one fit under two cloners.
    shared: object = None


#: Raises `CancelledError` once the work is no longer wanted.
Report = Callable[[Progress], None]

# A fit can lie deep inside any defence or attack, a reader's too, and all that they share is PyTorch's
# optimiser. Its hook is global, so the variable tells this thread's steps from those of others.
_ON_STEP: ContextVar[Callable[[], None]] = ContextVar("on_step", default=lambda: None)
register_optimizer_step_post_hook(lambda *_: _ON_STEP.get()())


@contextmanager
def stage(report: Report, progress: Progress) -> Iterator[None]:
    """Report now, and after each training step in the block. Those past a `total` are a fit's check."""

    def on_step() -> None:
        nonlocal progress
        if progress.total and progress.done == progress.total:
            progress = Progress(CHECKING, shared=progress.shared)
        progress = progress._replace(done=progress.done + 1)
        report(progress)

    report(progress)
    token = _ON_STEP.set(on_step)
    try:
        yield
    finally:
        _ON_STEP.reset(token)
