"""Write a stack of images."""

from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from eigenshot.errors import EigenshotError
from eigenshot.workflow.folder import staged


def save_images(images: ArrayLike, path: str | PathLike[str]) -> Path:
    """Write images in float32 as a TIFF stack, as the dataset "images" of an HDF5 file, or as NPY, by the suffix."""
    path = Path(path).expanduser()
    with staged(path.parent, [path.name], None) as folder:
        write_images(images, folder / path.name)
    return path


def write_images(images: ArrayLike, path: Path) -> None:
    stack = np.asarray(images, np.float32)
    if (suffix := path.suffix.lower()) in (".tif", ".tiff"):
        import tifffile

        tifffile.imwrite(path, stack, photometric="minisblack")
    elif suffix in (".h5", ".hdf5"):
        import h5py

        with h5py.File(path, "w", locking=False) as file:
            file["images"] = stack
    elif path.suffix == ".npy":
        np.save(path, stack)
    else:
        raise EigenshotError(f"images can't be written as {path.name}: use .tif, .h5 or .npy")
