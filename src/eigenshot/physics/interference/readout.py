"""From images to the population of each port, with no model of the clouds."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from eigenshot.arrays import Array
from eigenshot.compute.blocks import Blocks
from eigenshot.physics.causes.regression import residual
from eigenshot.physics.clouds.view import View, cloud_size
from eigenshot.physics.interference.background import find_background
from eigenshot.physics.interference.circle import Circle, fit_circle, harmonics, widest_gap
from eigenshot.physics.interference.overlap import Overlap, unmixed
from eigenshot.physics.interference.parasites import STILL, exchange_image, still_clouds, with_regions_about
from eigenshot.physics.interference.populations import Populations, count_atoms, filled_shots
from eigenshot.physics.interference.ports import (
    FAINTEST,
    find_centres,
    grow_regions,
    lobe_regions,
    trim_regions,
)
from eigenshot.physics.lowrank import LowRank, Noise

SHOTS_FOR_DIPS = 64
FEWEST_TO_BALANCE = 15  # shots: with fewer, four errors of a slope are no rare chance
STAYS = 0.85  # of the shots: if one blob is the fullest in as many, nothing travels
EVEN = 0.4  # of the fullest port: Gaussians three widths apart show a dip from 0.47 on


@dataclass(frozen=True)
class Readout:
    """In pixels of `view`.

    Attributes:
        regions: Numbers from 1 on the ports.
        filled: The shots with enough atoms to be read. The circle has only those.
        parasites: The centres of the clouds that take no part in the exchange of atoms.
        fringe: Under dephasing, each pixel's complex amplitude of oscillation with φ.
        unseen: How much more of its atoms one port has uncounted than another, as beyond the frame or in a pedestal.
    """

    view: View
    regions: Array
    low: LowRank
    noise: Noise
    background: LowRank
    mean_background: Array
    populations: Populations
    filled: Array
    overlap: Overlap
    parasites: Array
    circle: Circle | None
    fringe: Array | None
    unseen: float = 0.0


def read_ports(blocks: Blocks, mean: Array, error: Array, drawn: Array | None) -> Readout | None:
    """The read-out, if there are two ports or more.

    Args:
        error: One sample of the mean image's error.
        drawn: The user's regions, as numbers from 1 on an image.
    """
    size = cloud_size(mean)
    whole = View.whole(mean.shape, size)
    if drawn is None:
        centres = find_centres(whole.of(mean), whole.of(error), size / whole.step)
        if not len(centres):
            return None
    else:
        whole, regions = _binned_regions(drawn, size)
        centres = np.argwhere(regions)
    view, box = whole.around(centres, size)
    stack = blocks.reduced(view.of)
    low = LowRank.of(stack)
    noise = _noise(low, stack, abs(mean).max())
    size /= view.step
    if drawn is None:
        regions, idle = grow_regions(
            centres - [span.start for span in box], view.of(mean), low.patterns, noise, size
        )
    else:
        regions, idle = trim_regions(regions[box], view.of(mean), low.patterns, noise, size), np.empty((0, 2))
    # Ports that merge in the mean image still show as the lobes of what varies most.
    if merged := drawn is None and regions.max() < 2:
        regions, idle = lobe_regions(low, view.of(mean), noise, size), np.empty((0, 2))
    if regions.max() < 2:
        return None

    def read(envelope: Array | None) -> Readout:
        background = find_background(low, regions, noise, size, envelope)
        found = count_atoms(stack, background, regions, noise, envelope)
        filled = filled_shots(found.number, np.sqrt(found.covariance.sum()), float(np.median(found.number)))
        circle = (
            fit_circle(found.coordinates[filled], found.number[filled], found.scatter)
            if filled.sum() > 8
            else None
        )
        circle, fringe = circle if circle and _drives_the_ports(circle, found, filled) else None, None
        if circle:
            number = found.number[filled] / found.number[filled].mean()
            design = np.hstack(
                [harmonics(circle.phase) * number[:, None], _varying(background.scores[filled], number)]
            )
            _, cosine, sine = np.tensordot(np.linalg.pinv(design)[:3] @ low.scores[filled], low.patterns, 1)
            fringe = cosine - 1j * sine
        return Readout(
            view,
            regions,
            low,
            noise,
            background,
            background.mean,
            found,
            filled,
            Overlap(),
            idle,
            circle,
            fringe,
        )

    readout, ports = read(None), regions.max()
    if drawn is None and not readout.circle:
        exchange = exchange_image(low, readout.populations.counts)
        if len(beside := still_clouds(low.mean, exchange, regions, size)):
            regions = with_regions_about(beside, regions, exchange, size)
            idle = idle[np.linalg.norm(idle[:, None] - beside, axis=2).min(axis=1) > size]
            if _stay_still(trial := read(None), ports):
                readout = trial
            regions, idle = readout.regions, readout.parasites
    if readout.fringe is not None:
        # Under dephasing no varying pattern has the cloud's own shape, but the fringe's modulus does.
        readout = read(abs(readout.fringe) * np.sqrt(stack.samples / 2))
    if readout.filled.sum() < 2:
        return None
    found, background, overlap = unmixed(readout.populations, low, readout.background, regions, noise, size)
    if _travels(stack, readout, view.of(mean)) or (merged and not overlap.certain):
        return None
    readout = replace(readout, populations=found, mean_background=background, overlap=overlap)
    readout = _without_parasites(readout, ports) if drawn is None else readout
    cut = np.ptp(_beyond_the_frame(readout, view.of(mean != 0) > 0.5, size))
    return replace(readout, unseen=float(max(cut, _imbalance(readout))))


def _stay_still(readout: Readout, ports: int) -> bool:
    """Whether the regions after the first `ports` hold atoms, and swing less than half of a port cut in two would."""
    counts = readout.populations.counts
    swings = counts.std(axis=0)
    return bool(np.all((counts.mean(axis=0) > swings)[ports:] & (swings[ports:] < swings[:ports].max() / 2)))


def _imbalance(readout: Readout) -> float:
    """The least by which the counted atoms change with the share of the port that swings most, beside a drift."""
    counts = readout.populations.counts[readout.filled]
    number, shots = counts.sum(axis=1), np.flatnonzero(readout.filled)
    share = (shares := counts / number[:, None])[:, shares.std(axis=0).argmax()]
    if len(share) < FEWEST_TO_BALANCE:
        return 0
    change, share = residual(np.column_stack([number / number.mean(), share]), shots).T
    slope = change @ share / (share @ share + 1e-300)
    return float(abs(slope) - 4 * np.std(change - slope * share) / np.sqrt(share @ share + 1e-300))


def _beyond_the_frame(readout: Readout, lit: Array, size: float) -> Array:
    """Each port's share of atoms that is not seen. Past an edge lies what a quarter of a size holds along it."""
    lit, names = ndimage.binary_fill_holes(lit), np.arange(1, readout.regions.max() + 1)
    clouds, edge = readout.low.mean - readout.mean_background, lit & ~ndimage.binary_erosion(lit)
    along, whole = (ndimage.sum_labels(image, readout.regions, names) for image in (clouds * edge, clouds))
    return np.asarray(size / 4 * along.clip(0) / np.maximum(whole, FAINTEST * whole.max()))


