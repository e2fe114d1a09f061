"""Unmix ports that overlap. They are translates of one cloud, of whatever shape.

In the Fourier plane each way in which the populations vary is then the cloud's spectrum times a sum of plane
waves. The ratio of two such patterns is free of the cloud, and gives the ports' places and amounts.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage

from eigenshot.arrays import Array
from eigenshot.physics.interference.background import amounts_of
from eigenshot.physics.interference.populations import Populations
from eigenshot.physics.lowrank import LowRank, Noise, flat

TOUCHING = (
    0.04  # of the peak, on the border: Gaussians have it 5.6 widths apart, and swap 0.3% of their atoms
)
LEAK = 0.1  # of its atoms that a Gaussian has beyond a border as dense as its peak, and in proportion below
MOST_LEAK = 0.25  # that of a Gaussian between two others 2.3 widths away
LOOSELY_UNMIXED = 0.05  # relative error of the swing: at the fringe's ends it costs 0.3 rad
MOST_PATTERNS = 4
DERIVATIVES = ((0, 0), (1, 0), (0, 1))  # of a port, which moves
JITTER = 0.2  # widths, by which clouds move in a usual run
ROUNDS = 4  # of telling the background's spectrum from what the translates leave


@dataclass(frozen=True)
class Overlap:
    """`leak` is the most that an unmixed port has in other regions, and `error` the relative one of the swing."""

    leak: float = 0.0
    error: float = 0.0

    @property
    def certain(self) -> bool:
        """The images are surely those of separate translates, and not of one cloud that moves."""
        return 0 < self.leak < MOST_LEAK and self.error < LOOSELY_UNMIXED


def unmixed(
    found: Populations, low: LowRank, background: LowRank, regions: Array, noise: Noise, size: float
) -> tuple[Populations, Array, Overlap]:
    """The populations and the mean background. They stay as they are unless the ports touch and unmixing does better."""
    usual = background.mean
    scores, lengths, mixes = np.linalg.svd(found.counts, full_matrices=False)
    count = min(
        MOST_PATTERNS, np.sum(lengths**2 > 4 * len(scores) * np.linalg.eigvalsh(found.covariance)[-1])
    )
    scores, amounts = scores[:, :count], (lengths[:, None] * mixes)[:count]
    border = (regions > 0) & (ndimage.maximum_filter(regions, 3) > regions)
    if count < 2 or not border.any():
        return found, usual, Overlap()
    patterns = np.tensordot(scores.T @ low.scores, low.patterns, 1)
    # What the background does besides following the atom number is known, and would leak into the exchange.
    steady = scores[:, 0] @ background.scores
    patterns[1:] -= np.tensordot(scores[:, 1:].T @ background.scores, background.patterns, 1)
    clouds = abs(patterns[0] - np.tensordot(steady, background.patterns, 1))
    if (density := clouds[border].max() / clouds.max()) < TOUCHING:
        return found, usual, Overlap()

    places, cloud, error = _translates(patterns, found, amounts, regions, noise, size)
    if not error < 2 * LEAK * density:
        return found, usual, Overlap(error=float(2 * LEAK * density))
    ports, wavevectors = len(places), _wavevectors(regions.shape)
    moved = fft.rfft2(cloud) * np.exp(
        -1j * np.tensordot(places - places[0], wavevectors.transpose(2, 0, 1), 1)
    )
    shapes = np.concatenate(
        [
            fft.irfft2(moved * np.prod((1j * wavevectors) ** orders, axis=-1), regions.shape)
            for orders in DERIVATIVES
        ]
    )
    shapes *= np.linalg.norm(low.patterns[0]) / np.linalg.norm(
        cloud
    )  # far above the noise, as they are smoothed
    parts = amounts_of(low.patterns, shapes, noise)
    filters = np.linalg.pinv(flat(shapes).T)[:ports] * shapes[0].sum()
    leak = max(
        own[(regions > 0) & (regions != name)].sum() / own.sum() for name, own in enumerate(shapes[:ports], 1)
    )
    found = replace(
        found,
        counts=low.scores @ parts[:, :ports] * shapes[0].sum(),
        covariance=found.excess * noise.of_filters(filters.reshape(ports, *regions.shape)),
        centres=places,
    )
    return (
        found,
        LowRank(low.scores, low.patterns - np.tensordot(parts, shapes, 1)).mean,
        Overlap(float(leak), error),
    )


def _wavevectors(shape: tuple[int, ...]) -> Array:
    return (
        2
        * np.pi
        * np.stack(np.meshgrid(fft.fftfreq(shape[0]), fft.rfftfreq(shape[1]), indexing="ij"), axis=-1)
    )


def _translates(
    patterns: Array, found: Populations, amounts: Array, regions: Array, noise: Noise, size: float
) -> tuple[Array, Array, float]:
    """The ports' places, the image of the first, and the relative error of the exchange.

    The first pattern goes with the atom number, and so holds the background too.
    """
    from scipy.optimize import least_squares  # slow to import, and most ports are apart

    shape, centres = regions.shape, found.centres
    area = ndimage.binary_dilation(regions > 0, iterations=2)
    taper = ndimage.gaussian_filter(
        ndimage.binary_dilation(area, iterations=int(2 * size) + 1) * 1.0, size, mode="constant"
    )
    floor = found.excess * noise.spectrum(shape) * np.sum(taper**2)
    spectra = fft.rfft2(patterns * taper)
    strong = (
        ndimage.uniform_filter(np.sum(abs(spectra) ** 2, axis=0), 3, mode=("wrap", "mirror"))
        > 2 * len(spectra) * floor
    )
    wavevectors, seen, amounts = (
        _wavevectors(shape)[strong],
        spectra[:, strong],
        amounts / abs(amounts[0].sum()),
    )
    variances = np.tile(floor[strong], (len(seen), 1))
    variances[0] += abs(seen[0]).max() ** 2 * np.exp(-3 * size**2 * np.sum(wavevectors**2, axis=1))

    def parts(values: Array) -> tuple[Array, Array, Array, Array]:
        places, weights, shifts = np.split(values, np.cumsum([centres.size, amounts.size]))
        places, weights = places.reshape(-1, 2), weights.reshape(amounts.shape)
        combs = weights @ np.exp(-1j * (places - places[0]) @ wavevectors.T)
        # By chance the clouds' motion goes a little with the populations.
        combs[1:] += 1j * shifts.reshape(-1, 2) @ wavevectors.T * combs[0]
        cloud = np.sum(combs.conj() * seen / variances, axis=0) / np.sum(
            (abs(combs) ** 2 + 1e-12) / variances, axis=0
        )
        return places, weights, combs, seen - combs * cloud

    def misses(values: Array) -> Array:
        places, weights, _, left = parts(values)
        # The cloud's own scale and centre could take any share of the weights' and the places'.
        anchors = np.r_[np.mean(places - centres, axis=0), np.sum(weights[0] - amounts[0])]
        return np.concatenate(
            [(left * np.sqrt(2 / variances)).ravel().view(float), 1e3 * anchors, values[-motion:] / chance]
        )

    motion, chance = 2 * (len(seen) - 1), JITTER * size / np.sqrt(len(found.counts))
    values, left = np.r_[centres.ravel(), amounts.ravel(), np.zeros(motion)], np.zeros(strong.shape)
    for round in range(ROUNDS):
        if round:
            left[strong] = abs(parts(values)[3][0]) ** 2
            smooth = ndimage.gaussian_filter(left, 1, mode=("wrap", "mirror"))[strong]
            variances[0] = np.maximum(floor[strong], 3 * (smooth - floor[strong]))
        values = (fit := least_squares(misses, values, x_scale="jac", max_nfev=15)).x
    places, weights, combs, _ = parts(values)
    freedom = 2 * strong.sum() * (len(seen) - 1)
    # What is left beyond the noise is no noise, and may push all the values one way.
    scale = 1 + max(0, 2 * fit.cost - freedom - 3 * np.sqrt(2 * freedom)) / len(values)
    slope = np.zeros(amounts.shape)
    slope[1] = weights[1] / (weights[1] @ weights[1])
    error = np.linalg.norm(
        np.r_[np.zeros(centres.size), slope.ravel(), np.zeros(motion)] @ np.linalg.pinv(np.asarray(fit.jac))
    ) * np.sqrt(scale)

    # The exchange is blind to some frequencies. The cloud's extent fills them in.
    support = np.all([ndimage.shift(area, places[0] - place, order=0) for place in places], axis=0)
    weight, product = np.sum(weights**2) / floor, np.zeros(strong.shape, complex)
    weight[strong], product[strong] = (
        np.sum(abs(combs) ** 2 / variances, axis=0),
        np.sum(combs.conj() * seen / variances, axis=0),
    )
    pixels = np.argwhere(support).T
    information = area.size * fft.irfft2(weight, shape)[*(pixels[:, :, None] - pixels[:, None])]
    pull = area.size * fft.irfft2(product, shape)[support]
    cloud = np.zeros(shape)
    cloud[support] = np.exp(-np.sum((np.argwhere(support) - places[0]) ** 2, axis=1) / (2 * (2 * size) ** 2))
    cloud *= abs(patterns[0]).max()
    for _ in range(ROUNDS):  # each pixel is expected to be about as dense as its neighbours were found to be
        expected = ndimage.gaussian_filter(abs(cloud), 0.7)[support] + 1e-9 * abs(cloud).max()
        cloud[support] = expected * np.linalg.solve(
            information * np.outer(expected, expected) + np.eye(len(expected)), expected * pull
        )
    return places, cloud * np.sign(cloud.sum()), float(error) if support.any() else np.inf
