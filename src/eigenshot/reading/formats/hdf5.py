"""HDF5: labscript shots, ARTIQ and ndscan results, and any other file of image datasets."""

import json
import re
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from eigenshot.compute.file_arrays import FileArray, open_hdf5
from eigenshot.errors import EigenshotError, NotRunYet
from eigenshot.reading.formats.contents import Contents, check_shape, is_large_stack


def read(path: Path) -> Contents:
    with open_hdf5(path) as file:
        if "globals" in file and ("images" in file or "run number" in file.attrs or "devices" in file):
            return _labscript(file)
        if "artiq_version" in file:
            return _artiq(file["datasets"])
        return Contents.of([*file.attrs.items(), *_datasets(file).items()])


def _datasets(group: Any, *, stacks: bool = True) -> dict[str, Any]:
    found = {}

    def visit(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.shape is not None:
            large = stacks and is_large_stack(node.shape, node.dtype)
            found[name] = FileArray.in_hdf5(node) if large else _values(node)

    group.visititems(visit)
    return found


def _values(dataset: Any) -> Any:
    check_shape(dataset.shape)
    return dataset[()]


def _labscript(file: Any) -> Contents:
    """Frames are at images/<orientation>/<name>/<frametype>. The subgroups of globals are not evaluated."""
    cameras = dict(file.get("images", {}))
    images = {
        f"{camera}/{name}": np.squeeze(frame)
        for camera, group in cameras.items()
        for name, frame in _datasets(group, stacks=False).items()
    }
    results = [
        (f"{routine}/{name}", value)
        for routine, group in file.get("results", {}).items()
        for name, value in group.attrs.items()
    ]
    scalars = [
        (name, value) for name, value in (*file["globals"].attrs.items(), *results) if np.ndim(value) == 0
    ]
    parameters = Contents.of(entry for entry in scalars if not entry[0].startswith("eigenshot")).parameters
    if when := file.attrs.get("run time"):
        parameters["run time"] = datetime.fromisoformat(when.decode() if isinstance(when, bytes) else when)
    failed = tuple(camera for camera, group in cameras.items() if group.attrs.get("failed_shot"))
    if not images and failed:
        raise EigenshotError("labscript marked it as a failed shot")
    if not images:
        raise NotRunYet("it holds no image, so it has not run")
    groups = [group["units"] for group in file["globals"].values() if "units" in group]
    units = {
        name: unit for group in groups for name, unit in group.attrs.items() if isinstance(unit, str) and unit
    }
    return Contents(images, parameters, cameras=tuple(cameras), failed=failed, units=units)


def _artiq(group: Any) -> Contents:
    """ndscan numbers its axes, and describes them in JSON beside the points."""
    datasets = _datasets(group)
    for key in [key for key in datasets if re.fullmatch(r"ndscan\.(rid_\d+\.)?axes", key)]:
        for index, axis in enumerate(json.loads(datasets.pop(key))):
            name = axis["param"]["fqn"].rpartition(".")[2]
            datasets[f"{name}_{index}" if name in datasets else name] = datasets.pop(
                f"{key[:-4]}points.axis_{index}"
            )
    contents = Contents.of(
        (re.sub(r"^ndscan\..*points\.channel_", "", name), value)
        for name, value in datasets.items()
        if not name.startswith("ndscan.") or ".points." in name
    )
    if not contents.images:
        raise EigenshotError("this ARTIQ result holds no image: save the frames as a dataset")
    # A scan that was stopped may have logged a point that it took no image of.
    shots = max(len(image) for image in contents.images.values())
    trimmed = {
        name: value[:shots]
        for name, value in contents.parameters.items()
        if isinstance(value, np.ndarray) and len(value) == shots + 1
    }
    return replace(contents, parameters=contents.parameters | trimmed)
