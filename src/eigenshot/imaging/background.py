"""What the empty part of each image shows: its level, its noise at each scale, and how far both can be trusted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eigenshot.arrays import Array
from eigenshot.imaging.grid import Grid, smoothed
from eigenshot.imaging.masks import FAINT, SCALES, Masks

WINGS_OVER_RISE = 2.0  # measured on Gaussians with a width of about a quarter of the frame
PIXELS_A_SHOT = 4000  # on which a pixel's noise is checked


@dataclass(frozen=True, eq=False)
class Backgrounds:
    """What the reduction found in each shot, beside its image. Every field has a row a shot.

    Attributes:
        atoms: The cells with atoms, as packed bits.
        coefficients: Those of the probe library.
        own_probe: The shot's own probe frame was used.
        factor: What the shot's own detuning multiplies its density, and so its noise, by.
        matched: The background was fitted. If not, the shot had no empty area.
        level: The density that the image has where there are no atoms.
        level_variance: The variance of that level under the atoms, if the noise were as modelled.
        level_doubt: The error of that level from what could not be fitted.
        excess: The variance seen in the empty area over the modelled one, for a pixel and then for each of `SCALES`.
        opaque: The count of pixels with atoms that no light came through.
        clipped: The count of those at which the camera saturated.
    """

    atoms: Array
    coefficients: Array
    own_probe: Array
    factor: Array
    matched: Array
    level: Array
    level_variance: Array
    level_doubt: Array
    excess: Array
    opaque: Array
    clipped: Array

    @classmethod
    def joined(cls, parts: Sequence[Backgrounds]) -> Backgrounds:
        return cls(
            **{name: np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])}
        )

    def select(self, shots: Array | slice) -> Backgrounds:
        return Backgrounds(**{name: values[shots] for name, values in vars(self).items()})

    def usual_excess(self) -> Array:
        """The median of `excess` over the shots that have an empty area, or else 1."""
        seen = np.isfinite(self.excess).all(axis=1)
        return (
            np.median(self.excess[seen], axis=0).clip(1e-12) if seen.any() else np.ones(self.excess.shape[1])
        )

    def cells(self, grid: Grid) -> Array:
        """Unpack the cells with atoms, `(shots, rows, columns)`."""
        return np.unpackbits(self.atoms, axis=-1, count=grid.shape[1]).view(bool)


class EmptyArea(NamedTuple):
    """The fields of `Backgrounds` that come from the finished images."""

    level: Array
    level_variance: Array
    level_doubt: Array
    excess: Array


def examine(
    images: Array, cells: Array, masks: Masks, variance: Array, cell_variance: Array, grid: Grid
) -> EmptyArea:
    """Examine the empty cells of images, given their means over `cells` and the modelled variances."""
    weight = masks.empty / cell_variance
    total = weight.sum(axis=(1, 2)) + 1e-30
    level = np.sum(weight * cells, axis=(1, 2)) / total
    left = (cells - level[:, None, None]) * weight

    rows, columns = np.divmod(
        np.arange(0, variance.size, (variance.size // PIXELS_A_SHOT) | 1), variance.shape[1]
    )
    empty = masks.empty[:, grid.cells_of(rows, 0), grid.cells_of(columns, 1)] & np.isfinite(
        variance[rows, columns]
    )
    squares = (images[:, rows, columns] - level[:, None]) ** 2 / variance[rows, columns]
    excess = [_ratio(np.sum(squares * empty, axis=1), empty.sum(axis=1))]
    nearness = smoothed(masks.atoms.astype(np.float32), 2 * SCALES[-1])
    # What lies near the atoms tells most about what lies under them.
    relevance = nearness + 0.05 * nearness.max(axis=(1, 2), keepdims=True) + 1e-9
    for scale in SCALES:
        # Fitting the level takes its own share out of the smoothed noise.
        modelled = smoothed(weight, scale, 2) - smoothed(weight, scale) ** 2 / total[:, None, None]
        typical = relevance / (modelled + 0.3 * modelled.max(axis=(1, 2), keepdims=True) + 1e-30)
        seen = smoothed(left, scale) ** 2
        excess.append(_ratio(np.sum(seen * typical, axis=(1, 2)), np.sum(modelled * typical, axis=(1, 2))))

    # Wings that reach into the empty area raise it near the cloud. Their mean is in proportion to that rise.
    nearness -= (np.sum(weight * nearness, axis=(1, 2)) / total)[:, None, None]
    norm = np.sqrt(np.sum(weight * nearness**2, axis=(1, 2))) + 1e-30
    rise = np.sum(left * nearness, axis=(1, 2)) / norm
    doubt = WINGS_OVER_RISE * np.sqrt(
        (rise.clip(0) ** 2 - FAINT**2 * np.nan_to_num(excess[1], nan=1)).clip(0) / total
    )
    return EmptyArea(level, masks.empty.any(axis=(1, 2)) / total, doubt, np.column_stack(excess))


def _ratio(seen: Array, modelled: Array) -> Array:
    return np.asarray(np.divide(seen, modelled, out=np.full(len(seen), np.nan), where=modelled > 0))
