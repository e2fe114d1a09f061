"""HDF5: labscript shots, ARTIQ and ndscan results, and any other file of image datasets."""

import json
import re
from dataclasses import replace
from datetime import datetime
from math import prod
from pathlib import Path
from typing import Any

import h5py
import imagecodecs
import numpy as np

from eigenshot.errors import EigenshotError
from eigenshot.reading.contents import Contents, check_shape, is_large_stack
from eigenshot.separation.stored import Stored, open_hdf5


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
            found[name] = Stored.in_hdf5(node) if large else _values(node)

    group.visititems(visit)
    return found


def _values(dataset: Any) -> Any:
    """Frames in plain gzip, as labscript saves them, are inflated here: HDF5 is slower, and one thread at a time."""
    check_shape(dataset.shape)
    if (
        dataset.ndim < 2
        or dataset.dtype.kind not in "iuf"
        or dataset.compression != "gzip"
        or dataset.id.get_create_plist().get_nfilters() > 1
        or dataset.file.userblock_size
    ):
        return dataset[()]
    values, chunk, places = (
        np.full(dataset.shape, dataset.fillvalue, dataset.dtype),
        dataset.chunks,
        list[Any](),
    )
    dataset.id.chunk_iter(places.append)
    with Path(dataset.file.filename).open("rb") as file:
        for place in places:
            file.seek(place.byte_offset)
            stored = file.read(place.size)
            plain = (
                stored
                if place.filter_mask
                else imagecodecs.deflate_decode(stored, out=prod(chunk) * values.itemsize)
            )
            target = values[
                tuple(
                    slice(start, start + size) for start, size in zip(place.chunk_offset, chunk, strict=True)
                )
            ]
            target[...] = np.frombuffer(plain, values.dtype).reshape(chunk)[tuple(map(slice, target.shape))]
    return values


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
    if not images:
        raise EigenshotError(
            "labscript marked it as a failed shot" if failed else "it holds no image, so it has not run"
        )
    return Contents(images, parameters, cameras=tuple(cameras), failed=failed)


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
