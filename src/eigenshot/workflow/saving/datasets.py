"""Results on their way out, as labelled xarray Datasets."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from eigenshot.axes import Axes
from eigenshot.errors import EigenshotError
from eigenshot.imaging.shots import Run, Shots
from eigenshot.physics.analysis import Analysis, InModes
from eigenshot.reading.tables.selection import logged_as
from eigenshot.separation.decomposition import Decomposition

try:
    import xarray as xr
except ImportError as error:
    raise EigenshotError("to_xarray needs xarray: install eigenshot with its extra, [xarray]") from error


def to_dataset(result: Any) -> xr.Dataset:
    if isinstance(result, Shots):
        images = xr.Variable(result.run.labelled().names, result.images)
        return to_dataset(result.run).assign(images=images)
    if hasattr(result, "separation"):
        return to_dataset(result.separation)
    run = result if isinstance(result, Run) else getattr(result, "run", None)
    axes = run.labelled() if run else _axes_of(result)
    dataset = _own(result, axes)
    if isinstance(result, InModes):
        dataset = dataset.merge(_modes(result, axes))
    if isinstance(result, Analysis):
        for name, part in (("pc", result.pca), ("ic", result.ica)):
            own = _own(part, axes)[["components", "weights", "variances"]].rename_dims(
                {_own_name("component", axes): name}
            )
            dataset = dataset.merge(own.rename({key: f"{name}_{key}" for key in own.data_vars}))
    if run:
        table = run.table.drop(columns=["file", *run.parameters])
        dataset = dataset.assign(_columns(table, axes.names[0]))
    dataset = _with_coordinates(dataset, axes)
    for name, unit in run.units.items() if run else ():
        if name in dataset.variables:
            dataset[name].attrs["units"] = unit
    return dataset


def _axes_of(result: Any) -> Axes:
    if not isinstance(result, Decomposition):
        return Axes(("shot", "row", "column"))
    names = {1: ("sample", "channel"), 2: ("shot", "row", "column")}
    return result.axes or Axes(
        names.get(result.mean.ndim) or ("sample", *(f"axis_{i}" for i in range(result.mean.ndim)))
    )


def _own(result: Any, axes: Axes) -> xr.Dataset:
    """The result's arrays, and its numbers and words as attributes that netCDF can store."""
    meanings = {"shot": axes.names[:1], "*": axes.names[1:]}
    values = {field.name: getattr(result, field.name) for field in fields(result)}
    variables = {
        field.name: (
            [dim for word in words for dim in meanings.get(word, [_own_name(word, axes)])],
            np.asarray(values[field.name]),
        )
        for field in fields(result)
        if (words := field.metadata.get("dims")) and values[field.name] is not None
    }
    attributes = {
        name: int(value) if isinstance(value, bool) else "; ".join(value) if name == "doubts" else value
        for name, value in values.items()
        if isinstance(value, str | int | float) or name == "doubts"
    }
    return xr.Dataset(variables, attrs=attributes)


def _own_name(dim: str, axes: Axes) -> str:
    return f"{dim}_" if dim in axes.names else dim


def _modes(result: InModes, axes: Axes) -> xr.Dataset:
    modes = _own(result.modes, axes)[["mean", "noise_variance", "components", "weights", "variances"]]
    return modes.rename_dims({_own_name("component", axes): "mode"}).assign_coords(
        mode=result.names, **_columns(result.mode_table, "mode")
    )


def _columns(table: pd.DataFrame, dim: str) -> dict[str, Any]:
    return {str(name): (dim, column.to_numpy()) for name, column in table.items()}


def _with_coordinates(dataset: xr.Dataset, axes: Axes) -> xr.Dataset:
    """Add the positions and the parameters as coordinates."""
    taken = {*map(str, [*dataset.variables, *dataset.dims]), "axis"} - {axes.names[0]}
    samples = {} if axes.samples is None else _columns(axes.samples, axes.names[0])
    coordinates = {logged_as(name, taken): column for name, column in samples.items()}
    along = axes.positions | {"axis": ["row", "column"]}
    return dataset.assign_coords(
        coordinates | {name: list(v) for name, v in along.items() if name in dataset.dims}
    )
