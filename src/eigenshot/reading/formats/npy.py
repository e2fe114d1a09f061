"""NumPy's .npy and .npz. Nothing is unpickled."""

from pathlib import Path
from zipfile import is_zipfile

import numpy as np

from eigenshot.compute.file_arrays import FileArray
from eigenshot.reading.formats.contents import LARGE_STACK, Contents, is_large_stack


def read(path: Path) -> Contents:
    if path.stat().st_size > LARGE_STACK and not is_zipfile(path):
        mapped = np.load(path, mmap_mode="r", allow_pickle=False)
        if is_large_stack(mapped.shape, mapped.dtype):
            return Contents.of([("", FileArray.mapped(mapped))])
    with path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        return Contents.of([("", loaded)] if isinstance(loaded, np.ndarray) else loaded.items())
