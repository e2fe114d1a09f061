"""Where each shot has atoms, by a test on cells at three scales, and where it is empty."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from eigenshot.arrays import Array
from eigenshot.compute.robust import clipped_variance
from eigenshot.imaging.filling import Dome, is_smooth
from eigenshot.imaging.grid import gaussian_matrix, smoothed
from eigenshot.imaging.span import Span

SCALES = (0.6, 1.8, 4.5)  # cells: the Gaussian widths at which atoms are sought
SURE = 5.0  # standard deviations at a cloud's peak: noise gives one in under 1% of frames of 64² cells
SWING = 1.5  # times the deepest dip that a peak must reach too, since fringes swing both ways and atoms don't
BRIGHTNESSES = 5  # classes of cells by their light, in each of which the noise is measured
FAINT = 2.7  # standard deviations at which a cloud ends
NEGLIGIBLE = 3e-4  # of the peak, a Gaussian's height at 4 σ: wings below it are not followed
WINGS = (
    0.3  # of a cloud's radius, the margin for atoms below the noise. It takes a Gaussian from 3 σ to 3.9 σ
)
LEAST_EMPTY = 0.04  # of the weight: on less, the background is a poor guess at the rest
MOST_FITS = 6
SETTLED = (
    0.15  # of the empty area, that a further fit finds atoms in. The first fit must find a third as much
)
SMEAR = 0.08  # optical density, along half of a row


class Masks(NamedTuple):
    """Cells, `(shots, rows, columns)`. A shot that has too few empty cells to fit its background on has none."""

    atoms: Array
    empty: Array


@dataclass(frozen=True, eq=False)
class AtomFinder:
    """A test for atoms on a background that is a linear combination of known patterns.

    Attributes:
        variance: That of each cell, up to a factor that the test measures itself. Infinite without light.
        background: The probe, stray light and fringes, or just a constant.
        floors: The least noise that is assumed at each of `SCALES`, since one shot shows its own only roughly.
    """

    variance: Array
    background: Span
    floors: tuple[float, ...] = (1.0,) * len(SCALES)

    @cached_property
    def _dome(self) -> Dome:
        # Stray light is left out: over a beam's profile it looks like a dome itself.
        return Dome(Span(np.delete(self.background.patterns, slice(1, 2), axis=0)), self.variance)

    def _clipped(self, signal: Array, allowed: Array) -> Array:
        """Find the cells that are roughly empty, by clipping the high side until the fit is off the clouds."""
        empty = np.broadcast_to(allowed, signal.shape)
        # A large cloud pulls the first fit up, so the second is on the lower half, unless that would be fringes' troughs.
        for reach in (FAINT * (len(self.background.patterns) <= 2), FAINT, FAINT):
            scores = self.background.residuals(signal, empty / self.variance) / np.sqrt(self.variance)
            middle, width = _lower_half(scores, empty)
            empty = allowed & (scores <= middle + reach * width)
        return empty

    def calibrated(self, signal: Array) -> AtomFinder:
        """Measure the noise on some shots: how it depends on the light, and then on the scale."""
        finder = self._by_brightness(signal)
        empty = finder.find(signal, np.zeros(signal.shape[1:], bool)).empty
        weight = empty / finder.variance
        left = finder.background.residuals(signal, weight)
        widths = [
            _lower_half(_scores(left * empty, 1 / finder.variance, scale), empty)[1] for scale in SCALES
        ]
        return replace(finder, floors=tuple(max(1.0, float(np.median(each))) for each in widths))

    def _by_brightness(self, signal: Array) -> AtomFinder:
        """Raise the variance to what the cells of each brightness show. Fringes add to the bright, stray light to the dim."""
        lit = np.isfinite(self.variance)
        if lit.sum() < 100 * BRIGHTNESSES:
            return self
        empty = self._clipped(signal, lit)
        scores = self.background.residuals(signal, empty / self.variance) / np.sqrt(self.variance) * empty
        # Smoothed, since that is how they are tested. Cells that were clipped show the clouds and not the noise.
        scores = smoothed(scores, SCALES[0]) / np.sqrt(smoothed(lit.astype(np.float32), SCALES[0], 2) + 1e-9)
        dimness = np.log(self.variance[lit])
        classes = np.array_split(np.argsort(dimness, kind="stable"), BRIGHTNESSES)
        seen = [clipped_variance(scores[:, lit][:, some][empty[:, lit][:, some]]) for some in classes]
        variance = self.variance.copy()
        if np.ptp(dimness) > 1:
            variance[lit] *= np.exp(
                np.interp(dimness, [dimness[some].mean() for some in classes], np.log(np.maximum(seen, 1)))
            )
        return replace(self, variance=variance)

    def find(self, signal: Array, always: Array) -> Masks:
        """Find the atoms in images in which they are positive. They are taken to be in `always` too."""
        lit, weight = np.isfinite(self.variance), 1 / self.variance
        allowed = lit & ~always if self._enough(lit & ~always) else lit
        empty, found = self._clipped(signal, allowed), np.zeros(signal.shape, bool)
        for attempt in range(MOST_FITS):  # each fit on less of the wings shows more of them
            left, before = self.background.residuals(signal, weight * empty), found
            found = self.footprints(left, empty)
            atoms = with_wings(found) | always
            wide = self._enough(lit & ~atoms)[:, None, None]
            empty = np.where(wide, lit & ~atoms, allowed & ~found)
            empty = np.where(self._enough(empty, 1 / 8)[:, None, None], empty, allowed & (left <= 0))
            news = np.sum(found & ~before & allowed, axis=(1, 2)) / (np.sum(empty, axis=(1, 2)) + 1)
            if np.all(news < SETTLED / (1 if attempt else 3)):
                break
        filled = self._dome.fills(signal, empty)
        if (blank := ~found.any(axis=(1, 2))).any():
            filled[blank] |= is_smooth(left[blank] * lit, SCALES[-1])
        usable = self._enough(allowed & ~found) & ~filled
        return Masks(atoms | (lit & filled[:, None, None]), empty & usable[:, None, None])

    def common(self, signal: Array, masks: Masks) -> Array:
        """Find the cells where most of these shots have atoms, and those where only their mean shows any."""
        left = self.background.residuals(signal, masks.empty / self.variance) * masks.empty
        usual, shots = masks.atoms.mean(axis=0) > 0.5, masks.empty.sum(axis=0, dtype=np.float32)
        if not shots.any():
            return np.asarray(usual)
        faint = self.footprints(
            (left.sum(axis=0) / shots.clip(1))[None], (shots > 0)[None], usual[None], shots
        )
        return np.asarray(usual | with_wings(faint & ~usual)[0])

    def _enough(self, empty: Array, share: float = 1) -> Array:
        weight = 1 / np.sqrt(self.variance)
        return np.asarray(np.sum(empty * weight, axis=(-2, -1)) > share * LEAST_EMPTY * weight.sum())

    def footprints(
        self, left: Array, empty: Array, known: Array | bool = False, shots: Array | float = 1.0
    ) -> Array:
        """Find the cells that stand above the noise and are joined to a sure peak or to `known` ones, in means of so many `shots`."""
        lit, found = np.isfinite(self.variance), np.zeros(left.shape, bool) | known
        weight = (shots / self.variance).astype(np.float32)
        left = left - NEGLIGIBLE * np.max(
            left * (weight > np.median(weight[lit]) / 10), axis=(1, 2), keepdims=True
        )
        for scale, floor in zip(SCALES, self.floors, strict=True):
            scores = _scores(left * ~found, weight, scale)
            clear = empty & ~found
            middle, width = _lower_half(scores, clear)
            scores = (scores - middle.clip(max=0)) / np.maximum(width, floor)
            deepest = -np.min(scores * clear, axis=(1, 2), keepdims=True)
            found = (
                _joined(found | (scores > FAINT), found | (scores > np.maximum(SURE, SWING * deepest))) & lit
            )
        return found


def _scores(left: Array, weight: Array, scale: float) -> Array:
    """Smooth residuals, and divide them by the noise that independent cells would then have."""
    variance = smoothed(weight, scale, 2) + 1e-9 * weight.max() + 1e-30
    return np.asarray(smoothed(left * weight, scale) / np.sqrt(variance))


def _lower_half(scores: Array, among: Array) -> tuple[Array, Array]:
    """Measure the median of each image's marked cells, and their standard deviation below it, where no atoms are."""
    step = scores[0].size // 701 + 1
    marked = among.reshape(len(scores), -1)[:, ::step]
    ordered = np.sort(np.where(marked, scores.reshape(len(scores), -1)[:, ::step], np.inf), axis=1)
    ordered[:, 0] = np.where(marked.any(axis=1), ordered[:, 0], 0)
    low, middle = np.take_along_axis(
        ordered, (marked.sum(axis=1)[:, None] * [0.1, 0.5]).astype(int), axis=1
    ).T
    return middle[:, None, None], (middle - low)[:, None, None] / 1.28 + 1e-30


