"""Fringe removal: rebuild each shot's probe as the mix of all probes that fits where no atoms are."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from eigenshot.arrays import Array
from eigenshot.imaging.exposure import Exposures
from eigenshot.separation.eigen import descending
from eigenshot.separation.threads import each, total

MOST_PATTERNS = 200  # further mixes of probe frames hold only shot noise
PIXELS_A_PATTERN = 20  # atom-free pixels that it takes to fit one


@dataclass(frozen=True, eq=False, repr=False)
class ProbeLibrary:
    """Mixes of the run's probe frames, orthonormal under `weight`.

    Attributes:
        patterns: `(k, rows, columns)`.
        weight: Each pixel's weight in the fit: 1 / shot-noise variance, and 0 on atoms or without light.
        dimness: The atom-free area's usual light over each pixel's, kept within the range in that area.
    """

    patterns: Array
    weight: Array
    dimness: Array

    @classmethod
    def of(cls, exposures: Exposures, used: Array, beam: Array, free: Array) -> ProbeLibrary:
        """From the probes of the used shots, whose mean is `beam`."""
        weight = np.divide(1, beam, out=np.zeros_like(beam), where=free)
        shots = slice(None) if used.all() else used

        def gram(band: slice) -> Array:
            # Double precision, because the probes differ by little beside what they share.
            scaled = exposures.light("probe", band, shots) * np.sqrt(weight[band].ravel(), dtype=float)
            return np.asarray(scaled @ scaled.T)

        energies, mixes = descending(total(gram, exposures.bands()))
        count = min(np.sum(energies > 1e-9 * energies[0]), MOST_PATTERNS, free.sum() // PIXELS_A_PATTERN)
        mixes = (mixes[:, :count] / np.sqrt(energies[:count])).T
        patterns = np.empty((count, *beam.shape), np.float32)

        def mix(band: slice) -> None:
            patterns[:, band] = (mixes @ exposures.light("probe", band, shots)).reshape(
                count, -1, beam.shape[1]
            )

        each(mix, exposures.bands())
        light = beam[free]
        return cls(patterns, weight, light.mean() / beam.clip(light.min(), light.max()))

    def fit(self, exposures: Exposures) -> Array:
        """How much of each pattern each shot's atoms frame holds, `(shots, k)`."""

        def overlap(band: slice) -> Array:
            return np.asarray(
                (exposures.light("atoms", band) * self.weight[band].ravel()) @ self._band(band).T
            )

        return total(overlap, exposures.bands()).astype(np.float32)

    def rebuild(self, amounts: Array, band: slice) -> Array:
        """Those rows of every shot's probe, `(shots, pixels)`."""
        return np.asarray(amounts @ self._band(band))

    def noise_shapes(self, band: slice) -> Array:
        """How the relative variance of fringes, shot noise and read noise depends on the light, `(3, pixels)`."""
        dimness = self.dimness[band].ravel()
        return np.stack([np.ones_like(dimness), dimness, dimness**2])

    def _band(self, band: slice) -> Array:
        return self.patterns[:, band].reshape(len(self.patterns), -1)
