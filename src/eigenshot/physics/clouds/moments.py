"""The number, centroid and second moments of one cloud in each shot, by two estimators, with their noise.

Plain sums over an aperture assume no shape, but gather the noise of the empty wings. Moments under a Gaussian
window that adapts to the cloud (Bernstein and Jarvis, 2002) are quiet, but exact only for a Gaussian.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from eigenshot.arrays import Array
from eigenshot.imaging.grid import smoothed

APERTURES = (4.0, 6.5, np.inf)  # radii in widths of the window. The first holds all but 0.03% of a Gaussian
ITERATIONS = 9
LEAST_SIGNAL_TO_NOISE = 5.0  # of the number: below it, a centre and a width mean nothing
NARROWEST = 0.3  # pixels², the least variance of a window, which would else shrink onto one pixel


@dataclass(frozen=True, eq=False)
class Moments:
    """Estimates of (number, row, column, row variance, column variance, covariance), with a row a shot.

    Attributes:
        values: `(shots, estimators, 6)`: under the window, which is NaN if it found no cloud, then in each aperture.
        variances: Those of the values, from the pixels' noise.
        covariances: Those of each value with the window's.
        responses: How much each value changes with the background's level.
        outside: `(shots,)`: the atoms that lie off the lit frame, as a share of those seen.
        peaks: `(shots, 2)`: the centre of the cloud's core, which a halo does not pull, and `peak_variances` its noise.
    """

    values: Array
    variances: Array
    covariances: Array
    responses: Array
    outside: Array
    peaks: Array
    peak_variances: Array

    def noisier(self, factor: Array) -> Moments:
        """Scale each shot's variances, and forget the windows that then hold too little."""
        values = self.values.copy()
        faintness = np.nan_to_num(
            LEAST_SIGNAL_TO_NOISE**2 * self.variances[:, 0, 0] * factor / (values[:, 0, 0] ** 2 + 1e-300)
        )
        values[faintness > 1, :-1] = np.nan
        # Near that limit the moments are no longer linear in the noise.
        factors = factor[:, None, None] * (1 + 2 * faintness.clip(max=1)[:, None, None] * (np.arange(6) > 0))
        return replace(
            self,
            values=values,
            variances=self.variances * factors,
            covariances=self.covariances * factors,
            peak_variances=self.peak_variances * factor[:, None],
        )


def moments_of_cutouts(density: Array, variance: Array, inside: Array, lit: Array, edge: Array) -> Moments:
    """Measure cutouts, `(shots, rows, columns)`, within the pixels marked `inside`. Lengths are their pixels.

    `lit` is the share of each pixel that has light, and `edge` marks the last ones that have.
    """
    count, grid = len(density), np.indices(density.shape[1:], np.float32).reshape(2, -1)
    smooth = smoothed(density * inside, 0.8).reshape(count, -1)
    inside, edge = (inside * lit).reshape(count, -1), edge.reshape(count, -1)
    density, variance = density.reshape(count, -1) * (inside > 0), variance.reshape(count, -1) * (inside > 0)
    centre, shape = _adapt(density, smooth, grid)

    # In the window's own coordinates u, both estimators are sums of the polynomials 1, u and uu.
    root = np.linalg.cholesky(shape)
    u = np.linalg.inv(root).astype(np.float32) @ (grid - centre[..., None].astype(np.float32))
    polynomials = np.stack(
        [np.ones_like(density), u[:, 0], u[:, 1], u[:, 0] ** 2, u[:, 1] ** 2, u[:, 0] * u[:, 1]], axis=1
    )
    radii = polynomials[:, 3] + polynomials[:, 4]
    window = np.exp(-np.minimum(radii, 60) / 2)
    weights = np.stack([window, *(radii < radius**2 for radius in APERTURES)], axis=1)

    def products(weight: Array) -> Array:
        return np.asarray((polynomials * weight[:, None]) @ polynomials.swapaxes(1, 2), float)

    sums = np.asarray((weights * density[:, None]) @ polynomials.swapaxes(1, 2), float)
    to_frame = _to_frame(root)
    values, slopes = _plain(sums[:, 1:], centre, to_frame)
    weighted = products(window * density)
    adaptive, adaptive_slopes = _adaptive(weighted, centre, shape, to_frame)
    values, slopes = np.hstack([adaptive[:, None], values]), np.hstack([adaptive_slopes[:, None], slopes])

    # The window is next to 0 outside the first aperture, so its overlap with all of them is the same.
    noise = np.stack([products(variance * weight**2) for weight in weights.swapaxes(0, 1)], axis=1)
    variances = abs(np.sum(slopes @ noise * slopes, axis=-1))
    covariances = np.sum(slopes @ products(variance * window)[:, None] * slopes[:, :1], axis=-1)
    covariances[:, 0] = variances[:, 0]
    responses = (slopes @ ((weights * inside[:, None]) @ polynomials.swapaxes(1, 2))[..., None])[..., 0]
    settled = abs(adaptive[:, 3:5].clip(NARROWEST) / np.einsum("sii->si", shape) - 1).max(axis=1) < 0.5
    found = settled & (adaptive[:, 0] > LEAST_SIGNAL_TO_NOISE * np.sqrt(variances[:, 0, 0]))
    values[~found, :-1] = np.nan
    # Beyond an edge, a Gaussian's wing holds about what half a width holds along it, and its core more.
    edge = edge & (radii < APERTURES[0] ** 2)
    along = (np.vecdot(density, edge) - 2.5 * np.sqrt(np.vecdot(variance, edge))).clip(0)
    outside = np.divide(
        along * np.linalg.det(shape) ** 0.25 / 2, adaptive[:, 0], out=np.zeros(count), where=found
    )
    offsets, peak_variances = _peaks(weighted, noise[:, 0], root)
    return Moments(
        values,
        variances,
        covariances,
        responses,
        outside * (1 + 8 * outside),
        centre + offsets,
        peak_variances,
    )


