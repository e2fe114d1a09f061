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
from eigenshot.separation.decomposition import Decomposition

try:
    import xarray as xr
except ImportError as error:
    raise EigenshotError("to_xarray needs xarray: install eigenshot with its extra, [xarray]") from error

# The axes of each result's arrays. "shot" and "*" stand for the data's first axis and its others.
AXES = {
    "Calibration": {"scanned": "times repeats variances", "shot": "scan fraction fraction_error"},
    "ConvolutiveSeparation": {
        "time source": "sources",
        "frequency channel source": "mixing",
        "frequency source channel": "unmixing",
    },
    "Decomposition": {
        "*": "mean noise_variance",
        "component *": "components filters components_error",
        "shot component": "weights",
        "component": "variances unresolved",
        "rank": "spectrum",
    },
    "DifferentialPhase": {"signal": "offsets amplitudes noise", "shot signal": "signals"},
    "Measurement": {"shot": "novelty flags"},
    "PeakFit": {
        "shot": "angle offset misfit converged",
        "shot port": "counts",
        "shot port axis": "centres",
        "shot radius": "radii",
        "*": "residual",
    },
    "Phase": {
        "shot": "fraction fraction_error phase phase_error number scan",
        "shot port": "shares",
        "port axis": "port_centres",
        "*": "regions mean background phase_map",
    },
    "Run": {"*": "mask atom_mask"},
    "Stability": {"repeat component": "similarities", "component": "scores"},
}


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
    return _with_coordinates(dataset, axes)


def _axes_of(result: Any) -> Axes:
    if not isinstance(result, Decomposition):
        return Axes(("shot", "row", "column"))
    names = {1: ("sample", "channel"), 2: ("shot", "row", "column")}
    return result.axes or Axes(
        names.get(result.mean.ndim) or ("sample", *(f"axis_{i}" for i in range(result.mean.ndim)))
    )


def _own(result: Any, axes: Axes) -> xr.Dataset:
    """The result's arrays, and its numbers and words as attributes that netCDF can store."""
    meanings, variables = {"shot": axes.names[:1], "*": axes.names[1:]}, dict[str, Any]()
    for words, names in AXES.get(type(result).__name__, {}).items():
        dims = [dim for word in words.split() for dim in meanings.get(word, [_own_name(word, axes)])]
        found = {name: getattr(result, name) for name in names.split()}
        variables |= {
            name: (dims, np.asarray(values)) for name, values in found.items() if values is not None
        }
    values = {field.name: getattr(result, field.name) for field in fields(result)}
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
    """A parameter named like one of our variables gives way, as in shots.csv."""
    taken = {*dataset.variables, *dataset.dims, "axis"} - {axes.names[0]}
    samples = {} if axes.samples is None else _columns(axes.samples, axes.names[0])
    coordinates = {f"{name}_logged" if name in taken else name: column for name, column in samples.items()}
    along = axes.positions | {"axis": ["row", "column"]}
    return dataset.assign_coords(
        coordinates | {name: list(v) for name, v in along.items() if name in dataset.dims}
    )
