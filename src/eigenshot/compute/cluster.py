"""A pass over a stream as a Dask graph: each task reads its own batch, and only sums travel."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from copy import deepcopy
from functools import partial, reduce
from typing import Any

import numpy as np

from eigenshot.compute.batches import Stream, Sum, accumulate
from eigenshot.compute.file_arrays import Rows, is_dask, part_of, portable
from eigenshot.compute.threads import alone
from eigenshot.errors import EigenshotError

try:
    import cloudpickle
    import dask
except ImportError as error:
    raise EigenshotError("a scheduler needs Dask: install eigenshot with its extra, [cluster]") from error

FAN_IN = 4  # results that one task adds up
PATIENCE = 10  # seconds for the scheduler to answer


def sweep(stream: Stream[Sum], batches: Sequence[Rows]) -> Any:
    """Add up the stream's batches, each of which is a kernel's result."""
    return _summed(_tasks(stream, batches), stream.resources.scheduler)


def sweep_across(
    stream: Stream[Any], kernel: Callable[[Any, slice], Sum], batches: Sequence[Rows], bands: Sequence[slice]
) -> Any:
    """The sum of `kernel(batch, band)` over bands of all samples. The workers exchange their batches' bands."""
    made, shared = _tasks(stream, batches), _sent(partial(_on_band, kernel))
    results = [_task(shared, band, *[_task(_band_of, batch, band) for batch in made]) for band in bands]
    return _summed(results, stream.resources.scheduler)


def _tasks(stream: Stream[Any], batches: Sequence[Rows]) -> list[Any]:
    # Part of the graph and not scattered, so that the scheduler can send it again when a worker dies.
    make, parts = _sent(stream.make), [_parts(array, batches) for array in stream.arrays]
    return [_task(make, *arguments) for arguments in zip(batches, *parts, strict=True)]


def _parts(array: Any, batches: Sequence[Rows]) -> list[Any]:
    if is_dask(array):
        array = array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
        edges = [edge for rows in batches if isinstance(rows, slice) for edge in (rows.start, rows.stop)]
        if len(edges) < 2 * len(batches):
            return [array[rows].rechunk(-1).to_delayed().item() for rows in batches]
        # One graph for all batches: cutting it for each would cost their number squared.
        edges = sorted({0, *edges, len(array)})
        chunks = array.rechunk({0: tuple(np.diff(edges).tolist())}).to_delayed().ravel()
        starting_at = dict(zip(edges, chunks, strict=False))
        return [starting_at[rows.start] for rows in batches]  # type: ignore[union-attr]
    if (stored := portable(array)) is not None:
        shared = _shared(stored)
        return [_task(part_of, shared, rows) for rows in batches]
    return [_shared(part_of(array, rows)) for rows in batches]


def _summed(results: list[Any], scheduler: Any) -> Any:
    while len(results) > 1:
        results = [_task(_join, *results[start : start + FAN_IN]) for start in range(0, len(results), FAN_IN)]
    # With no scheduler, Dask takes the caller's current client.
    own = scheduler is None or hasattr(scheduler, "compute")
    with warnings.catch_warnings(), nullcontext(scheduler) if own else _client(scheduler) as client:
        warnings.filterwarnings("ignore", "Sending large graph")  # the vectors or probes must be in it
        return results[0].compute(scheduler=client)


def _client(address: Any) -> Any:
    from distributed import Client

    try:
        return Client(address, timeout=PATIENCE, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, TypeError, ValueError) as error:
        raise EigenshotError(
            f"scheduler {address} does not answer ({error}): give a client, or an address like tcp://host:8786"
        ) from error


def _shared(value: Any) -> Any:
    """Make one node of the graph, however many tasks use it."""
    return dask.delayed([value], traverse=False)[0]  # type: ignore[attr-defined]


def _sent(function: Callable[..., Any]) -> Any:
    """Pickle a function for a task to unpack: a graph that a worker can't import stalls, where a task just fails."""
    return _task(_unpacked, _shared(cloudpickle.dumps(function)))


def _unpacked(packed: bytes) -> Any:
    try:
        return cloudpickle.loads(packed)
    except ImportError as error:
        raise EigenshotError(f"the cluster's workers can't import {error.name}: install it there") from error


def _task(function: Any, *arguments: Any) -> Any:
    return dask.delayed(_run)(function, *arguments)  # type: ignore[attr-defined]


def _run(function: Callable[..., Any], *arguments: Any) -> Any:
    with alone():  # Dask runs a task on each core already
        return function(*arguments)


def _join(first: Sum, *others: Sum) -> Sum:
    return reduce(accumulate, others, deepcopy(first))  # Dask may use a task's input again


def _band_of(batch: Any, band: slice) -> Any:
    return batch[:, band].copy()  # a view would keep the whole batch alive


def _on_band(kernel: Callable[[Any, slice], Sum], band: slice, *parts: Any) -> Sum:
    return kernel(np.concatenate(parts), band)
