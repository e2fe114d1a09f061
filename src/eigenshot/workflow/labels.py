"""An xarray DataArray on its way in: its numbers, its parameters and its axes. Anything else passes through."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from eigenshot.axes import Axes

if TYPE_CHECKING:
    import pandas as pd

SHOT_AXES = ("shot", "shots", "sample", "samples", "run", "repeat", "repetition", "frame", "time")


def unlabelled(data: Any, *, images: bool = True) -> Any:
    """The numbers. Those in a file or on a cluster stay there."""
    if not _is_labelled(data):
        return data
    data = _arranged(data, images)
    return data.variable if "source" in data.encoding and data.chunks is None else data.data


def parameters_of(source: Any) -> pd.DataFrame | None:
    """The coordinates of the shots."""
    atoms = _atoms_of(source)
    return _along_samples(_arranged(atoms, True)) if _is_labelled(atoms) and atoms.ndim > 2 else None


def axes_of(source: Any, crop: tuple[slice, slice] | None = None, binning: int = 1) -> Axes | None:
    """Those of plain data, or with a `crop` those of the images that `load` makes."""
    data = _atoms_of(source)
    if not _is_labelled(data):
        return None
    data = _arranged(data, crop is not None)
    if crop is not None:
        data = data.expand_dims("shot") if data.ndim == 2 and "shot" not in data.coords else data
        data = data[..., *crop]
    positions = {}
    for name in data.dims[1:]:
        if name in data.coords:
            values = data[name].to_numpy()
            squares = values[: len(values) // binning * binning].reshape(-1, binning)
            positions[str(name)] = (
                squares.mean(axis=1) if binning > 1 and values.dtype.kind in "iuf" else squares[:, 0]
            ).tolist()
    return Axes(tuple(map(str, data.dims)), positions, _along_samples(data) if crop is None else None)


def _is_labelled(data: object) -> bool:
    return hasattr(type(data), "dims") and hasattr(type(data), "variable")  # so xarray need not be imported


def _atoms_of(source: Any) -> Any:
    return source.get("atoms") if isinstance(source, Mapping) else source


def _arranged(data: Any, images: bool) -> Any:
    """With an axis that is named like shots first. A grid of scans over images becomes one row of shots."""
    leading = data.dims[: max(1, data.ndim - 2) if images else 1]
    misplaced = [name for name in data.dims if str(name).casefold() in SHOT_AXES and name not in leading]
    if misplaced and not any(str(name).casefold() in SHOT_AXES for name in leading):
        data = data.transpose(misplaced[0], ...)
    if images and data.ndim > 3:
        scans = {name: np.arange(data.sizes[name]) for name in data.dims[:-2] if name not in data.coords}
        data = data.assign_coords(scans).rename({"shot": "shot_"} if "shot" in data.dims else {})
        data = data.stack(shot=data.dims[:-2], create_index=False).transpose("shot", ...)
    return data


def _along_samples(data: Any) -> pd.DataFrame:
    import pandas as pd

    along = {
        str(name): values.to_numpy()
        for name, values in data.coords.items()
        if values.dims == data.dims[:1] and not isinstance(values.variable.to_index(), pd.MultiIndex)
    }
    return pd.DataFrame(along, index=range(data.shape[0]))
