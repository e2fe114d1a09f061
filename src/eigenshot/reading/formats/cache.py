"""The files that were read last, so that the guess and the reading don't both open them."""

from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from threading import Lock
from typing import Any

from numpy.typing import ArrayLike

from eigenshot.compute.resources import Resources
from eigenshot.reading.formats import READ_IN_PARTS, read_file
from eigenshot.reading.formats.contents import Contents
from eigenshot.reading.layout.listing import stamp

FEWEST_FILES = 5  # a shot's frames may each be in a stack of their own
MOST_FILES = 64
MOST_BYTES = 2**26


class Cache:
    """A reader of files that keeps the last ones. A file that has changed is read again."""

    def __init__(
        self, reader: Callable[[Path], ArrayLike] | None, camera: str | None, resources: Resources
    ) -> None:
        self._settings = reader, camera, Resources(resources.available)
        self._files: OrderedDict[tuple[Path, object], tuple[Contents, int]] = OrderedDict()
        self._bytes, self._lock = 0, Lock()

    def __call__(self, path: Path) -> Contents:
        key = path, (status := stamp(path))
        with self._lock:
            if key in self._files:
                self._files.move_to_end(key)
                return self._files[key][0]
        contents = self._parsed(path, status[0] if status else 0)
        size = sum(getattr(image, "nbytes", 0) for image in contents.images.values())
        with self._lock:
            self._bytes += size * (key not in self._files)
            self._files[key] = contents, size
            while len(self._files) > (FEWEST_FILES if self._bytes > MOST_BYTES else MOST_FILES):
                self._bytes -= self._files.popitem(last=False)[1][1]
        return contents

    def _parsed(self, path: Path, size: int) -> Contents:
        reader, camera, resources = self._settings
        if reader or path.suffix.lower() not in READ_IN_PARTS:
            advice = "save the shots as NPY, TIFF, FITS, HDF5 or Zarr, which are read in parts"
            resources.require(size, path.name, advice)
        return read_file(path, reader, camera)

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, self._settings  # a worker of a cluster starts with an empty one
