"""result.h5: any result, field by field, in plain HDF5 that other tools can read too."""

import json
import pkgutil
from contextlib import suppress
from dataclasses import fields, is_dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from eigenshot.arrays import Array
from eigenshot.compute.shared_files import open_hdf5
from eigenshot.errors import EigenshotError
from eigenshot.result import KINDS, Result
from eigenshot.workflow.saving.migrations import from_format_1
from eigenshot.workflow.saving.plain import plain

FORMAT_VERSION = 2
TILE = 64  # pixels a side


def write_result(result: Result, path: Path) -> None:
    import h5py  # late, because lyse refuses to start once h5py is imported

    with h5py.File(path, "w", locking=False) as file:
        file.attrs["format_version"] = FORMAT_VERSION
        _write_fields(file, result, {})


def open(folder: str | PathLike[str]) -> Any:
    """Read back, whole, a result that was saved by any version of eigenshot up to this one.

    Choose this to go on in Python from what a command or `.save()` wrote.

    Args:
        folder: The output folder, or its result.h5.

    Returns:
        The result, of the class that was saved. It has no images of the shots.

    Raises:
        EigenshotError: If the file is missing, damaged, or of a newer format.

    Examples:
        >>> folder = es.pca(es.simulate(12).images, 2).save("components")
        >>> es.open(folder).weights.shape
        (12, 2)
    """
    import h5py

    path = Path(folder).expanduser()
    path = path if path.is_file() else path / "result.h5"
    try:
        with h5py.File(path, "r", locking=False) as file:
            if (version := file.attrs["format_version"]) > FORMAT_VERSION:
                raise EigenshotError(
                    f"{path} has format {version}, and this eigenshot reads up to {FORMAT_VERSION}: upgrade it"
                )
            return _read(file, version)
    except FileNotFoundError as error:
        raise EigenshotError(f"there is no {path}: give the folder that a result was saved in") from error
    except (OSError, KeyError, TypeError) as error:
        raise EigenshotError(f"{path} is not an eigenshot result, or is damaged: {error}") from error


def is_result(path: str | PathLike[str]) -> bool:
    """Whether this is a saved result or its folder, and not shots."""
    path = Path(path).expanduser()
    with suppress(OSError), open_hdf5(path / "result.h5" if path.is_dir() else path) as file:
        return "format_version" in file.attrs and "class" in file.attrs
    return False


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
    elif isinstance(value, tuple) and any(map(is_dataclass, value)):
        group.create_group(name).attrs["class"] = "list"
        for index, entry in enumerate(value):
            _write(group[name], str(index), entry, written)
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
        written[id(value)] = _write_array(group, name, value)
    else:
        group[name] = json.dumps(value, default=plain)


def _write_array(group: Any, name: str, array: Array) -> Any:
    """Images that are 0 but near the atoms are stored in tiles, of which HDF5 keeps only those that are written."""
    if (
        array.ndim != 3
        or min(array.shape[1:]) < 2 * TILE
        or not len(array)
        or array[:, [0, -1], [0, -1]].all()
    ):
        return group.create_dataset(name, data=array)
    dataset = group.create_dataset(name, array.shape, array.dtype, chunks=(len(array), TILE, TILE))
    for box in ndimage.find_objects(array.any(axis=0).view(np.uint8)):
        dataset[:, *box] = array[:, *box]
    return dataset


def _read(node: Any, version: int) -> Any:
    if (kind := node.attrs.get("class")) is None:
        value = node[()]
        if not isinstance(value, bytes):
            return np.asarray(value)
        value = json.loads(value)
        return tuple(value) if isinstance(value, list) else value
    parts = {name: _read(child, version) for name, child in node.items()}
    if kind == "list":
        return tuple(parts[str(index)] for index in range(len(parts)))
    if kind == "table":
        columns = enumerate(parts["columns"])
        return pd.DataFrame(
            {name: pd.Series(parts[str(i)], dtype=node[str(i)].attrs["dtype"]) for i, name in columns}
        )
    kind, parts = from_format_1(kind, parts) if version == 1 else (kind, parts)
    return pkgutil.resolve_name(f"eigenshot.{KINDS[kind].module}:{kind}")(**parts)
