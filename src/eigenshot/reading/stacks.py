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
from eigenshot.reading.layout import Shot, fetch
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

    def select(self, chosen: Array) -> "Stacks":
        frames = {role: stack[chosen] for role, stack in self.frames.items()}
        parameters = self.parameters[chosen].reset_index(drop=True)
        return Stacks(frames, self.names[chosen], self.problems[chosen], parameters)


def read_stacks(plan: Plan, region: tuple[slice, slice]) -> Stacks:
    """Read every shot, cropped to `region`. One that fails is noted and the rest go on."""
    shape = np.broadcast_to(0, plan.shape)[region].shape
    frames = {role: np.zeros((len(plan.shots), *shape), dtype) for role, dtype in plan.dtypes.items()}
    leads = [shot.get("atoms") or next(iter(shot.values())) for shot in plan.shots]
    shots_in = Counter(lead.path for lead in leads)
    done = count(1)

    def read_shot(index: int) -> tuple[str, dict[str, object]]:
        announce("Reading", next(done), len(plan.shots))
        try:
            found, files = fetch(plan.shots[index], plan.read)
            _check(plan.shots[index], found, plan)
        except EigenshotError as error:
            return str(error), {}
        for role, frame in found.items():
            frames[role][index] = frame[region]
        contents, lead = files[leads[index].path], leads[index]
        pages = len(contents.images[lead.image]) if shots_in[lead.path] > 1 else 0
        return "", {
            name: value[lead.page] if isinstance(value, np.ndarray) else value
            for name, value in contents.parameters.items()
            if not isinstance(value, np.ndarray) or len(value) == pages > 0
        }

    problems, parameters = zip(*each(read_shot, range(len(plan.shots))), strict=True)
    names = [plan.listing.name(a.path) + (f"[{a.page or 0}]" if shots_in[a.path] > 1 else "") for a in leads]
    return Stacks(frames, np.array(names, object), np.array(problems, object), pd.DataFrame(parameters))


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
