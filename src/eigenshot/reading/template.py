"""Files that differ from an earlier one only in their pixels need no parsing, which costs more than reading them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from eigenshot.reading.contents import LARGE_STACK, Contents


@dataclass(frozen=True)
class Template:
    """A file's contents, and its bytes before and after the pixels, which are stored as `dtype`."""

    contents: Contents
    head: bytes
    tail: bytes
    dtype: np.dtype

    @classmethod
    def of(cls, path: Path, contents: Contents) -> Template | None:
        """None unless the file holds one image, byte for byte."""
        image, *others = contents.images.values()
        # A flat image could be found in the wrong place, or in the wrong byte order.
        if (
            others
            or not isinstance(image, np.ndarray)
            or image.nbytes > LARGE_STACK
            or image.min() == image.max()
        ):
            return None
        if (size := path.stat().st_size) < image.nbytes or size > 2 * LARGE_STACK:
            return None
        stored = path.read_bytes()
        found = [
            cls(contents, stored[:start], stored[start + image.nbytes :], dtype)
            for dtype in {image.dtype, image.dtype.newbyteorder()}
            if (start := stored.find(image.astype(dtype, copy=False).tobytes())) >= 0
        ]
        return found[0] if len(found) == 1 else None

    def read(self, path: Path) -> Contents | None:
        """None if anything but the pixels differs."""
        ((name, image),) = self.contents.images.items()
        pixels = np.empty(image.shape, self.dtype)
        with path.open("rb", buffering=0) as file:
            file.seek(len(self.head) + pixels.nbytes)
            alike = file.read(len(self.tail) + 1) == self.tail
            file.seek(0)
            alike = alike and file.read(len(self.head)) == self.head
            alike = alike and file.readinto(pixels.view(np.uint8).data) == pixels.nbytes
        return (
            replace(self.contents, images={name: pixels.astype(image.dtype, copy=False)}) if alike else None
        )
