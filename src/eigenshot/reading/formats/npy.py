"""NumPy's .npy and .npz. Nothing is unpickled."""

from pathlib import Path

import numpy as np

from eigenshot.reading.contents import Contents


def read(path: Path) -> Contents:
    with path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        return Contents.of([("", loaded)] if isinstance(loaded, np.ndarray) else loaded.items())
