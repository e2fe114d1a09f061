"""Open a user's file so that its writer can still write, rename or delete it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

# Of CreateFileW. Python's own open leaves out FILE_SHARE_DELETE, which renaming needs too.
GENERIC_READ, SHARE_READ_WRITE_DELETE, OPEN_EXISTING, ATTRIBUTE_NORMAL = 0x80000000, 7, 3, 0x80
WINDOWS = sys.platform == "win32"


def open_shared(path: Any) -> BinaryIO:
    return open(path, "rb", opener=_windows_opener if WINDOWS else None)


def _windows_opener(path: str, _: int) -> int:
    import ctypes
    import msvcrt
    from ctypes import wintypes

    library: Any = ctypes  # its Windows names are unknown to a type checker elsewhere
    runtime: Any = msvcrt
    create = library.WinDLL("kernel32", use_last_error=True).CreateFileW
    create.argtypes = (
        wintypes.LPCWSTR,
        *[wintypes.DWORD] * 2,
        wintypes.LPVOID,
        *[wintypes.DWORD] * 2,
        wintypes.HANDLE,
    )
    create.restype = wintypes.HANDLE
    handle = create(
        os.fspath(path), GENERIC_READ, SHARE_READ_WRITE_DELETE, None, OPEN_EXISTING, ATTRIBUTE_NORMAL, None
    )
    if handle == wintypes.HANDLE(-1).value:
        raise library.WinError(library.get_last_error())
    return int(runtime.open_osfhandle(handle, os.O_RDONLY))


def mapped(
    path: Any, dtype: np.dtype, offset: int, shape: tuple[int, ...], order: Any = "C"
) -> "np.memmap[Any, Any]":
    with open_shared(path) as stream:
        return np.memmap(stream, dtype, "r", offset, shape, order)


@contextmanager
def open_hdf5(path: Any) -> Iterator[Any]:
    """Open an HDF5 file without a lock, which would make the experiment's next write to it fail."""
    import h5py

    # Under lyse, h5py.File is one that takes its turn with the experiment, and it needs the path.
    if WINDOWS and h5py.File.__module__.startswith("h5py"):
        with open_shared(path) as stream, h5py.File(stream, "r") as file:
            yield file
        return
    try:
        file = h5py.File(path, "r", locking=False)
    except OSError as error:
        if "locking flag" not in str(error):
            raise
        file = h5py.File(
            path, "r"
        )  # this process has it open with a lock already, and HDF5 wants the two alike
    with file:
        yield file
