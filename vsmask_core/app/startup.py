"""Starting and ending a command quickly: loading and unloading torch is most of a short job."""

import atexit
import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn


@contextmanager
def uncollected() -> Iterator[None]:
    """Hide from the garbage collector all that exists by the end of the block.

    Importing torch makes objects that live as long as the process. Without this, the collector walks them
    again and again during the import, now and then amid the audio, and once more at exit.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def exit_after(program: Callable[[], int]) -> NoReturn:
    """End the process with `program`'s status, without taking its modules and libraries apart first.

    That takes a tenth of a second, in which a CUDA build of torch also pages in over 100 MB.
    """
    status = None

    # Registered first, so it runs last: after the threads have ended and the other handlers have tidied up.
    @atexit.register
    def leave() -> None:
        if status is not None:
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(status)

    status = program()
    sys.exit(status)
