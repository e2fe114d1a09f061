"""Recognise atoms that fill the frame. The search for clouds would take their outer part for background."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from eigenshot.arrays import Array
from eigenshot.imaging.grid import smoothed
from eigenshot.imaging.span import Span

FILLING = 2.5  # times the variance that the dome leaves. A Gaussian reaches it at about a fifth of the frame
FLAT = 0.2  # of a dome's curvature, in the area about it: what the wings of a cloud with room may have
LEVEL = 0.05  # of a mean image's range. A background that is more uneven can't be told from the cloud


@dataclass(frozen=True, eq=False)
class Dome:
    """A paraboloid over the whole frame, beside the `light`'s own patterns, on cells of this `variance`."""

    light: Span
    variance: Array

    def fills(self, signal: Array, empty: Array) -> Array:
        """Whether a dome explains each image, and goes on through the cells that seem `empty`."""
        curved, flat = self._bases
        scores = (signal / np.sqrt(self.variance)).reshape(len(signal), -1).astype(float)
        whole, dome, even = (np.sum(each**2, axis=1) for each in (scores, scores @ curved, scores @ flat))
        filled = np.asarray(dome > FILLING * abs(whole - even - dome))
        if filled.any():
            outer, overall = (
                self._curvature(signal[filled], among[filled]) for among in (empty, empty | True)
            )
            filled[filled] = (overall < 0) & (outer < FLAT * overall)
        return filled

    @cached_property
    def _offsets(self) -> Array:
        shape = self.variance.shape
        return np.asarray((np.indices(shape) + 0.5) / np.reshape(shape, (2, 1, 1)) - 0.5, np.float32)

    @cached_property
    def _bases(self) -> tuple[Array, Array]:
        """Orthonormal images: of the curvatures, and of the light's patterns and a slope."""
        root, (row, column) = self.variance.ravel().astype(float) ** -0.5, self._offsets.reshape(2, -1)
        plain = np.vstack([self.light.flat, row, column]) * root
        flat = linalg.orth(plain.T / (np.linalg.norm(plain, axis=1) + 1e-30), 1e-4)
        bowls = (np.array([row**2, column**2, row * column]) * root).T
        return linalg.orth(bowls - flat @ (flat.T @ bowls), 1e-4), flat

    def _curvature(self, signal: Array, among: Array) -> Array:
        """Fit a round bowl to these cells of each image."""
        weight, bowl = among / self.variance, np.sum(self._offsets**2, axis=0)
        left = self.light.residuals(np.broadcast_to(bowl, signal.shape), weight)
        return np.asarray(
            np.sum(weight * left * signal, axis=(1, 2)) / (np.sum(weight * left**2, axis=(1, 2)) + 1e-30)
        )


def has_no_background(images: Array, empty: Array) -> bool:
    """Whether what mostly seems `empty` in finished images holds most of their signal, and is not level."""
    if not (usual := empty.mean(axis=0) > 0.5).any():
        return True
    values, seen = images[:, usual], empty[:, usual]
    background, noise = (
        values.mean(axis=0, where=seen),
        np.mean(values.var(axis=0, where=seen) / seen.sum(axis=0)),
    )
    uneven = background.var() - 2 * noise > (LEVEL * np.ptp(images.mean(axis=0))) ** 2
    return bool(uneven and background.mean() > abs(images.mean(axis=0)).mean() / 2)


def is_smooth(images: Array, scale: float) -> Array:
    """Whether images vary mostly over more than `scale` cells, as no noise or fringe does."""
    broad = smoothed(images, scale) / smoothed(np.ones(images.shape[1:], np.float32), scale)
    return np.asarray(broad.var(axis=(1, 2)) > FILLING * (images - broad).var(axis=(1, 2)))
