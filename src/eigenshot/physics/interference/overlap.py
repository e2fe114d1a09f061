"""Unmix ports that overlap. They are translates of one cloud, of whatever shape.

In the Fourier plane each way in which the populations vary is then the cloud's spectrum times a sum of plane
waves. The ratio of two such patterns is free of the cloud, and gives the ports' places and amounts.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage

from eigenshot.arrays import Array
from eigenshot.compute.blocks import Blocks
from eigenshot.physics.interference.populations import Populations
from eigenshot.physics.lowrank import LowRank, Noise, flat

TOUCHING = (
    0.04  # of the peak, on the border: Gaussians have it 5.6 widths apart, and swap 0.3% of their atoms
)
MOST_PATTERNS = 4
DERIVATIVES = ((0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2))  # of a port, which moves and breathes


@dataclass(frozen=True)
class Overlap:
    """`leak` is the most that a port has in other regions, and `error` the relative one of the unmixed swing."""

    leak: float = 0.0
    error: float = 0.0


def unmixed(
    found: Populations, stack: Blocks, low: LowRank, background: LowRank, regions: Array, noise: Noise
) -> tuple[Populations, Overlap]:
    """The populations as they are, unless the ports touch."""
    scores, lengths, mixes = np.linalg.svd(found.counts, full_matrices=False)
    count = min(
        MOST_PATTERNS, np.sum(lengths**2 > 4 * len(scores) * np.linalg.eigvalsh(found.covariance)[-1])
    )
    scores, amounts = scores[:, :count], (lengths[:, None] * mixes)[:count]
    patterns = np.tensordot(scores.T @ low.scores, low.patterns, 1)
    patterns -= np.tensordot(scores.T @ background.scores, background.patterns, 1)
    border = (regions > 0) & (ndimage.maximum_filter(regions, 3) > regions)
    if count < 2 or not border.any() or abs(patterns[0][border]).max() < TOUCHING * abs(patterns[0]).max():
        return found, Overlap()

    area = ndimage.binary_dilation(regions > 0, iterations=2)
    variance = found.excess * noise.spectrum(area.shape) * area.sum()
    places, waves, error = _translates(
        fft.rfft2(patterns * area) / np.sqrt(variance), area.shape, found.centres, amounts
    )
    down, across = np.meshgrid(*_frequencies(area.shape), indexing="ij")
    waves *= np.sqrt(variance)
    templates = np.concatenate(
        [
            fft.irfft2(waves * (1j * down) ** rows * (1j * across) ** columns, area.shape)
            for rows, columns in DERIVATIVES
        ]
    )
    ports = len(places)
    filters = np.linalg.pinv(flat(templates * area).T)[:ports] * flat(templates)[:ports].sum(
        axis=1, keepdims=True
    )
    counts = stack.mapped(lambda images: flat(images) @ filters.T)
    counts -= background.scores @ flat(background.patterns) @ filters.T
    covariance = found.excess * noise.of_filters(filters.reshape(ports, *area.shape))
    leak = max(
        np.sum(own[(regions > 0) & (regions != name)]) / own.sum()
        for name, own in enumerate(templates[:ports], 1)
    )
    return replace(found, counts=counts, covariance=covariance, centres=places), Overlap(float(leak), error)


def _frequencies(shape: tuple[int, ...]) -> tuple[Array, Array]:
    return 2 * np.pi * fft.fftfreq(shape[0]), 2 * np.pi * fft.rfftfreq(shape[1])


def _translates(
    spectra: Array, shape: tuple[int, ...], centres: Array, amounts: Array
) -> tuple[Array, Array, float]:
    """The ports' places, each port's spectrum, and the relative error of the exchange. Spectra have unit noise."""
    from scipy.optimize import least_squares  # slow to import, and most ports are apart

    power = ndimage.uniform_filter(np.sum(abs(spectra) ** 2, axis=0), 3, mode=("wrap", "mirror"))
    strong = power > 2 * len(spectra)
    wavevectors = np.stack(np.meshgrid(*_frequencies(shape), indexing="ij"), axis=-1)[strong]
    seen, amounts = spectra[:, strong], amounts / abs(amounts[0].sum())

    def parts(values: Array) -> tuple[Array, Array, Array, Array]:
        places, weights = values[: centres.size].reshape(-1, 2), values[centres.size :].reshape(amounts.shape)
        waves = np.exp(-1j * places @ wavevectors.T)
        combs = weights @ waves
        cloud = np.sum(combs.conj() * seen, axis=0) / (np.sum(abs(combs) ** 2, axis=0) + 1e-6)
        return places, weights, waves * cloud, seen - combs * cloud

    def misses(values: Array) -> Array:
        places, weights, _, left = parts(values)
        # The cloud's own scale and centre could take any share of the weights' and the places'.
        anchors = np.r_[np.mean(places - centres, axis=0), np.sum(weights[0] - amounts[0])]
        return np.r_[left.real.ravel(), left.imag.ravel(), abs(seen).max() * anchors] * 2**0.5

    fit = least_squares(misses, np.r_[centres.ravel(), amounts.ravel()], x_scale="jac", max_nfev=60)
    places, weights, ports, _ = parts(fit.x)
    freedom = 2 * strong.sum() * (len(spectra) - 1)
    # What is left beyond the noise is no noise, and may push all the values one way.
    scale = 1 + max(0, 2 * fit.cost - freedom - 3 * np.sqrt(2 * freedom)) / len(fit.x)
    slope = np.zeros(amounts.shape)
    slope[1] = weights[1] / (weights[1] @ weights[1])
    error = np.linalg.norm(np.r_[np.zeros(centres.size), slope.ravel()] @ np.linalg.pinv(fit.jac)) * np.sqrt(
        scale
    )
    waves = np.zeros((len(places), *strong.shape), complex)
    waves[:, strong] = ports
    return places, waves, float(error)
