"""Fringe removal: rebuild each shot's probe as the mix of all probes that fits where no atoms are."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.batches import Stream
from eigenshot.compute.blocks import even_slices
from eigenshot.compute.threads import each, total
from eigenshot.imaging.exposure import Exposures
from eigenshot.separation.linalg import eigh_descending

MOST_PATTERNS = 200  # further mixes of probe frames hold only shot noise
PIXELS_A_PATTERN = 20  # atom-free pixels that it takes to fit one
PROBES_AT_ONCE = 600  # the cost for each grows with their number


@dataclass
class Strongest:
    """The strongest mixes of some probes. Those of two batches add up to those of both, so the cost is linear.

    This is the incremental HAPOD of Himpe, Leibner and Rave (2018).

    Attributes:
        patterns: `(k, rows, columns)`, orthogonal under `weight`, with the squared lengths `energies`.
        lost: A bound on the energy of any one pattern that was left out: the sum of each step's strongest.
    """

    patterns: Array
    energies: Array
    lost: float
    weight: Array
    most: int

    @classmethod
    def of(
        cls,
        light: Callable[[slice], Array],
        count: int,
        weight: Array,
        most: int,
        buffer: Array | None = None,
    ) -> Strongest:
        """Of `count` images, of which `light` gives a copy of some rows. They may lie in `buffer`."""
        bands = even_slices(len(weight), count * weight.shape[1])

        def gram(band: slice) -> Array:
            # Double precision, because the probes differ by little beside what they share.
            scaled = light(band) * np.sqrt(weight[band].ravel(), dtype=float)
            return np.asarray(scaled @ scaled.T)

        energies, mixes = eigh_descending(total(gram, bands))
        kept = min(int(np.sum(energies > 1e-9 * energies[0])), most)
        reuse = buffer is not None and len(buffer) == kept
        patterns = buffer if buffer is not None and reuse else np.empty((kept, *weight.shape), np.float32)
        filters = np.ascontiguousarray(mixes[:, :kept].T)

        def mix(band: slice) -> None:
            patterns[:, band] = (filters @ light(band)).reshape(kept, -1, weight.shape[1])

        each(mix, bands)
        return cls(patterns, energies[:kept], float(energies[kept]) if count > most else 0.0, weight, most)

    def __iadd__(self, other: Strongest) -> Strongest:
        def light(band: slice) -> Array:
            both = np.concatenate([self.patterns[:, band], other.patterns[:, band]])
            return both.reshape(len(both), -1)

        merged = Strongest.of(
            light, len(self.patterns) + len(other.patterns), self.weight, self.most, self.patterns
        )
        merged.lost += self.lost + other.lost
        return merged


@dataclass(frozen=True, eq=False, repr=False)
class ProbeLibrary:
    """Mixes of the run's probe frames, orthonormal under `weight`.

    Attributes:
        patterns: `(k, rows, columns)`.
        weight: Each pixel's weight in the fit: 1 / shot-noise variance, and 0 on atoms or without light.
        dimness: The atom-free area's usual light over each pixel's, kept within the range in that area.
        left_out: A bound on the rms optical density of any one fringe of the probes that the patterns lack.
    """

    patterns: Array
    weight: Array
    dimness: Array
    left_out: float = 0.0

    @classmethod
    def of(cls, frames: Stream[Exposures], used: Array, beam: Array, free: Array) -> ProbeLibrary:
        """From the probes of the used shots, whose mean is `beam`, in one pass."""
        weight = np.divide(1, beam, out=np.zeros_like(beam), where=free)
        most = min(MOST_PATTERNS, int(used.sum()), int(free.sum()) // PIXELS_A_PATTERN)
        most = max(1, frames.resources.how_many(most, 4 * beam.size, 1 / 3))

        def kernel(exposures: Exposures, rows: slice) -> Strongest:
            shots = slice(None) if used[rows].all() else used[rows]
            light = partial(exposures.light, "probe", shots=shots)
            return Strongest.of(light, int(used[rows].sum()), weight, most)

        batches = frames.with_footprint(4 * beam.size).batches(PROBES_AT_ONCE, 1 / 3)
        found = frames.sweep(kernel, [rows for rows in batches if used[rows].any()])
        patterns = np.require(found.patterns, requirements="W")  # not so if it came from a cluster
        patterns /= np.sqrt(found.energies).astype(np.float32)[:, None, None]
        light = beam[free]
        left_out = float(np.sqrt(found.lost / used.sum() / light.sum()))
        return cls(patterns, weight, light.mean() / beam.clip(light.min(), light.max()), left_out)

    def fit(self, exposures: Exposures) -> Array:
        """How much of each pattern each shot's atoms frame holds, `(shots, k)`."""

        def overlap(band: slice) -> Array:
            return np.asarray(
                (exposures.light("atoms", band) * self.weight[band].ravel()) @ self._band(band).T
            )

        return np.asarray(total(overlap, exposures.bands()), np.float32)

    def rebuild(self, amounts: Array, band: slice) -> Array:
        """Those rows of every shot's probe, `(shots, pixels)`."""
        return np.asarray(amounts @ self._band(band))

    def noise_shapes(self, band: slice) -> Array:
        """How the relative variance of fringes, shot noise and read noise depends on the light, `(3, pixels)`."""
        dimness = self.dimness[band].ravel()
        return np.stack([np.ones_like(dimness), dimness, dimness**2])

    def _band(self, band: slice) -> Array:
        return self.patterns[:, band].reshape(len(self.patterns), -1)
