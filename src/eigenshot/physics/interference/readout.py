"""From images to the population of each port, with no model of the clouds."""

from dataclasses import dataclass

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.blocks import Blocks
from eigenshot.physics.clouds.view import View, cloud_size, mean_and_error
from eigenshot.physics.interference.background import find_background
from eigenshot.physics.interference.circle import Circle, fit_circle, harmonics
from eigenshot.physics.interference.populations import Populations, count_atoms
from eigenshot.physics.interference.ports import find_centres, grow_regions
from eigenshot.physics.lowrank import LowRank, Noise


@dataclass(frozen=True)
class Readout:
    """In pixels of `view`.

    Attributes:
        regions: Numbers from 1 on the ports.
        filled: The shots with enough atoms to be read. The circle has only those.
        fringe: Under dephasing, each pixel's complex amplitude of oscillation with φ.
    """

    view: View
    regions: Array
    background: LowRank
    populations: Populations
    filled: Array
    circle: Circle | None
    fringe: Array | None


def read_ports(blocks: Blocks, drawn: Array | None) -> tuple[Array, Readout | None]:
    """The mean image, and the read-out if there are two ports or more.

    Args:
        drawn: The user's regions, as numbers from 1 on an image.
    """
    mean, error = mean_and_error(blocks)
    size = cloud_size(mean)
    whole = View.whole(mean.shape, size)
    if drawn is None:
        centres = find_centres(whole.of(mean), whole.of(error), size / whole.step)
        if len(centres) < 2:
            return mean, None
    else:
        whole, regions = _binned_regions(drawn, size)
        centres = np.argwhere(regions)
    view, box = whole.around(centres, size)
    stack = blocks.reduced(view.of)
    low = LowRank.of(stack)
    noise = _noise(low, stack, abs(mean).max())
    size /= view.step
    if drawn is None:
        regions = grow_regions(
            centres - [span.start for span in box], view.of(mean), low.patterns, noise, size
        )
    else:
        regions = regions[box]
    if regions.max() < 2:
        return mean, None

    def read(envelope: Array | None) -> Readout:
        background = find_background(low, regions, noise, size, envelope)
        found = count_atoms(stack, background, regions, noise, envelope)
        filled = found.number > max(5 * np.sqrt(found.covariance.sum()), 0.03 * np.median(found.number), 0)
        circle = (
            fit_circle(found.coordinates[filled], found.number[filled], found.scatter)
            if filled.sum() > 8
            else None
        )
        fringe = None
        if circle:
            number = found.number[filled] / found.number[filled].mean()
            design = np.hstack(
                [harmonics(circle.phase) * number[:, None], _varying(background.scores[filled], number)]
            )
            _, cosine, sine = np.tensordot(np.linalg.pinv(design)[:3] @ low.scores[filled], low.patterns, 1)
            fringe = cosine - 1j * sine
        return Readout(view, regions, background, found, filled, circle, fringe)

    first = read(None)
    # Under dephasing no varying pattern has the cloud's own shape, but the fringe's modulus does.
    return mean, first if first.fringe is None else read(abs(first.fringe) * np.sqrt(stack.samples / 2))


def _noise(low: LowRank, stack: Blocks, peak: float) -> Noise:
    left, freedom = low.residuals(stack)
    rounding = 1e-5 * peak * np.random.default_rng(0).standard_normal(left.shape[1:])
    return Noise.of(left + rounding, freedom)  # never quite 0, so that noise-free data work too


def _varying(scores: Array, number: Array) -> Array:
    """The parts of the background's scores that don't just follow the atom number."""
    rest = scores - np.outer(number, number @ scores / (number @ number))
    axes, lengths, _ = np.linalg.svd(rest, full_matrices=False)
    return np.asarray(axes[:, lengths > 0.1])


def _binned_regions(drawn: Array, size: float) -> tuple[View, Array]:
    """Binned only as far as leaves every region a few pixels."""
    view = View.whole(drawn.shape, min(size, np.sqrt(np.bincount(drawn.ravel())[1:].min()) / 2))
    return view, drawn[view.box][view.step // 2 :: view.step, view.step // 2 :: view.step]
