"""Read the frames of all shots into one stack a role."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.compute.file_arrays import WHOLE, FileArray, Rows, as_rows, chunk_runs, chunk_shape
from eigenshot.compute.threads import each
from eigenshot.errors import EigenshotError, NotRunYet
from eigenshot.progress import announce
from eigenshot.reading.boxes import cropped
from eigenshot.reading.counts import unwrapped
from eigenshot.reading.formats.contents import Contents
from eigenshot.reading.layout.grouping import WHOLE_FRAME, Address, fetch, lead_of
from eigenshot.reading.layout.plan import Plan


@dataclass(frozen=True)
class Stacks:
    """Raw frames, `(shots, rows, columns)` for each role. A lone role "atoms" means finished images."""

    frames: dict[str, Array]
    names: Array
    problems: Array  # why a shot could not be read, or ""
    parameters: pd.DataFrame
    queued: frozenset[str] = frozenset()  # the shots whose only problem is that they have not run yet

    def first_parameters(self) -> dict[str, object]:
        return {str(name): column.iloc[0] for name, column in self.parameters.items()}


def read_stacks(plan: Plan, region: tuple[slice, slice] = WHOLE_FRAME, rows: Rows = WHOLE) -> Stacks:
    """Read all shots, or some, cropped to `region`. One that fails is noted and the rest go on."""
    chosen, names, done = np.arange(len(plan.shots))[rows], plan.names[rows], count(1)
    frames = {
        role: np.zeros((len(chosen), *cropped(plan.shape, region)), dtype)
        for role, dtype in plan.dtypes.items()
    }
    unread: dict[tuple[str, Path, str], list[int]] = defaultdict(list)

    queued: set[str] = set()

    def read_shot(row: int) -> tuple[str, dict[str, object]]:
        announce("Reading", next(done), len(chosen))
        shot = plan.shots[chosen[row]]
        try:
            found, files = fetch(shot, plan.read, later=True)
        except EigenshotError as error:
            if isinstance(error, NotRunYet):
                queued.add(names[row])
            return str(error), {}
        if problem := mismatch(
            found, plan.shape, plan.dtypes, {role: a.path.name for role, a in shot.items()}
        ):
            return problem, {}
        for role, address in shot.items():
            if isinstance(files[address.path].images[address.image], FileArray):
                unread[role, address.path, address.image].append(row)
            else:
                frames[role][row] = found[role][region]
        return "", _logged(files[lead_of(shot).path], lead_of(shot), *plan.places[chosen[row]])

    found, logged = zip(*each(read_shot, range(len(chosen))), strict=True)
    problems = np.array(found, object)

    def read_batch(job: tuple[str, FileArray, Array, Array]) -> None:
        role, stack, some, pages = job
        address = plan.shots[chosen[some[0]]][role]
        for part, images in _readable_parts(stack, pages):
            if isinstance(images, str):
                problems[some[part]] = f"{address.path.name} can't be read: {images}"
            else:
                frames[role][as_rows(some[part])] = images[:, *address.region][:, *region]

    each(
        read_batch,
        [job for place, some in unread.items() for job in _jobs(plan, chosen, place, np.sort(some))],
    )
    parameters = pd.DataFrame(list(logged))
    in_names = {
        name: np.array(column.values)[rows]
        for name, column in plan.in_names.items()
        if name not in parameters
    }
    return Stacks(unwrapped(frames), names, problems, parameters.assign(**in_names), frozenset(queued))


def _jobs(
    plan: Plan, chosen: Array, place: tuple[str, Path, str], rows: Array
) -> list[tuple[str, Any, Array, Array]]:
    """Frames of a stored stack are read many at a time, since a compressed chunk may hold part of each."""
    role, path, image = place
    stack, pages = (
        plan.read(path).images[image],
        np.array([plan.shots[index][role].page for index in chosen[rows]]),
    )
    return [(role, stack, rows[some], pages[some]) for some in chunk_runs(stack, pages)]


def _readable_parts(stack: FileArray, pages: Array) -> list[tuple[Array | slice, Array | str]]:
    """The frames, or why they can't be read. A damaged chunk costs only its own."""

    def attempt(pages: Array) -> Array | str:
        try:
            return stack[as_rows(pages)]
        except Exception as error:  # libraries answer a damaged file with every kind of exception
            return str(error)

    if not isinstance(images := attempt(pages), str):
        return [(WHOLE, images)]
    chunks = pages // chunk_shape(stack)[0]
    return [(chunks == chunk, attempt(pages[chunks == chunk])) for chunk in np.unique(chunks)]


def _logged(contents: Contents, lead: Address, place: int, shots: int) -> dict[str, object]:
    """The file's parameters. Of those with a value for each of its shots or pages, this shot's."""
    pages, logged = 0 if lead.page is None else len(contents.images[lead.image]), {}
    for name, value in contents.parameters.items():
        if not isinstance(value, np.ndarray):
            logged[name] = value
        elif shots > 1 and len(value) == pages:
            logged[name] = value[lead.page]
        elif shots > 1 and (len(value) == shots or (len(value) > shots and name in contents.planned)):
            logged[name] = value[place]
    return logged


def mismatch(
    frames: Mapping[str, Array],
    shape: tuple[int, ...],
    dtypes: Mapping[str, np.dtype],
    names: Mapping[str, str],
) -> str:
    """Why a shot's frames don't go with the others, or ""."""
    for role, dtype in dtypes.items():
        if role not in frames:
            return f"its {role} frame is missing"
        frame, name = frames[role], names.get(role, f"its {role} frame")
        if frame.shape != shape:
            return f"wrong shape: {name} is {frame.shape}, the others {shape}"
        if dtype.kind != "f" and not np.can_cast(frame.dtype, dtype):
            return f"wrong bit depth: {name} is {frame.dtype}, the others {dtype}"
    return ""
