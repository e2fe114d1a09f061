"""Reduce frames to optical densities: repair them, find each shot's atoms, and fit its probe where it has none."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from eigenshot.arrays import Array
from eigenshot.compute.blocks import BLOCK_SIZE, even_slices
from eigenshot.compute.threads import each, total
from eigenshot.imaging.background import Backgrounds, EmptyArea, examine
from eigenshot.imaging.camera import Camera
from eigenshot.imaging.defects import clipped_pixels, remove_hits_in_shadow
from eigenshot.imaging.density import optical_density, unbias
from eigenshot.imaging.exposure import Exposures
from eigenshot.imaging.fringes import ProbeLibrary
from eigenshot.imaging.grid import Grid
from eigenshot.imaging.masks import AtomFinder, Masks
from eigenshot.imaging.noise import NoiseModel
from eigenshot.imaging.optics import Optics
from eigenshot.imaging.span import Span

COARSE_PATTERNS = 16  # of the library, in the search for atoms: the others average out over a cell
CELLS_A_PATTERN = 100


class Reduced(NamedTuple):
    images: Array
    backgrounds: Backgrounds


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Reduction:
    """All that it takes to turn more frames into images in the same way, at the camera's resolution.

    Attributes:
        lit: The pixels with light.
        atoms: The pixels that are taken to have atoms in every shot.
        search: Whether each shot is searched for more. Not so if the user drew the mask.
        library: The probes for fringe removal, or None where each shot's own probe is used.
        flicker: The rms of ln(atoms frame's power / probe frame's), for shots whose power can't be matched.
        camera: None for finished images. Like the next two, it is measured anew on each run.
        finder: The test for atoms, or None without `search`.
        noise: A model that has the right shape. Each shot's empty area tells its size.
    """

    lit: Array
    atoms: Array
    optics: Optics
    binning: int = 1
    search: bool = True
    library: ProbeLibrary | None = None
    flicker: float = 0.0
    camera: Camera | None = field(default=None, metadata={"saved": False})
    finder: AtomFinder | None = field(default=None, metadata={"saved": False})
    noise: NoiseModel | None = field(default=None, metadata={"saved": False})

    @property
    def nbytes(self) -> int:
        return self.library.patterns.nbytes if self.library else 0

    @cached_property
    def grid(self) -> Grid:
        return Grid.of(self.lit.shape, self.binning)

    @cached_property
    def variance(self) -> Array:
        """The modelled variance of each pixel without atoms. It is infinite without light."""
        assert self.noise
        return np.where(self.lit, self.noise.variance(0.0), np.float32(np.inf))

    @cached_property
    def cell_variance(self) -> Array:
        """The same for the mean of a cell, of which over half must be lit."""
        share = self.grid.means(self.lit)
        summed = self.grid.means(np.where(self.lit, self.variance, 0)) / self.grid.cell**2
        return np.where(share > 0.5, summed / share.clip(0.5) ** 2, np.float32(np.inf))

    @cached_property
    def _cell_beam(self) -> Array:
        assert self.camera
        return np.maximum(self.grid.means(self.camera.beam), self.camera.floor)

    def plain_finder(self) -> AtomFinder:
        """Make the test for atoms, with only the camera's noise in it."""
        background, variance = Span(np.ones((1, *self.grid.shape), np.float32)), self.cell_variance
        if self.camera:
            variance = np.where(
                np.isfinite(variance),
                (self.grid.means(self.camera.noise**2) / self.grid.cell**2) / self._cell_beam**2,
                np.inf,
            )
        if self.library:
            count = np.clip(np.isfinite(variance).sum() // CELLS_A_PATTERN, 2, COARSE_PATTERNS)
            background = Span(
                self.library.relative(self.grid, self._cell_beam)[:count], self.library.most_stray
            )
        return AtomFinder(variance.astype(np.float32), background)

    def absorption(self, exposures: Exposures, light: Array) -> Array:
        """Average over cells an image in which atoms are positive, and the background is linear in the patterns."""
        cells = self.grid.means(light)
        if self.camera is None:
            return cells / self._lit_share
        if self.library:
            return -cells / self._cell_beam
        return -cells / np.maximum(self.grid.means(self.camera.light(exposures, "probe")), self.camera.floor)

    @cached_property
    def _lit_share(self) -> Array:
        return self.grid.means(self.lit).clip(0.5)

    @cached_property
    def _always(self) -> Array:
        return self.grid.means(self.atoms) > 0

    def light(self, exposures: Exposures, out: Array | None = None) -> Array:
        """Give the atoms frames less their darks, or the finished images."""
        if self.camera:
            return self.camera.light(exposures, "atoms", out)
        images = np.empty(exposures.shape, np.float32) if out is None else out
        images[...] = exposures.frames["atoms"]
        with np.errstate(invalid="ignore"):
            if (dark := exposures.dark("atoms")) is not None:
                images -= dark
        return images

    def masks(self, exposures: Exposures, light: Array) -> Masks:
        """Find each shot's cells with atoms, and those on which its background is fitted."""

        def kernel(shots: slice) -> Masks:
            with np.errstate(invalid="ignore"):
                signal = np.nan_to_num(
                    self.absorption(exposures.select(shots), light[shots]), posinf=0, neginf=0
                )
            if self.finder:
                return self.finder.find(signal, self._always)
            atoms = np.broadcast_to(self._always, signal.shape)
            return Masks(atoms, ~atoms & np.isfinite(self.cell_variance))

        return Masks(*map(np.concatenate, zip(*each(kernel, self._pieces(len(light))), strict=True)))

    def _pieces(self, shots: int) -> list[slice]:
        return even_slices(shots, self._always.size, BLOCK_SIZE // 4)

    def reduce(self, exposures: Exposures, factors: Array, out: Array | None = None) -> Reduced:
        """Turn frames into images, and describe the background of each. `factors` are those of `Optics.factors`."""
        images = self.light(exposures, out)
        masks, count = self.masks(exposures, images), len(images)
        opaque, clipped, coefficients, fit_variance = (
            np.zeros(count),
            np.zeros(count),
            np.ones((count, 1), np.float32),
            np.zeros(count),
        )
        own = np.zeros(count, bool)
        if self.camera:
            clipped, saturated = self._clipping(exposures, masks.atoms)
            masks = Masks(masks.atoms, masks.empty & ~saturated)
            own |= ~masks.empty.any(axis=(1, 2)) | (self.library is None)
            self._repair_shadows(images, masks.atoms)
            if self.library:
                coefficients, fit_variance = self.library.fit(images, masks, self.grid, self._cell_beam)
            opaque = self._densities(images, exposures, coefficients, own, masks.atoms, factors)

        def kernel(shots: slice) -> EmptyArea:
            with np.errstate(
                invalid="ignore", over="ignore"
            ):  # from shots that hold NaN, which are set aside
                cells, some = (
                    self.grid.means(images[shots]) / self._lit_share,
                    Masks(masks.atoms[shots], masks.empty[shots]),
                )
                return examine(images[shots], cells, some, self.variance, self.cell_variance, self.grid)

        area = EmptyArea(*map(np.concatenate, zip(*each(kernel, self._pieces(count)), strict=True)))
        matched = np.asarray(masks.empty.any(axis=(1, 2)))
        backgrounds = Backgrounds(
            atoms=np.packbits(masks.atoms, axis=-1),
            coefficients=coefficients,
            own_probe=own,
            factor=factors,
            matched=matched,
            level=area.level,
            level_variance=np.where(
                own,
                area.level_variance,
                np.maximum(area.level_variance, fit_variance * self.optics.log_factor**2),
            ),
            level_doubt=np.where(matched, area.level_doubt, self.flicker * self.optics.log_factor * factors),
            excess=area.excess / factors[:, None] ** 2,
            opaque=opaque,
            clipped=clipped,
        )
        return Reduced(images, backgrounds)

    def again(self, exposures: Exposures, known: Backgrounds) -> Array:
        """Make the images of frames that were reduced before, without a search or a fit."""
        images, atoms = self.light(exposures), known.cells(self.grid)
        if self.camera:
            self._repair_shadows(images, atoms)
            self._densities(images, exposures, known.coefficients, known.own_probe, atoms, known.factor)
        return images

    def _clipping(self, exposures: Exposures, atoms: Array) -> tuple[Array, Array]:
        """Count each shot's saturated pixels under the atoms, and mark the cells that have any."""
        assert self.camera
        saturated = np.zeros(atoms.shape, bool)

        def kernel(shot: int) -> int:
            pixels = np.union1d(
                *(clipped_pixels(exposures.frames[role][shot]) for role in ("atoms", "probe"))
            )
            rows, columns = np.unravel_index(np.setdiff1d(pixels, broken), self.lit.shape)
            cells = self.grid.cells_of(rows, 0), self.grid.cells_of(columns, 1)
            saturated[shot, *cells] = True
            return int(atoms[shot, *cells].sum())

        broken = self.camera.broken
        return np.array(each(kernel, range(len(atoms))), float), saturated

    def _repair_shadows(self, light: Array, atoms: Array) -> None:
        camera, cell = self.camera, self.grid.cell
        assert camera

        def kernel(shots: slice) -> None:
            for cells in ndimage.find_objects(atoms[shots].any(axis=0).view(np.uint8)):
                box = tuple(slice(cell * span.start, cell * span.stop) for span in cells)
                remove_hits_in_shadow(light[shots, *box], camera.beam[box], camera.noise[box])

        each(kernel, even_slices(len(light), self.lit.size))

    def _densities(
        self,
        light: Array,
        exposures: Exposures,
        coefficients: Array,
        own: Array,
        atoms: Array,
        factors: Array,
    ) -> Array:
        """Turn the atoms frames into densities in place, and count each one's opaque pixels under the atoms."""
        camera, library = self.camera, self.library
        assert camera
        probes = camera.light(exposures.select(own), "probe") if own.any() else light[:0]
        columns = self.grid.cells_of(np.arange(light.shape[2]), 1)

        def kernel(band: slice) -> Array:
            part, opaque = light[:, band], np.zeros(len(light))
            if part.min() < camera.floor:
                under = atoms[:, self.grid.cells_of(np.arange(band.start, band.stop), 0)][..., columns]
                opaque = np.count_nonzero((part < camera.floor) & self.lit[band] & under, axis=(1, 2))
            probe = library.rebuild(coefficients, band) if library else probes[:, band]
            if library:  # a shot's own probe is as noisy as its atoms frame, so there the biases cancel
                unbias(probe, camera, library.probes)
                plain = part[own]
                unbias(part, camera)
                part[own], probe[own] = plain, probes[:, band]
            optical_density(part, probe, camera.floor, self.optics, factors)
            if not self.lit[band].all():
                part *= self.lit[band]
            return opaque

        return np.asarray(total(kernel, exposures.bands()))
