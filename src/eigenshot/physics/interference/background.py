"""Find the background (halo, fringes, offset) under the ports as well as between them.

A mix of patterns that reaches beyond the ports is background plus an unknown amount of cloud. The
background is broad or wavy, so its power lies at few spatial frequencies. At the others only
cloud is left, and there its amount can be measured.
"""

import numpy as np
from scipy import fft, ndimage

from eigenshot.arrays import Array
from eigenshot.physics.clouds.view import blur, curvatures
from eigenshot.physics.interference.ports import cloud_totals, rim_of, split_mixes
from eigenshot.physics.lowrank import LowRank, Noise, flat
from eigenshot.separation.linalg import eigh_descending

SHAPES_A_PORT = 8
WINGS = 0.01  # of a pattern's energy
COMPACT = (
    0.12  # least curvature over height: 0.3 for a round cloud, and under 0.1 for anything thrice as long
)


def find_background(
    low: LowRank, regions: Array, noise: Noise, size: float, envelope: Array | None
) -> LowRank:
    """The background of every shot.

    Args:
        regions: Numbers from 1 on the ports.
        size: The Gaussian width of a cloud.
        envelope: The clouds' shape, where dephasing keeps it out of the patterns that vary.
    """
    ports = [regions == name for name in range(1, regions.max() + 1)]
    totals = cloud_totals(low.patterns, np.array([np.argwhere(port).mean(axis=0) for port in ports]), size)
    confined, spread = split_mixes(low.patterns, totals, regions == 0, noise)
    mixed = np.tensordot(spread.T, low.patterns, 1)
    if not len(mixed):
        return LowRank(low.scores @ spread, mixed)
    # A mix that barely reaches beyond the ports may be a cloud with wings, so its shape is tried too.
    winged = np.sum(mixed[:, regions == 0] ** 2, axis=1) < WINGS * np.sum(flat(mixed) ** 2, axis=1)
    clouds = np.concatenate([np.tensordot(confined.T, low.patterns, 1), mixed[winged]])
    if len(clouds):  # until the phase is known, the size of the strongest variations stands in
        strongest = clouds[np.argsort(-np.linalg.norm(flat(clouds), axis=1))[:2]]
        clouds = np.concatenate(
            [clouds, [np.linalg.norm(strongest, axis=0) if envelope is None else envelope]]
        )
    by_port = [_shapes(clouds, port, noise) for port in ports]
    shapes = np.concatenate(by_port)
    background = mixed - np.tensordot(amounts_of(mixed, shapes, noise), shapes, 1) if len(shapes) else mixed
    # Where the cloud's shape is unknown or did not fit, cloud is left in the background: use the rim's level.
    scores = low.scores @ spread
    usual = scores.mean(axis=0)
    mean = np.tensordot(usual, background, 1)
    heights, blobs = abs(blur(mean, size / 2)), np.min(np.abs(curvatures(mean, size)), axis=0)
    cloud = curvatures(low.mean, size)[0]
    for index, port in enumerate(ports):
        rim, peak = rim_of(regions, index), heights[port].max()
        compact = blobs[port].max() > max(COMPACT * peak, 0.05 * cloud[port].max())
        steady = usual @ usual * len(scores) > 0.5  # else the background averages out, and holds little cloud
        if (
            steady
            and rim.any()
            and (not len(by_port[index]) or (compact and peak > 1.5 * heights[rim].max()))
        ):
            background[:, port] -= np.outer(usual / (usual @ usual), mean[port] - mean[rim].mean())
    return LowRank(scores, background)


def _shapes(clouds: Array, port: Array, noise: Noise) -> Array:
    """The shapes that stand well above the noise within one port. Each has one image's noise."""
    if not len(clouds):
        return clouds
    energies, mixes = eigh_descending(clouds[:, port] @ clouds[:, port].T)
    count = min(SHAPES_A_PORT, np.sum(energies > 2.5 * noise.edge(len(clouds), port.sum())))
    return np.asarray(np.tensordot(mixes[:, :count].T, clouds, 1) * port)


def amounts_of(mixed: Array, shapes: Array, noise: Noise) -> Array:
    """How much of each shape to take out of each image, to leave the least Σ log(spectral power + noise)."""
    rows, columns = mixed.shape[1:]
    taper = np.outer(np.hanning(rows + 2)[1:-1], np.hanning(columns + 2)[1:-1])
    basis, target = (flat(fft.rfft2(images * taper, norm="ortho")) for images in (shapes, mixed))
    floor = noise.spectrum((rows, columns))
    own_noise = np.mean((shapes != 0) * taper**2, axis=(1, 2))  # relative to `floor`
    # Frequencies where the shapes are mostly noise would only add to the error.
    useful = np.sum(abs(basis) ** 2 / own_noise[:, None], axis=0) > 3 * len(basis) * floor.ravel()
    twice = np.where(np.arange(floor.shape[1]) > 0, 2.0, 1.0)  # rfft2 leaves out the mirror images
    weight = twice / floor
    amounts = np.zeros((len(mixed), len(shapes)))
    for _ in range(8):  # reweighted least squares
        weights = weight.ravel()[useful]
        weighted = basis[:, useful].conj() * weights / np.sqrt(own_noise)[:, None]
        energies, axes = eigh_descending((weighted @ basis[:, useful].T).real / np.sqrt(own_noise))
        bias = (
            weights @ floor.ravel()[useful] + 1e-300
        )  # left in, the shapes' own noise would shrink the amounts
        inverse = axes / np.maximum(energies - bias, bias) @ axes.T
        amounts = (target[:, useful] @ weighted.T).real @ inverse / np.sqrt(own_noise)
        left = np.mean(abs(target - amounts @ basis) ** 2, axis=0).reshape(floor.shape)
        weight = twice / (
            ndimage.gaussian_filter(left, 0.45, mode=("wrap", "mirror")) + floor * np.mean(taper**2)
        )
    return amounts
