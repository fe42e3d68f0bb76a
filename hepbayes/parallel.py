"""One ordered `map`, over this process, a pool of processes or a Dask cluster."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, Protocol, TypeVar

from hepbayes.errors import ConvergenceError, InputError, UsageError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

CONNECTION_SECONDS = 10


class Map(Protocol):
    """Applies a picklable function to each item, and yields the outcomes in the items' order."""

    def __call__(
        self, function: Callable[[Item], Outcome], items: Iterable[Item], /
    ) -> Iterator[Outcome]: ...


@contextmanager
def executor(jobs: int = 1, scheduler: str | None = None) -> Iterator[Map]:
    """A `Map` over `jobs` processes, or over the workers of the Dask scheduler at that address.

    BLAS has one thread in the workers, and in this process too. Threads would sum in another order.
    """
    if jobs < 1:
        raise UsageError(f"-j needs at least 1 process, not {jobs}.")
    if scheduler is not None and jobs > 1:
        raise UsageError("-j and --scheduler both say where to compute. Give one of them.")
    with _thread_pools().limit(limits=1):
        if scheduler is None and jobs == 1:
            yield map
        else:
            with _pool(jobs) if scheduler is None else _cluster(scheduler) as elsewhere:
                yield elsewhere


@contextmanager
def _pool(jobs: int) -> Iterator[Map]:
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    # Forking is unsafe beside the progress bar's thread.
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_worker)

    def map_on_pool(function: Callable[[Item], Outcome], items: Iterable[Item], /) -> Iterator[Outcome]:
        return pool.map(partial(_on_one_thread, function), items)

    try:
        yield map_on_pool
    except BrokenProcessPool as error:
        raise ConvergenceError(
            "a worker process died. If memory ran out, use a smaller -j; "
            'in a Python script, put the call under `if __name__ == "__main__":`.'
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    """Ctrl-C is the parent's to handle. If the parent is killed, a worker would wait for it for ever."""
    from multiprocessing import parent_process
    from threading import Thread

    def follow_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=follow_parent, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[Map]:
    try:
        from distributed import Client, KilledWorker
        from distributed.client import FutureCancelledError
    except ImportError as error:
        raise UsageError("--scheduler needs Dask. Install hepbayes with its `dask` extra.") from error

    try:
        client = Client(address, timeout=CONNECTION_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except ValueError as error:
        raise UsageError(f"--scheduler {address} is not an address like tcp://HOST:PORT.") from error
    except OSError as error:
        raise InputError(f"no Dask scheduler answers at {address}. Check that it is running.") from error

    def map_on_cluster(function: Callable[[Item], Outcome], items: Iterable[Item], /) -> Iterator[Outcome]:
        # The function travels with the tasks, not scattered, so the scheduler can redo a dead worker's share.
        futures = client.map(partial(_on_one_thread, function), list(items), key="hepbayes", pure=False)
        return (future.result() for future in futures)

    try:
        yield map_on_cluster
    except KilledWorker as error:
        raise ConvergenceError(
            f"one task killed every worker of {address} that tried it. Give the workers more memory."
        ) from error
    except FutureCancelledError as error:
        raise InputError(f"the Dask scheduler at {address} went away before the work was done.") from error
    finally:
        client.close()  # type: ignore[no-untyped-call]


def _on_one_thread(function: Callable[[Item], Outcome], item: Item) -> Outcome:
    with _thread_pools().limit(limits=1):
        return function(item)


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
