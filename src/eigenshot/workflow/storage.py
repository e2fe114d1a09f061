"""result.h5: any result, field by field, in plain HDF5 that other tools can read too."""

import json
import pkgutil
from dataclasses import fields, is_dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eigenshot.errors import EigenshotError
from eigenshot.result import Result
from eigenshot.workflow.plain import plain

FORMAT_VERSION = 1
# The only classes that a file may ask for, and where each lives today.
CLASSES = {
    "Analysis": "physics.analysis",
    "Axes": "axes",
    "Calibration": "physics.interference.calibration",
    "DifferentialPhase": "physics.interference.differential",
    "Fringe": "physics.interference.fringe",
    "PeakFit": "physics.interference.peaks",
    "Phase": "physics.interference.phase",
    "ConvolutiveSeparation": "separation.convolutive",
    "SeparatedRecording": "physics.recording",
    "Measurement": "physics.measurement",
    "Darkroom": "imaging.develop",
    "Decomposition": "separation.decomposition",
    "Optics": "imaging.optics",
    "ProbeLibrary": "imaging.fringes",
    "Run": "imaging.shots",
    "Stability": "separation.stability",
}


def write_result(result: Result, path: Path) -> None:
    import h5py  # late, because lyse refuses to start once h5py is imported

    with h5py.File(path, "w", locking=False) as file:
        file.attrs["format_version"] = FORMAT_VERSION
        _write_fields(file, result, {})


def open(folder: str | PathLike[str]) -> Any:
    """Read back, whole, the result that was saved in `folder`. The path of its result.h5 will do too."""
    import h5py

    path = Path(folder).expanduser()
    path = path if path.is_file() else path / "result.h5"
    try:
        with h5py.File(path, "r", locking=False) as file:
            if (version := file.attrs["format_version"]) > FORMAT_VERSION:
                raise EigenshotError(
                    f"{path} has format {version}, and this eigenshot reads up to {FORMAT_VERSION}: upgrade it"
                )
            return _read(file)
    except FileNotFoundError as error:
        raise EigenshotError(f"there is no {path}: give the folder that a result was saved in") from error
    except (OSError, KeyError, TypeError) as error:
        raise EigenshotError(f"{path} is not an eigenshot result, or is damaged: {error}") from error


def _write_fields(group: Any, value: Any, written: dict[int, Any]) -> None:
    group.attrs["class"] = type(value).__name__
    for field in fields(value):
        if field.metadata.get("saved", True):
            _write(group, field.name, getattr(value, field.name), written)


def _write(group: Any, name: str, value: Any, written: dict[int, Any]) -> None:
    if id(value) in written:
        group[name] = written[id(value)]  # a link, as for PCA's filters, which are its components
    elif is_dataclass(value):
        _write_fields(group.create_group(name), value, written)
    elif isinstance(value, pd.DataFrame):
        table = group.create_group(name)
        table.attrs["class"] = "table"
        _write(table, "columns", tuple(value.columns), written)
        for index, (_, column) in enumerate(value.items()):
            numeric = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufc"
            cells = column.astype(object).where(column.notna(), None).tolist()
            table[str(index)] = column.to_numpy() if numeric else json.dumps(cells, default=plain)
            table[str(index)].attrs["dtype"] = str(column.dtype)
    elif isinstance(value, np.ndarray):
        written[id(value)] = group.create_dataset(name, data=value)
    else:
        group[name] = json.dumps(value, default=plain)


def _read(node: Any) -> Any:
    if (kind := node.attrs.get("class")) is None:
        value = node[()]
        if not isinstance(value, bytes):
            return np.asarray(value)
        value = json.loads(value)
        return tuple(value) if isinstance(value, list) else value
    parts = {name: _read(child) for name, child in node.items()}
    if kind == "table":
        columns = enumerate(parts["columns"])
        return pd.DataFrame(
            {name: pd.Series(parts[str(i)], dtype=node[str(i)].attrs["dtype"]) for i, name in columns}
        )
    return pkgutil.resolve_name(f"eigenshot.{CLASSES[kind]}:{kind}")(**parts)
