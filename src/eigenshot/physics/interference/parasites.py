"""Clouds that take no part in the exchange of atoms, and lie so near a port that they would be counted with it."""

import numpy as np
from scipy import ndimage

from eigenshot.arrays import Array
from eigenshot.physics.clouds.view import blur, curvatures
from eigenshot.physics.interference.ports import FAINTEST, nearest_centres
from eigenshot.physics.lowrank import LowRank

STILL = 0.15  # of the widest swing, both outright and for the port's size, which a leak from it can explain
BESIDE = 3  # sizes from a port's region: a cloud further off reaches neither it nor its rim
REACH = 3.5  # sizes: all of a Gaussian cloud
# Set on 200 simulated apparatus without such a cloud, whose misfits and halos leave fainter or longer bumps.
ALONE = 5  # times the deepest dent, that a bump must reach to be a cloud
ROUND = 0.6  # of a port's roundness, that it must have


def exchange_image(low: LowRank, counts: Array) -> Array:
    """The atoms that move between the ports. They have the ports' own shape."""
    scores = np.linalg.svd(counts, full_matrices=False)[0][:, 1:]
    return np.asarray(np.linalg.norm(np.tensordot(scores.T @ low.scores, low.patterns, 1), axis=0))


def still_clouds(mean: Array, exchange: Array, regions: Array, size: float) -> Array:
    """The centres of the clouds beside the ports that the exchange leaves in the mean image."""
    smooth = blur(exchange, size / 2)
    centres = np.array(ndimage.maximum_position(smooth, regions, range(1, regions.max() + 1)))
    bends, own = curvatures(mean, size / 2)[0], curvatures(exchange, size / 2)[0][*centres.T]
    heights = np.r_[0, bends[*centres.T] / own.clip(STILL * own.max() + 1e-30)]
    flattest, steepest = curvatures(mean - heights[regions] * exchange, size)
    port = [bend[*centres[own.argmax()]] for bend in curvatures(exchange, size)]
    least = max(FAINTEST * curvatures(mean, size)[0].max(), -ALONE * steepest.min())
    return np.argwhere(
        (flattest == ndimage.maximum_filter(flattest, 3))
        & (flattest > np.maximum(least, ROUND * port[0] / abs(port[1] + 1e-30) * steepest))
        & (bends > -flattest / 4)  # else it lies in the hollow between two ports
        & (smooth < STILL * smooth.max())
        & np.r_[True, own > STILL * own.max()][
            regions
        ]  # one with a region of its own is counted apart already
        & (ndimage.distance_transform_edt(regions == 0) < BESIDE * size)
    )


def with_regions_about(centres: Array, regions: Array, exchange: Array, size: float) -> Array:
    """Add a region about each of these centres. Where regions meet, a pixel goes with the nearest centre."""
    ports = ndimage.center_of_mass(exchange**2, regions, range(1, regions.max() + 1))
    _, distance, nearest = nearest_centres(np.vstack([ports, centres]), np.eye(2) * size**2, regions.shape)
    return np.where((nearest >= len(ports)) & ((distance < REACH) | (regions > 0)), nearest + 1, regions)
