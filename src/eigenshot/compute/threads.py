"""Who runs the kernels: one thread a core, each with one BLAS thread."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from threading import Lock
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from eigenshot.compute.devices import Tensor, cast, dtype_of, is_foreign

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_lock = Lock()
_before: list[int] = []  # each library's own number of threads
_holders = 0
_sharing = ContextVar("sharing", default=False)  # a kernel must not wait for the pool that runs it


@cache
def _blas() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@cache
def workers() -> int:
    """The number of threads that BLAS would use, so that OMP_NUM_THREADS and CPU affinity bind us too."""
    return max((int(library.num_threads) for library in _blas()), default=os.cpu_count() or 1)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """The thread pool of one process, because threads don't survive a fork."""
    return ThreadPoolExecutor(workers() - 1, "eigenshot")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS's own threads asleep: they spin after each call and take cores from ours.

    The limit belongs to the process, so the first caller in sets it and the last one out lifts it.
    """
    global _holders
    with _lock:
        if not _holders:
            workers()  # counted before the limit hides it
            _before[:] = [library.num_threads for library in _blas()]
            for library in _blas():
                library.set_num_threads(1)
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                for library, threads in zip(_blas(), _before, strict=True):
                    library.set_num_threads(threads)


@contextmanager
def alone() -> Iterator[None]:
    """Run kernels in the calling thread only, so that long work in the background holds up no other."""
    token = _sharing.set(True)
    try:
        with one_blas_thread():
            yield
    finally:
        _sharing.reset(token)


def each(kernel: Callable[[Item], Outcome], items: Sequence[Item], on: Tensor = None) -> list[Outcome]:
    """The kernel's result for every item, in order. Work `on` a device's array stays in this thread and its stream."""
    if len(items) == 1:
        return [kernel(items[0])]
    shares = _share_out(lambda share: [kernel(item) for item in share], items, on)
    return [outcome for share in shares for outcome in share]


def total(kernel: Callable[[Item], Tensor], items: Sequence[Item], on: Tensor = None) -> Tensor:
    """The sum of the kernel's results, in double precision."""

    def accumulate(share: Sequence[Item]) -> Tensor:
        first = kernel(share[0])
        double = np.result_type(dtype_of(first), np.float64)
        running = first.astype(double) if isinstance(first, np.ndarray) else cast(first, double)
        for item in share[1:]:
            running += kernel(item)
        return running

    first, *others = _share_out(accumulate, items, on)
    return sum(others, first)


def _share_out(work: Callable[[Sequence[Item]], Outcome], items: Sequence[Item], on: Tensor) -> list[Outcome]:
    """Give each thread a fixed share of the items, so that sums add up in the same order on every run."""
    count = min(workers(), len(items))
    if count <= 1 or _sharing.get() or is_foreign(on):
        return [work(items)]
    own, *others = (items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count))
    token = _sharing.set(True)
    with one_blas_thread():
        futures = [_pool(os.getpid()).submit(copy_context().run, work, share) for share in others]
        try:
            return [work(own), *(future.result() for future in futures)]
        finally:
            _sharing.reset(token)
