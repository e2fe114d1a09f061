"""HDF5: labscript shots, ARTIQ and ndscan results, and any other file of image datasets."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.file_arrays import FileArray
from eigenshot.compute.shared_files import open_hdf5
from eigenshot.errors import EigenshotError, FailedShot, NotRunYet
from eigenshot.reading.formats.contents import (
    MOST_FRAMES,
    Contents,
    as_frames,
    check_shape,
    is_large_stack,
    unpacked,
)


def read(path: Path) -> Contents:
    with open_hdf5(path) as file:
        if "globals" in file and ("images" in file or "run number" in file.attrs or "devices" in file):
            return _labscript(file)
        if "artiq_version" in file or {"datasets", "archive"} <= set(file):  # as artiq_run -o writes it
            return _artiq(file, path)
        return Contents.of([*file.attrs.items(), *_datasets(file, path).items()])


def _datasets(group: Any, path: Path | None) -> dict[str, Any]:
    """With a `path`, large stacks are left in that file."""
    found = {}

    def visit(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.shape is not None:
            large = path and is_large_stack(node.shape, node.dtype)
            found[name] = unpacked(FileArray.in_hdf5(node, path) if large else _values(node), node.attrs)

    group.visititems(visit)
    return found


def _values(dataset: Any) -> Any:
    check_shape(dataset.shape)
    return dataset[()]


def _labscript(file: Any) -> Contents:
    """Frames are at images/<orientation>/<name>/<frametype>. The subgroups of globals are not evaluated."""
    cameras = dict(file.get("images", {}))
    images: dict[str, Any] = {}
    for camera, group in cameras.items():
        for name, frames in _datasets(group, None).items():
            frames = np.squeeze(frames)  # exposures of one name are saved as a stack
            images |= as_frames(
                f"{camera}/{name}",
                list(frames) if frames.ndim == 3 and len(frames) <= MOST_FRAMES else [frames],
            )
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
        raise FailedShot("labscript marked it as a failed shot")
    if not images:
        raise NotRunYet("it holds no image, so it has not run")
    groups = [group["units"] for group in file["globals"].values() if "units" in group]
    units = {
        name: unit for group in groups for name, unit in group.attrs.items() if isinstance(unit, str) and unit
    }
    return Contents(images, parameters, cameras=tuple(cameras), failed=failed, units=units, controlled=True)


def _artiq(file: Any, path: Path) -> Contents:
    """ndscan numbers its axes, and describes them in JSON beside the points."""
    datasets, axes = _datasets(file["datasets"], path), set()
    for key in [key for key in datasets if re.fullmatch(r"ndscan\.(rid_\d+\.)?axes", key)]:
        for index, axis in enumerate(json.loads(datasets.pop(key))):
            name = axis["param"]["fqn"].rpartition(".")[2]
            axes.add(name := f"{name}_{index}" if name in datasets else name)
            datasets[name] = datasets.pop(f"{key[:-4]}points.axis_{index}")
    point = re.compile(r"^ndscan\.(rid_\d+\.)?(points\.channel_|point\.)")
    arguments = _arguments(file)
    contents = Contents.of(
        [
            *(
                (name, value)
                for name, value in arguments.items()
                if np.isscalar(value) and name != "ndscan_params"
            ),
            *(
                (point.sub("", name), value)
                for name, value in datasets.items()
                if not name.startswith("ndscan.") or point.match(name)
            ),
        ]
    )
    if not contents.images:
        raise EigenshotError("this ARTIQ result holds no image: save the frames as a dataset")
    scans = {
        name
        for name, value in contents.parameters.items()
        if isinstance(value, np.ndarray) and _stepped(value)
    }
    return replace(contents, planned=frozenset(scans | axes | set(arguments)), controlled=True)


def _arguments(file: Any) -> dict[str, Any]:
    """They are in PYON, which is JSON unless it holds arrays."""
    with suppress(KeyError, ValueError):
        return dict(json.loads(file["expid"][()])["arguments"])
    return {}


def _stepped(values: Array) -> bool:
    """Whether these were set, in even steps or even ratios, and not measured."""
    levels = np.unique(values) if values.dtype.kind in "iuf" else np.zeros(0)
    scales = (levels, np.log(levels)) if len(levels) and levels[0] > 0 else (levels,)
    return len(levels) > 2 and any(np.ptp(steps := np.diff(scale)) < 1e-4 * steps[0] for scale in scales)