def _peaks(products: Array, noise: Array, root: Array) -> tuple[Array, Array]:
    """Take a Newton step to the top of the density under a Mexican hat, which is blind to a sloping pedestal.

    There the sums of window × u(1 − u²/4) vanish. Gives the step and its variance, or NaN if there is no top nearby.
    """
    hat = np.array([1, 0, 0, -0.25, -0.25, 0])
    sums, pairs = products @ hat, np.array([[3, 5], [5, 4]])
    slopes = sums[:, 0, None, None] * np.eye(2) - sums[:, pairs] - products[:, 0, pairs] / 2
    peaked = np.linalg.eigvalsh(slopes)[:, 0] > 0
    inverse = np.linalg.inv(np.where(peaked[:, None, None], slopes, np.eye(2)))
    step = inverse @ sums[:, 1:3, None]
    peaked &= np.linalg.norm(step, axis=(1, 2)) < 1
    # Under the squared window, the hat leaves 11/32 of the variance that u alone would gather.
    variances = 11 / 32 * np.einsum("sij,sjk,sik->si", root @ inverse, noise[:, 1:3, 1:3], root @ inverse)
    return np.where(peaked[:, None], (root @ step)[..., 0], np.nan), variances


def _adapt(density: Array, smooth: Array, grid: Array) -> tuple[Array, Array]:
    """Move each window until it has the centroid, and twice the covariance, of the density under it."""
    middle = grid.mean(axis=1)
    row, column = grid - middle[:, None]
    basis = np.stack([np.ones_like(row), row, column, row**2, column**2, row * column])
    # For a Gaussian, its square is the density under the right window. The noise about a small cloud is cut away.
    weighted = smooth**2 * (smooth > 0.15 * smooth.max(axis=1, keepdims=True))
    centre, shape = None, None
    for _ in range(ITERATIONS):
        sums = (weighted @ basis.T).astype(float)
        sums /= np.where(sums[:, :1] > 0, sums[:, :1], np.inf)
        mean = sums[:, 1:3]
        target = 2 * (sums[:, [[3, 5], [5, 4]]] - mean[:, :, None] * mean[:, None])
        # Steps half as long again converge faster on every shape, from a Gaussian to a thin ring.
        centre = (mean if centre is None else centre + 1.7 * (mean - centre)).clip(-middle, middle)
        sizes, axes = np.linalg.eigh(target if shape is None else shape + 1.3 * (target - shape))
        sizes = sizes.clip(NARROWEST, (2 * middle.max() + 1) ** 2)[:, None]
        shape, inverse = axes * sizes @ axes.swapaxes(1, 2), axes / sizes @ axes.swapaxes(1, 2)
        pull = (inverse @ centre[..., None])[..., 0]
        exponent = np.column_stack(
            [-np.vecdot(pull, centre) / 2, pull, -inverse[:, [0, 1], [0, 1]] / 2, -inverse[:, 0, 1]]
        )
        weighted = exponent.astype(np.float32) @ basis
        np.exp(weighted.clip(-30, 0, out=weighted), out=weighted)
        weighted *= density
    assert centre is not None and shape is not None
    return centre + middle, shape