def _joined(area: Array, seeds: Array) -> Array:
    """Keep the connected parts of each image's area that hold a seed."""
    within_images = np.zeros((3, 3, 3), bool)
    within_images[1] = ndimage.generate_binary_structure(2, 1)
    labels, count = ndimage.label(area, within_images)
    kept = np.zeros(count + 1, bool)
    kept[labels[seeds & area]] = True
    return np.asarray(kept.take(labels))


def with_wings(found: Array, cells: float = 0.6) -> Array:
    """Widen each shot's clouds along each axis by so many `cells`, and by a share of their mean chord along it."""
    area, blurred = found.sum(axis=(1, 2)), found.astype(np.float32)
    for _ in range(2):
        blurred = blurred.swapaxes(1, 2)
        found = found.swapaxes(1, 2)
        chords = area / np.maximum(
            np.sum(found[..., 1:] > found[..., :-1], axis=(1, 2)) + found[..., 0].sum(axis=1), 1
        )
        blurred = blurred @ gaussian_matrix(found.shape[-1], (cells + WINGS * chords * 2 / np.pi) / 1.5)
    return np.asarray(found | (blurred > 0.05))


def smeared_edges(density: Array, lit: Array) -> Array:
    """Find narrow strips along the frame's edge in which the two exposures always differ, as after a frame transfer."""
    smeared = np.zeros_like(lit)
    for turns in range(4):
        lines, kept = np.rot90(density, turns), np.rot90(lit, turns)
        widest = len(lines) // 8
        levels = np.array(
            [
                np.median(line[on]) if on.any() else np.nan
                for line, on in zip(lines[: 2 * widest + 1], kept, strict=False)
            ]
        )
        excess = abs(levels - levels[widest])
        # The slope of a wide cloud goes on further in. A smear ends.
        if excess[0] > max(SMEAR, 5 * excess[-1]):
            np.rot90(smeared, turns)[: np.argmin(excess > SMEAR) + 2] = True
    return smeared
