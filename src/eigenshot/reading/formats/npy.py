"""NumPy's .npy and .npz. Nothing is unpickled."""

from pathlib import Path

import numpy as np
from numpy.lib import format

from eigenshot.compute.file_arrays import FileArray
from eigenshot.compute.shared_files import mapped, open_shared
from eigenshot.reading.formats.contents import LARGE_STACK, Contents, is_large_stack


def read(path: Path) -> Contents:
    with open_shared(path) as file:
        if path.stat().st_size > LARGE_STACK and file.read(8) == format.magic(1, 0):
            shape, fortran, dtype = format.read_array_header_1_0(file)
            if is_large_stack(shape, dtype):
                return Contents.of(
                    [("", FileArray.mapped(mapped(path, dtype, file.tell(), shape, "CF"[fortran])))]
                )
        file.seek(0)
        loaded = np.load(file, allow_pickle=False)
        return Contents.of([("", loaded)] if isinstance(loaded, np.ndarray) else loaded.items())