def _to_frame(root: Array) -> Array:
    """Make the matrices that turn the polynomials of u into those of the offset from the centre, root·u."""
    a, b, c = root[:, 0, 0], root[:, 1, 0], root[:, 1, 1]
    matrix = np.zeros((len(root), 6, 6))
    matrix[:, 0, 0], matrix[:, 1:3, 1:3] = 1, root
    matrix[:, 3, 3], matrix[:, 5, 3], matrix[:, 5, 5] = a * a, a * b, a * c
    matrix[:, 4, 3:] = np.column_stack([b * b, c * c, 2 * b * c])
    return matrix


def _plain(sums: Array, centre: Array, to_frame: Array) -> tuple[Array, Array]:
    """Turn sums over apertures into moments, and give the moments' derivatives by the sums."""
    raw = sums @ to_frame.swapaxes(1, 2)
    number = raw[..., :1]
    means = raw / np.where(number == 0, np.inf, number)
    slopes = (np.eye(6) - means[..., None] * np.eye(6)[0]) / np.where(number == 0, np.inf, number)[..., None]
    slopes[..., 0, :] = np.eye(6)[0]
    offset = means[..., 1:3]
    central = means[..., 3:] - offset[..., [0, 1, 0]] * offset[..., [0, 1, 1]]
    for row, (i, j) in enumerate(((0, 0), (1, 1), (0, 1)), 3):
        slopes[..., row, :] -= (
            offset[..., i, None] * slopes[..., 1 + j, :] + offset[..., j, None] * slopes[..., 1 + i, :]
        )
    return np.concatenate([number, centre[:, None] + offset, central], axis=-1), slopes @ to_frame[:, None]


def _adaptive(products: Array, centre: Array, shape: Array, to_frame: Array) -> tuple[Array, Array]:
    """Take a last Newton step on the window, and give the derivatives of its moments by the weighted sums."""
    flux = np.where(products[:, 0, 0] > 0, products[:, 0, 0], np.inf)[:, None]
    means = products[:, 0, 1:] / flux
    covariance = products[:, 1:, 1:] / flux[..., None] - means[:, :, None] * means[:, None]
    # A change of ln(window) by t·(u, uu) moves the weighted moments by covariance·t, and their targets by these.
    inverse = np.linalg.pinv(np.diag([1, 1, 1, 1, 0.5]) - covariance, rtol=0.02, hermitian=True)
    step = (inverse @ (means - [0, 0, 0.5, 0.5, 0])[..., None])[..., 0].clip(-0.5, 0.5)
    slopes = np.zeros(products.shape)
    slopes[:, 1:] = inverse @ np.concatenate(
        [-means[..., None], np.broadcast_to(np.eye(5), inverse.shape)], axis=2
    )
    slopes[:, 0] = 2 * (np.eye(6)[0] + (means[:, None] @ slopes[:, 1:])[:, 0])
    slopes[:, 1:] *= np.array([1, 1, 2, 2, 1])[:, None] / flux[..., None]
    change = (to_frame[:, 1:, 1:] @ (step * [1, 1, 2, 2, 1])[..., None])[..., 0]
    number = 2 * products[:, 0, 0] * (1 + np.vecdot(step, means))
    values = np.column_stack([number, np.hstack([centre, shape[:, [0, 1, 0], [0, 1, 1]]]) + change])
    return values, to_frame @ slopes
