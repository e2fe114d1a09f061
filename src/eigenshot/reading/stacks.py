"""Read the frames of all shots into one stack a role."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError
from eigenshot.progress import announce
from eigenshot.reading.layout import WHOLE_FRAME, Address, Shot, fetch
from eigenshot.reading.name_parameters import parameters_in
from eigenshot.reading.plan import Plan
from eigenshot.separation.blocks import as_numbers
from eigenshot.separation.threads import each


@dataclass(frozen=True)
class Stacks:
    """Raw frames, `(shots, rows, columns)` for each role. A lone role "atoms" means finished images."""

    frames: dict[str, Array]
    names: Array
    problems: Array  # why a shot could not be read, or ""
    parameters: pd.DataFrame

    def first_parameters(self) -> dict[str, object]:
        return {str(name): column.iloc[0] for name, column in self.parameters.items()}

    def select(self, chosen: Array) -> "Stacks":
        frames = {role: stack[chosen] for role, stack in self.frames.items()}
        parameters = self.parameters[chosen].reset_index(drop=True)
        return Stacks(frames, self.names[chosen], self.problems[chosen], parameters)


def shot_names(plan: Plan) -> list[str]:
    """Each shot's atoms file, with the place in it if the file has several shots."""
    leads = [_lead(shot) for shot in plan.shots]
    shots_in = Counter(lead.path for lead in leads)
    return [
        plan.listing.name(lead.path)
        + (f"[{lead.image if lead.page is None else lead.page}]" if shots_in[lead.path] > 1 else "")
        for lead in leads
    ]


def _lead(shot: Shot) -> Address:
    return shot.get("atoms") or next(iter(shot.values()))


def read_stacks(plan: Plan, region: tuple[slice, slice] = WHOLE_FRAME, chosen: Array | None = None) -> Stacks:
    """Read all shots, or those with the chosen indices, cropped to `region`. One that fails is noted and the rest go on."""
    chosen = np.arange(len(plan.shots)) if chosen is None else chosen
    shape = np.broadcast_to(0, plan.shape)[region].shape
    frames = {role: np.zeros((len(chosen), *shape), dtype) for role, dtype in plan.dtypes.items()}
    names, done = shot_names(plan), count(1)

    def read_shot(row: int) -> tuple[str, dict[str, object]]:
        announce("Reading", next(done), len(chosen))
        shot = plan.shots[chosen[row]]
        try:
            found, files = fetch(shot, plan.read)
            _check(shot, found, plan)
        except EigenshotError as error:
            return str(error), {}
        for role, frame in found.items():
            frames[role][row] = frame[region]
        lead = _lead(shot)
        contents = files[lead.path]
        pages = (
            len(contents.images[lead.image])
            if lead.page is not None and names[chosen[row]].endswith("]")
            else 0
        )
        return "", {
            name: value[lead.page] if isinstance(value, np.ndarray) else value
            for name, value in contents.parameters.items()
            if not isinstance(value, np.ndarray) or len(value) == pages > 0
        }

    problems, logged = zip(*each(read_shot, range(len(chosen))), strict=True)
    in_names = {name: np.array(values)[chosen] for name, values in parameters_in(names).items()}
    parameters = pd.DataFrame(list(logged))
    parameters = parameters.assign(
        **{name: values for name, values in in_names.items() if name not in parameters}
    )
    return Stacks(frames, np.array(names, object)[chosen], np.array(problems, object), parameters)


def _check(shot: Shot, found: Mapping[str, Array], plan: Plan) -> None:
    for role, dtype in plan.dtypes.items():
        if role not in found:
            raise EigenshotError(f"its {role} frame is missing")
        name = shot[role].path.name
        if found[role].shape != plan.shape:
            raise EigenshotError(f"wrong shape: {name} is {found[role].shape}, the others {plan.shape}")
        if not np.can_cast(found[role].dtype, dtype):
            raise EigenshotError(f"wrong bit depth: {name} is {found[role].dtype}, the others {dtype}")


def stacks_of(arrays: Mapping[str, ArrayLike]) -> Stacks:
    """Stacks from arrays by role. A single frame serves all shots."""
    given = {role: as_numbers(array, role) for role, array in arrays.items()}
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
    frames = {role: np.broadcast_to(array, shape) for role, array in given.items()}
    names = np.array([f"shot {index}" for index in range(shape[0])], object)
    return Stacks(frames, names, np.full(shape[0], "", object), pd.DataFrame(index=range(shape[0])))
