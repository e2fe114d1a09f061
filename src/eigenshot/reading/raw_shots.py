"""The raw frames of a run, from files or arrays, as a stream that is read when it is needed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.compute.batches import Stream
from eigenshot.compute.file_arrays import Rows, as_rows, is_lazy
from eigenshot.compute.inputs import as_array, as_numbers
from eigenshot.compute.resources import Resources
from eigenshot.errors import EigenshotError
from eigenshot.reading.boxes import cropped
from eigenshot.reading.counts import unwrapped
from eigenshot.reading.layout.plan import Plan
from eigenshot.reading.stacks import Stacks, read_stacks

EXAMPLES = 24, 256  # the fewest and the most shots. The mean of 24 probes adds 2% to an image's noise
EXAMPLE_PIXELS = 2**24  # in all their atoms frames, within those limits


@dataclass(frozen=True)
class RawShots:
    """The raw frames and the names of a run's shots.

    Attributes:
        shape: That of a frame, and `whole` that before cropping.
        unread: Whether the frames take no memory yet.
        named: Whether the names come from files or the user. Arrays only have numbers.
    """

    stream: Stream[Stacks]
    names: Array
    roles: tuple[str, ...]
    shape: tuple[int, ...]
    whole: tuple[int, ...]
    unread: bool
    named: bool
    units: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of_files(cls, plan: Plan, region: tuple[slice, slice], resources: Resources) -> RawShots:
        shape = cropped(plan.shape, region)
        size = prod(shape) * sum(dtype.itemsize for dtype in plan.dtypes.values())
        stream = Stream(len(plan.shots), size, (), partial(read_stacks, plan, region), resources, plan.chunk)
        return cls(
            stream,
            plan.names,
            tuple(plan.dtypes),
            shape,
            plan.shape,
            unread=True,
            named=True,
            units=plan.units,
        )

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, Any], resources: Resources) -> RawShots:
        """Wrap arrays by role. A single frame serves all shots."""
        given = {role: as_array(array, role) for role, array in arrays.items()}
        given = {role: a if is_lazy(a) and a.ndim > 2 else as_numbers(a, role) for role, a in given.items()}
        shape = given["atoms"].shape if given["atoms"].ndim > 2 else (1, *given["atoms"].shape)
        for role, array in given.items():
            if len(shape) != 3 or 0 in shape or array.dtype.kind == "c":
                raise EigenshotError(
                    f"the images are {array.dtype} of shape {array.shape}: give real (shots, rows, columns)"
                )
            if array.shape not in (shape, shape[1:], (1, *shape[1:])):
                raise EigenshotError(
                    f"{role} has shape {array.shape} but atoms {shape}: give frames of one shape"
                )
        frames = {
            role: a if a.shape == shape else np.broadcast_to(a[...], shape) for role, a in given.items()
        }
        names = np.array([f"shot {index}" for index in range(shape[0])], object)
        stacks = Stacks(frames, names, np.full(shape[0], "", object), pd.DataFrame(index=range(shape[0])))
        return cls.of_stacks(stacks, shape[1:], resources, named=False)

    @classmethod
    def of_stacks(
        cls, stacks: Stacks, whole: tuple[int, ...], resources: Resources, *, named: bool
    ) -> RawShots:
        roles, arrays, rest = tuple(stacks.frames), tuple(stacks.frames.values()), replace(stacks, frames={})

        def make(rows: Rows, *parts: Array) -> Stacks:
            whole = isinstance(rows, slice) and rows == slice(0, len(rest.names))
            parameters = rest.parameters if whole else rest.parameters.iloc[rows].reset_index(drop=True)
            return Stacks(
                unwrapped(dict(zip(roles, parts, strict=True))),
                rest.names[rows],
                rest.problems[rows],
                parameters,
            )

        shape = arrays[0].shape[1:]
        size = prod(shape) * sum(array.dtype.itemsize for array in arrays)
        stream = Stream(len(stacks.names), size, arrays, make, resources)
        return cls(stream, stacks.names, roles, shape, whole, unread=any(map(is_lazy, arrays)), named=named)

    def __len__(self) -> int:
        return self.stream.length

    @property
    def examples(self) -> int:
        """How many shots show what is usual in a run. The others are read once, and not kept."""
        return int(np.clip(EXAMPLE_PIXELS // prod(self.shape), *EXAMPLES))

    def read(self) -> Stacks:
        return self.stream.read(slice(0, len(self)))

    def sample(self, count: int) -> Stacks:
        """Read so many shots from all over the run, or as many as a batch holds."""
        count = min(count, self.stream.batches()[0].stop)
        chosen = as_rows(np.arange(count) * len(self) // count)
        return self.stream.collect(lambda stacks: stacks, [chosen])[0]

    def in_memory(self) -> RawShots:
        """Read all frames now, if they are no more than the examples, and they and their images fit in memory."""
        stream = self.stream
        size = len(self) * stream.footprint
        if (
            not self.unread
            or len(self) > self.examples
            or stream.distributed
            or not stream.resources.fits(size + 4 * len(self) * prod(self.shape))
        ):
            return self
        resident = RawShots.of_stacks(self.read(), self.whole, stream.resources.less(size), named=self.named)
        return replace(resident, units=self.units)

    def then(self, step: Callable[[Stacks, Rows], Stacks]) -> RawShots:
        return replace(self, stream=self.stream.then(step))

    def with_frames(self, change: Callable[[Array], Array]) -> RawShots:
        return self.then(
            lambda stacks, _: replace(stacks, frames={r: change(f) for r, f in stacks.frames.items()})
        )

    def cropped_to(self, region: tuple[slice, slice]) -> RawShots:
        return replace(self.with_frames(lambda stack: stack[:, *region]), shape=cropped(self.shape, region))

    def with_parameters(self, table: pd.DataFrame) -> RawShots:
        """Add parameters, with a row a shot. They replace the files' own of the same name."""

        def step(stacks: Stacks, rows: Rows) -> Stacks:
            own = stacks.parameters.drop(columns=table.columns, errors="ignore")
            return replace(
                stacks, parameters=pd.concat([own, table.iloc[rows].reset_index(drop=True)], axis=1)
            )

        return self.then(step)

    def parameters(self) -> pd.DataFrame:
        return pd.concat(self.stream.collect(lambda stacks: stacks.parameters), ignore_index=True)

    def select(self, chosen: Array) -> RawShots:
        """Keep the shots marked True."""
        return replace(self, stream=self.stream.only(np.flatnonzero(chosen)), names=self.names[chosen])
