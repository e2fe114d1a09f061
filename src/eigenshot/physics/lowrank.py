"""A stack as a few patterns above the noise, and that noise."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

import numpy as np
from scipy import fft, ndimage

from eigenshot.arrays import Array
from eigenshot.compute.blocks import Blocks
from eigenshot.separation.linalg import eigh_descending
from eigenshot.separation.pca.rank import white_edge
from eigenshot.separation.pca.svd import SPARE_VECTORS, truncated_svd

MOST_PATTERNS = 24
REACH = 3  # pixels over which noise may be correlated
SHOTS_FOR_NOISE = 32
SKETCH = 4 * MOST_PATTERNS  # so that the lower half of its spectrum is noise


@dataclass(frozen=True)
class Noise:
    """Noise that is alike everywhere. `covariance` is that of two pixels, by their distance."""

    covariance: Array

    @classmethod
    def of(cls, residuals: Array, freedom: float) -> Noise:
        """From images of noise, which a fit has shrunk to the share `freedom` of its variance."""
        shape = residuals.shape[1:]
        power = np.mean(abs(fft.rfft2(residuals)) ** 2, axis=0, dtype=float) / (freedom * residuals[0].size)
        lags = np.arange(-REACH, REACH + 1)
        return cls(fft.irfft2(power, shape)[np.ix_(lags % shape[0], lags % shape[1])])

    @property
    def variance(self) -> float:
        return float(self.covariance[REACH, REACH])

    def spectrum(self, shape: tuple[int, ...]) -> Array:
        """The power at each frequency of `rfft2`. It is the pixel variance if the noise is white."""
        lags = np.arange(-REACH, REACH + 1)
        rows, columns = (
            np.exp(2j * np.pi * np.outer(f, lags)) for f in (fft.fftfreq(shape[0]), fft.rfftfreq(shape[1]))
        )
        return np.asarray((rows @ self.covariance @ columns.T).real.clip(0.05 * self.variance))

    def of_filters(self, filters: Array) -> Array:
        """The covariance of the sums that these filters take. Their last two axes are an image's."""
        kernel = self.covariance.reshape((1,) * (filters.ndim - 2) + self.covariance.shape)
        spread = ndimage.correlate(filters.astype(float), kernel, mode="constant")
        return np.asarray(flat(filters) @ flat(spread).T)

    def edge(self, patterns: int, pixels: float) -> float:
        """The most energy that noise puts into a mix of so many patterns. Blur makes pixels fewer."""
        pixels = max(pixels, 1)
        independent = max(1, pixels * self.variance**2 / np.sum(self.covariance**2))
        return float(pixels * self.variance * white_edge(patterns, independent))


@dataclass(frozen=True)
class LowRank:
    """stack ≈ scores @ patterns, mean included. The scores are orthonormal, so each pattern has one image's noise."""

    scores: Array
    patterns: Array

    @classmethod
    def of(cls, stack: Blocks, edge: float | None = None) -> LowRank:
        """The patterns with more energy than `edge`, or than the lower half of the spectrum leads one to expect."""
        width = stack.resources.how_many(SKETCH, 16 * (stack.samples + stack.features), 1) // 16 * 16
        count = min(max(width, 32) - SPARE_VECTORS, stack.samples - 1, stack.features)
        svd = truncated_svd(stack, count, passes=2)
        components, weights = svd.factors(min(count, 2 * MOST_PATTERNS))
        # The mean joins the components, and the singular vectors of them all are found within their span.
        scores, mixing = np.linalg.qr(np.column_stack([np.ones(stack.samples), weights]))
        patterns = mixing @ np.vstack([svd.centred.mean, components])
        energies, axes = eigh_descending(patterns @ patterns.T)
        if edge is None:
            spectrum = np.r_[energies, svd.variances[len(components) :] * (stack.samples - 1)][
                : stack.features
            ]
            low, middle = np.sqrt(np.quantile(spectrum, [0.1, 0.5]))
            edge = (middle + 2 * (middle - low)) ** 2
        most = min(MOST_PATTERNS, 2 * stack.samples // 3)
        axes = axes[:, : np.clip(np.sum(energies > max(edge, 1e-11 * energies[0])), 1, most)]
        return cls(scores @ axes, (axes.T @ patterns).reshape(-1, *stack.sample_shape))

    @property
    def mean(self) -> Array:
        return np.tensordot(self.scores.mean(axis=0), self.patterns, 1)

    def above(self, edge: float) -> LowRank:
        """With a higher edge."""
        rank = max(1, int(np.sum(np.vecdot(flat(self.patterns), flat(self.patterns)) > edge)))
        return LowRank(self.scores[:, :rank], self.patterns[:rank])

    def residuals(self, stack: Blocks) -> tuple[Array, float]:
        """What is left of a few shots, and the share of the noise's variance that it holds."""
        some = slice(None, None, step := -(-stack.samples // SHOTS_FOR_NOISE))
        left = stack.subsample(step).gather() - np.tensordot(self.scores[some], self.patterns, 1)
        return left, max(0.05, 1 - float(np.mean(np.sum(self.scores[some] ** 2, axis=1))))


def flat(images: Array) -> Array:
    return images.reshape(len(images), prod(images.shape[1:]))
