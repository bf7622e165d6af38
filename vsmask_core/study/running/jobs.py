"""Independent jobs: one after another, on all cores, or on a Dask cluster."""

import pickle
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from tqdm.auto import tqdm

from vsmask_core.errors import VSMaskError

if TYPE_CHECKING:
    from distributed import Client, Future

#: In place of a scheduler's address, it asks for this machine's cores.
THREADS = "threads"
#: More jobs at once would queue for the GIL, and each holds a fit in memory. They get more cores instead.
MOST_LANES = 8
CONNECT_TIMEOUT_S = 10
#: How long a cluster may be without any worker, at the start or midway.
WORKER_TIMEOUT_S = 60
POLL_S = 0.2


def _code(job: Callable[..., Any], arguments: Sequence[Any]) -> list[str]:
    """Hashes of this package's code behind a job."""
    # Imported here because the scheduler imports this module too, and has no use for torch.
    from vsmask_core.study.cache import code_digest

    return [code_digest(getattr(part, "__module__", "")) for part in (job, *arguments)]


def _call(work: bytes, number: int) -> Any:
    from vsmask_core.seeding import generator, initialised

    # Building a model draws from the global generator, which another thread's job may have seeded.
    job, items, shared, code = initialised(lambda: pickle.loads(work), generator(0))
    # Cache keys come from the sender's code, so other code here would fill the cache with wrong results.
    if _code(job, (items[0], *shared)) != code:
        raise VSMaskError("A Dask worker runs another version of VSMask. Install this one, and restart it.")
    return job(items[number], *shared)


def _check_workers(client: Client, scheduler: str) -> None:
    deadline_s = time.monotonic() + WORKER_TIMEOUT_S
    while not client.nthreads():
        if time.monotonic() > deadline_s:
            raise VSMaskError(
                f"{scheduler} has had no worker for {WORKER_TIMEOUT_S} s. "
                f"Start some with `dask worker {scheduler}`, and run again."
            )
        time.sleep(POLL_S)


def _result(client: Client, scheduler: str, future: Future) -> Any:
    from distributed import KilledWorker

    lost = f"The Dask scheduler at {scheduler} stopped answering. Start it again; finished work is cached."
    try:
        # Dask itself would wait for ever on a cluster that has no workers.
        while not future.done():
            _check_workers(client, scheduler)
            time.sleep(POLL_S)
    except (OSError, RuntimeError) as error:
        raise VSMaskError(lost) from error
    try:
        return future.result()
    except CancelledError as error:
        raise VSMaskError(lost) from error
    except KilledWorker as error:
        raise VSMaskError(
            "Every Dask worker that took one of the jobs died. Read their logs, and raise --memory-limit."
        ) from error


def _on_cluster(
    job: Callable[..., Any], items: Sequence[Any], shared: tuple[Any, ...], scheduler: str
) -> Any:
    import cloudpickle
    import dask
    from distributed import Client

    # One pickle holds the verifier once for all items, and as bytes the scheduler need not load any model.
    work = cloudpickle.dumps((job, items, shared, _code(job, (items[0], *shared))))
    try:
        client = Client(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError, TypeError, OverflowError) as error:
        raise VSMaskError(
            f"No Dask scheduler answers at {scheduler}. Start one and give its address, such as "
            "tcp://HOST:8786, or leave the address out to work here."
        ) from error
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
        _check_workers(client, scheduler)
        # As a task and not as scattered data, which would be lost with the worker that held it.
        sent = client.submit(bytes, work, pure=False)
        futures = [client.submit(_call, sent, number, pure=False) for number in range(len(items))]
        return [_result(client, scheduler, future) for future in _progress(futures)]


def _in_threads(job: Callable[..., Any], items: Sequence[Any], shared: tuple[Any, ...]) -> Any:
    """torch lets go of the GIL, and threads share the models and the features that are kept in memory."""
    import torch

    cores = torch.get_num_threads()
    lanes = min(cores, len(items), MOST_LANES)
    pool = ThreadPoolExecutor(lanes, initializer=torch.set_num_threads, initargs=(cores // lanes,))
    try:
        return [future.result() for future in _progress([pool.submit(job, item, *shared) for item in items])]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # an error is not to wait for a fit
        torch.set_num_threads(cores)


def _progress(items: Sequence[Any]) -> Any:
    return tqdm(items, unit="speaker", disable=None, leave=False)


def run_jobs[Result](
    job: Callable[..., Result], items: Sequence[Any], shared: tuple[Any, ...], scheduler: str = ""
) -> list[Result]:
    """`job(item, *shared)` for each item, in order. `scheduler` is a Dask address, `THREADS` or empty."""
    if scheduler == THREADS and items:
        return _in_threads(job, items, shared)
    if scheduler and items:
        return _on_cluster(job, items, shared, scheduler)
    return [job(item, *shared) for item in _progress(items)]
