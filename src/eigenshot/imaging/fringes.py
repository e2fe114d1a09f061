"""Fringe removal: rebuild each shot's probe as the combination of the run's probes that fits where it has no atoms."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.batches import accumulate
from eigenshot.compute.blocks import even_slices
from eigenshot.compute.inputs import blocks_of
from eigenshot.compute.threads import each, workers
from eigenshot.imaging.camera import Camera
from eigenshot.imaging.grid import Grid
from eigenshot.imaging.masks import Masks
from eigenshot.imaging.span import bounded_solve
from eigenshot.separation.linalg import ridge_solve
from eigenshot.separation.pca.rank import count_sources, numerical_rank, white_edge
from eigenshot.separation.pca.svd import truncated_svd

MOST_PATTERNS = 48  # an etalon takes two, and the cost of the fit grows as their square
SPARE_PATTERNS = 4  # beyond those that stand out. On real probes, all further ones lower the noise by 0.05%
LOUD = 1.15  # times the most that photon noise gives. Fitting a quieter component could take under 1% off an image's noise
MOST_STRAY = 0.005  # of the beam's peak. A larger constant would take the wings of a wide cloud for light
MOST_OFFSET = 2.0  # read noises, by which a camera's offset may drift beside that
PIXELS_A_PATTERN = 100  # lit ones, so that the fit adds about 1% to the noise


class ProbeFit(NamedTuple):
    """Each shot's coefficients, `(shots, k)`, and the variance that they add to the mean density under its atoms."""

    coefficients: Array
    variance: Array


