"""Write a stack of images."""

from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from eigenshot.errors import EigenshotError
from eigenshot.workflow.saving.folder import staged


def save_images(images: ArrayLike, path: str | PathLike[str]) -> Path:
    """Write a stack of images in float32.

    Choose this to hand densities or cleaned shots to another program.

    Args:
        images: `(shots, rows, columns)`.
        path: Its suffix chooses a TIFF stack, the dataset "images" of an HDF5 file, or NPY.

    Returns:
        The path.

    Raises:
        EigenshotError: If the suffix is unknown, or the file exists and eigenshot did not write it.

    Examples:
        >>> np.load(es.save_images(es.simulate(3).images, "images.npy")).shape
        (3, 64, 192)
    """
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