def _drives_the_ports(circle: Circle, found: Populations, filled: Array) -> bool:
    """A cloud's motion bends the images into an arc too, but then the shares swing without it, or it is far from closed."""
    shares = found.counts[filled] / found.number[filled, None]
    noise = found.share_variances(filled).sum()
    waves = harmonics(circle.phase)
    left, whole = (
        np.var(shares - waves @ np.linalg.lstsq(waves, shares)[0], axis=0).sum(),
        shares.var(axis=0).sum(),
    )
    closed = widest_gap(circle.phase) < 2 * np.pi * np.log(1000 * len(shares)) / len(
        shares
    )  # as in 999 runs of 1,000
    return bool(left < whole / 2 or (closed and left < 10 * noise))


def _travels(stack: Blocks, readout: Readout, mean: Array) -> bool:
    """Whether the atoms get from one blob to another without ever being in both, with a dip in between."""
    some = slice(None, None, step := -(-stack.samples // SHOTS_FOR_DIPS))
    counts = readout.populations.counts[some]
    centres = np.array(ndimage.maximum_position(mean, readout.regions, range(1, counts.shape[1] + 1)))
    second, first = np.argsort(counts, axis=1)[:, -2:].T
    shots, filled = np.arange(len(counts)), readout.filled[some]
    if readout.circle or np.bincount(first, filled).max() >= STAYS * filled.sum():
        return False
    even = filled & (counts[shots, second] > EVEN * counts[shots, first])
    rows, columns = np.linspace(centres[first], centres[second], 9).round().astype(int).transpose(2, 0, 1)
    lines = stack.subsample(step).gather()[shots, rows, columns]
    inner, ends = lines[2:-2], lines[[0, -1]]
    humps = (inner.min(axis=0) > ends.min(axis=0)) | (inner.max(axis=0) > ends.max(axis=0))
    return bool(np.sum(even & ~humps) <= np.sum(even) / 4)


def _without_parasites(readout: Readout, ports: int) -> Readout:
    """Leave out the ports whose share stays as it is while the others swing, and all after the first `ports`."""
    found = readout.populations
    number = found.number[readout.filled]
    shares = found.counts[readout.filled] / number[:, None]
    noise = np.sqrt(found.share_variances(readout.filled))
    swings = shares.std(axis=0) + noise / 2  # so that a port in which a swing could hide is kept
    depths = swings / shares.mean(axis=0).clip(1e-9)
    kept = (swings > STILL * swings.max()) | (depths > STILL * depths[swings.argmax()])
    kept[ports:] = False
    if kept.sum() < 2:
        return readout
    return replace(
        readout,
        regions=np.r_[0, np.cumsum(kept) * kept][readout.regions],
        populations=found.of_ports(kept),
        parasites=np.concatenate([readout.parasites, found.centres[~kept]]),
    )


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