@dataclass(frozen=True, eq=False, repr=False)
class ProbeLibrary:
    """The mean probe, a constant, and the principal components of the probes, in counts.

    The constant stands for stray light and for the camera's offset, which may differ between the exposures.

    Attributes:
        patterns: `(k, rows, columns)`.
        weight: Each pixel's weight in a fit: the inverse of its variance, and 0 without light.
        probes: How many probe frames the patterns come from.
        mean_noise: The noise variance of a pixel of the first pattern, times its weight.
        most_stray: The largest coefficient that the constant may take.
    """

    patterns: Array
    weight: Array
    probes: int
    mean_noise: float = 0.0
    most_stray: float = np.inf

    @classmethod
    def of(cls, probes: Array, camera: Camera, lit: Array) -> ProbeLibrary:
        """Build it from dark-subtracted probe frames, which are overwritten."""
        scale = lit / camera.noise
        flat, profile = probes.reshape(len(probes), -1), (camera.beam * scale**2).ravel()
        powers = np.maximum(flat @ profile / (camera.beam.ravel() @ profile), 1e-3)
        each(
            lambda shot: np.multiply(probes[shot], scale / powers[shot], out=probes[shot]), range(len(probes))
        )
        count = min(MOST_PATTERNS, len(probes), int(lit.sum()) // PIXELS_A_PATTERN) - 1
        mean, components = flat.mean(axis=0), flat[:0]
        if count > 0 and (flat[0] != flat[1:]).any():
            svd = truncated_svd(blocks_of(probes), count, passes=2)
            count = min(count, _worth_fitting(svd.variances, len(probes), lit, camera))
            # What lies this far below the mean is the rounding of equal probes.
            count = min(count, numerical_rank(np.r_[mean @ mean, svd.variances], 1e-11) - 1)
            components = svd.factors(count)[0] if count else components
        patterns = np.empty((2 + len(components), *lit.shape), np.float32)
        patterns[0] = np.where(lit, mean.reshape(lit.shape) * camera.noise, camera.beam) / np.linalg.norm(
            mean
        )
        patterns[1] = 1 / np.linalg.norm(scale)
        np.multiply(
            components.reshape(-1, *lit.shape), camera.noise * lit, out=patterns[2:], casting="unsafe"
        )
        # Weights from the mean itself make the fit of the power a ratio of sums, which its noise does not bias.
        variance = camera.gain * (patterns[0] * np.linalg.norm(mean)).clip(0) + camera.floor**2
        count = len(probes) if len(components) else 1
        stray = (
            MOST_STRAY * np.quantile(camera.beam[::4, ::4], 0.99) + MOST_OFFSET * camera.floor
        ) / patterns[1, 0, 0]
        return cls(
            patterns,
            (lit / variance).astype(np.float32),
            count,
            1 / (count * float(mean @ mean)),
            float(stray),
        )

    def fit(self, light: Array, masks: Masks, grid: Grid, beam: Array) -> ProbeFit:
        """Fit each shot's atoms frame on its own empty cells."""
        count, (rows, columns), cell = len(self.patterns), grid.shape, grid.cell
        shots_empty = masks.empty.sum(axis=0)
        varying, steady = (
            (shots_empty > 0) & (shots_empty < len(light)),
            grid.enlarged(shots_empty == len(light)),
        )

        def kernel(cells: slice) -> NormalEquations:
            band = slice(cell * cells.start, cell * cells.stop), slice(cell * columns)
            root = np.sqrt(self.weight[band])
            patterns, weighted = self.patterns[:, *band] * root, light[:, *band] * root
            by_cell = weighted.reshape(len(light), -1, cell, cell * columns)
            by_cell *= masks.empty[:, cells, None].repeat(cell, axis=-1)
            overlaps = weighted.reshape(len(light), -1) @ patterns.reshape(count, -1).T
            # The products are summed once for the cells that all shots share, and cell by cell for the others.
            tiles = patterns.reshape(count, -1, cell, columns, cell).transpose(1, 3, 0, 2, 4)[varying[cells]]
            tiles = tiles.reshape(len(tiles), count, cell**2)
            products = (tiles @ tiles.swapaxes(1, 2)).reshape(len(tiles), count**2)
            gram = masks.empty[:, cells][:, varying[cells]].astype(np.float32) @ products
            patterns *= steady[band]
            shared = patterns.reshape(count, -1) @ patterns.reshape(count, -1).T
            return NormalEquations(
                gram.reshape(-1, count, count) + shared.astype(float), overlaps.astype(float)
            )

        bands = even_slices(rows, cell**2 * columns * max(count, len(light)))
        gram, overlaps = reduce(
            accumulate,
            each(
                lambda some: reduce(accumulate, map(kernel, some)),
                [bands[start :: workers()] for start in range(min(workers(), len(bands)))],
            ),
        )
        # The mean's own noise would pass a part of its share to the constant, so it is taken out of the equations.
        structure = gram[:, 0, 0] - gram[:, 0, 1] ** 2 / (gram[:, 1, 1] + 1e-300)
        pixels = np.sum(masks.empty * grid.means(self.weight > 0), axis=(1, 2)) * cell**2
        gram[:, 0, 0] -= np.minimum(self.mean_noise * pixels, structure / 2)
        area = masks.atoms.reshape(len(light), -1).astype(np.float32)
        under_atoms = (
            area @ self.relative(grid, beam).reshape(count, -1).T / area.sum(axis=1, keepdims=True).clip(1)
        )
        return ProbeFit(
            bounded_solve(gram, overlaps, self.most_stray).astype(np.float32),
            np.vecdot(ridge_solve(gram, under_atoms[..., None])[..., 0], under_atoms),
        )

    def relative(self, grid: Grid, beam: Array) -> Array:
        """Average the patterns over cells, relative to the `beam` in each."""
        if grid not in self._coarse:
            self._coarse[grid] = np.array(each(grid.means, list(self.patterns)))
        return np.asarray(self._coarse[grid] / beam)

    @cached_property
    def _coarse(self) -> dict[Grid, Array]:
        return {}

    def rebuild(self, coefficients: Array, band: slice) -> Array:
        """Rebuild some rows of every shot's probe."""
        return np.tensordot(coefficients, self.patterns[:, band], 1)


def _worth_fitting(variances: Array, probes: int, lit: Array, camera: Camera) -> int:
    """Count the components that stand out of the probes' spectrum, or above their photon noise.

    All but photon noise may recur in the atoms frame, as that of a dark frame does which both exposures share.
    """
    photons = np.sum(1 - (camera.floor / camera.noise[lit]) ** 2)
    loud = int(np.sum(variances * (probes - 1) > LOUD * white_edge(probes, lit.sum()) * photons))
    return max(count_sources(variances, probes, int(lit.sum())).sources + SPARE_PATTERNS, loud)


class NormalEquations(NamedTuple):
    gram: Array
    overlaps: Array
