"""An xarray DataArray on its way in: its numbers, its parameters and its axes. Anything else passes through."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from eigenshot.axes import Axes, is_labelled
from eigenshot.options import ROLES

if TYPE_CHECKING:
    import pandas as pd

PIXEL_AXES = ("x", "y", "z", "row", "rows", "column", "columns", "col")
SHOT_AXES = ("shot", "shots", "sample", "samples", "run", "repeat", "repetition", "frame", "time")


def unlabelled(data: Any) -> Any:
    """Take the numbers out of a DataArray. Those in a file or on a cluster stay there."""
    if not is_labelled(data):
        return data
    data = _arranged(data)
    return data.variable if "source" in data.encoding and data.chunks is None else data.data


def frames_of(source: Any) -> dict[str, Any]:
    """The arrays by role. Labelled ones are matched with the atoms frames by their labels, not by their order."""
    arrays = dict(source.items()) if isinstance(source, Mapping) else {"atoms": source}
    if hasattr(source, "data_vars"):  # a Dataset, whose other variables are parameters
        arrays = {name: array for name, array in arrays.items() if array.ndim > 1 and name in ROLES} or arrays
    atoms: Any = arrays.get("atoms")
    for role, array in arrays.items():
        if (
            array is not atoms
            and is_labelled(atoms)
            and is_labelled(array)
            and set(array.dims) <= set(atoms.dims)
        ):
            array = array.broadcast_like(atoms) if 2 < array.ndim < atoms.ndim else array
            arrays[role] = array.reindex_like(atoms, copy=False).transpose(*atoms.dims, missing_dims="ignore")
    return {role: unlabelled(array) for role, array in arrays.items()}


def shot_coordinates(source: Any) -> pd.DataFrame | None:
    """Tabulate the coordinates that lie along the shots."""
    atoms = _atoms_of(source)
    return _along_samples(_arranged(atoms)) if is_labelled(atoms) and atoms.ndim > 2 else None


def axes_of(source: Any, crop: tuple[slice, slice] | None = None, binning: int = 1) -> Axes | None:
    """Find the axes of plain data, or with a `crop` those of the images that `load` makes."""
    data = _atoms_of(source)
    if not is_labelled(data):
        return None
    data = _arranged(data)
    if crop is not None:
        data = data.expand_dims("shot") if data.ndim == 2 and "shot" not in data.coords else data
        data = data[..., *crop]
    positions = {}
    for name in data.dims[1:]:
        if name in data.coords and data[name].to_index().nlevels == 1:
            values = data[name].to_numpy()
            squares = values[: len(values) // binning * binning].reshape(-1, binning)
            positions[str(name)] = (
                squares.mean(axis=1) if binning > 1 and values.dtype.kind in "iuf" else squares[:, 0]
            ).tolist()
    return Axes(tuple(map(str, data.dims)), positions, _along_samples(data) if crop is None else None)


def _atoms_of(source: Any) -> Any:
    if hasattr(source, "data_vars"):
        source = source.set_coords(
            [name for name, array in source.items() if array.ndim < 2 or name not in ROLES]
        )
    return source.get("atoms") if isinstance(source, Mapping) else source


def _arranged(data: Any) -> Any:
    """Put the shots first. A grid of scans over images becomes one row of shots."""
    pixels = [name for name in data.dims if str(name).casefold() in PIXEL_AXES]
    shots = [name for name in data.dims if str(name).casefold() in SHOT_AXES]
    if len(pixels) == 2:
        data = data.transpose(..., *pixels)
    elif shots and shots[0] not in data.dims[: max(1, data.ndim - 2)]:
        data = data.transpose(shots[0], ...)
    if data.ndim > 3:
        scans = {name: np.arange(data.sizes[name]) for name in data.dims[:-2] if name not in data.coords}
        data = data.assign_coords(scans).rename({"shot": "shot_"} if "shot" in data.dims else {})
        data = data.stack(shot=data.dims[:-2], create_index=False).transpose("shot", ...)
    return data


def _along_samples(data: Any) -> pd.DataFrame:
    import pandas as pd

    along = {
        str(name): values.to_numpy()
        for name, values in data.coords.items()
        if values.dims == data.dims[:1] and values.variable.to_index().nlevels == 1
    }
    return pd.DataFrame(along, index=range(data.shape[0]))
