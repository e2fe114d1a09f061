"""A pass over a stream as a Dask graph: each task reads its own slab, and only tallies travel."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from copy import deepcopy
from functools import partial, reduce
from typing import Any

import numpy as np

from eigenshot.errors import EigenshotError
from eigenshot.separation.stored import Rows, is_dask, part_of, portable
from eigenshot.separation.streams import Stream, Tally, joined
from eigenshot.separation.threads import alone

try:
    import cloudpickle
    import dask
except ImportError as error:
    raise EigenshotError("a scheduler needs Dask: install eigenshot with its extra, [cluster]") from error

FAN_IN = 4  # tallies that one task adds up
PATIENCE = 10  # seconds for the scheduler to answer


def sweep(stream: Stream[Tally], slabs: Sequence[Rows]) -> Tally:
    """The sum of the stream's slabs, which are tallies."""
    return _summed(_tasks(stream, slabs), stream.resources.scheduler)


def sweep_across(
    stream: Stream[Any], kernel: Callable[[Any, slice], Tally], slabs: Sequence[Rows], bands: Sequence[slice]
) -> Tally:
    """The sum of `kernel(tile, band)` over bands of all samples. The workers exchange their slabs' bands."""
    made, shared = _tasks(stream, slabs), _sent(partial(_on_band, kernel))
    tallies = [_task(shared, band, *[_task(_band_of, slab, band) for slab in made]) for band in bands]
    return _summed(tallies, stream.resources.scheduler)


def _tasks(stream: Stream[Any], slabs: Sequence[Rows]) -> list[Any]:
    # Part of the graph and not scattered, so that the scheduler can send it again when a worker dies.
    make, parts = _sent(stream.make), [_parts(array, slabs) for array in stream.arrays]
    return [_task(make, *arguments) for arguments in zip(slabs, *parts, strict=True)]


def _parts(array: Any, slabs: Sequence[Rows]) -> list[Any]:
    if is_dask(array):
        array = array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
        edges = [edge for rows in slabs if isinstance(rows, slice) for edge in (rows.start, rows.stop)]
        if len(edges) < 2 * len(slabs):
            return [array[rows].rechunk(-1).to_delayed().item() for rows in slabs]
        # One graph for all slabs: cutting it for each would cost their number squared.
        edges = sorted({0, *edges, len(array)})
        chunks = array.rechunk({0: tuple(np.diff(edges).tolist())}).to_delayed().ravel()
        starting_at = dict(zip(edges, chunks, strict=False))
        return [starting_at[rows.start] for rows in slabs]  # type: ignore[union-attr]
    if (stored := portable(array)) is not None:
        shared = _shared(stored)
        return [_task(part_of, shared, rows) for rows in slabs]
    return [_shared(part_of(array, rows)) for rows in slabs]


def _summed(tallies: list[Any], scheduler: Any) -> Tally:
    while len(tallies) > 1:
        tallies = [_task(_join, *tallies[start : start + FAN_IN]) for start in range(0, len(tallies), FAN_IN)]
    # With no scheduler, Dask takes the caller's current client.
    own = scheduler is None or hasattr(scheduler, "compute")
    with warnings.catch_warnings(), nullcontext(scheduler) if own else _client(scheduler) as client:
        warnings.filterwarnings("ignore", "Sending large graph")  # the vectors or probes must be in it
        return tallies[0].compute(scheduler=client)  # type: ignore[no-any-return]


def _client(address: Any) -> Any:
    from distributed import Client

    try:
        return Client(address, timeout=PATIENCE, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, TypeError, ValueError) as error:
        raise EigenshotError(
            f"scheduler {address} does not answer ({error}): give a client, or an address like tcp://host:8786"
        ) from error


def _shared(value: Any) -> Any:
    """One node of the graph, however many tasks use it."""
    return dask.delayed([value], traverse=False)[0]  # type: ignore[attr-defined]


def _sent(function: Callable[..., Any]) -> Any:
    """Unpacked by a task: a worker that can't import part of a graph would stall it, where a task just fails."""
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


def _join(first: Tally, *others: Tally) -> Tally:
    return reduce(joined, others, deepcopy(first))  # Dask may use a task's input again


def _band_of(slab: Any, band: slice) -> Any:
    return slab[:, band].copy()  # a view would keep the whole slab alive


def _on_band(kernel: Callable[[Any, slice], Tally], band: slice, *parts: Any) -> Tally:
    return kernel(np.concatenate(parts), band)
