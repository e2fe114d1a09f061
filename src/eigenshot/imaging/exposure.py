"""Dark subtraction: the light that reached each pixel, with and without atoms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.binning import bin_factor, binned
from eigenshot.compute.blocks import even_slices
from eigenshot.compute.threads import each

COARSE_PIXELS = 64**2  # screening needs no finer view


@dataclass(frozen=True)
class Exposures:
    """Raw frames by role, each `(shots, rows, columns)`."""

    frames: Mapping[str, Array]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.frames["atoms"].shape

    @property
    def absorption(self) -> bool:
        return "probe" in self.frames

    @classmethod
    def joined(cls, parts: Sequence[Exposures]) -> Exposures:
        first, *others = parts
        return (
            cls({role: np.concatenate([p.frames[role] for p in parts]) for role in first.frames})
            if others
            else first
        )

    def select(self, shots: Array | slice) -> Exposures:
        return Exposures({role: stack[shots] for role, stack in self.frames.items()})

    def dark(self, role: str) -> Array | None:
        return self.frames.get(f"{role}_dark", self.frames.get("dark"))

    def bands(self) -> list[slice]:
        """Bands of rows that, over all shots, fit in the cache."""
        shots, rows, columns = self.shape
        return even_slices(rows, shots * columns)

    def light(self, role: str, rows: Array | slice = slice(None)) -> Array:
        """A frame minus its dark, as a new `(shots, pixels)` array."""
        light = self.frames[role][:, rows].astype(np.float32)
        if (dark := self.dark(role)) is not None:
            light -= dark[:, rows]
        return light.reshape(len(light), -1)

    def coarse(self) -> Exposures:
        return self.binned(bin_factor(self.shape, COARSE_PIXELS))

    def binned(self, factor: int) -> Exposures:
        pieces = even_slices(self.shape[0], self.shape[1] * self.shape[2])

        def shrunk(stack: Array) -> Array:
            if factor == 1:
                return stack.astype(np.float32, copy=False)
            with np.errstate(invalid="ignore"):
                return np.concatenate(each(lambda piece: binned(stack[piece], factor), pieces))

        return Exposures({role: shrunk(stack) for role, stack in self.frames.items()})
