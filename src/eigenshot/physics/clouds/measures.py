"""The table's measures: number, centre, widths and angle of the whole and of each cloud, with errors."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.compute.binning import binned
from eigenshot.compute.blocks import BLOCK_SIZE, Blocks, InMemory, even_slices
from eigenshot.compute.threads import each
from eigenshot.errors import EigenshotError
from eigenshot.imaging.background import Backgrounds
from eigenshot.imaging.grid import Grid
from eigenshot.imaging.masks import SCALES
from eigenshot.imaging.pipeline import ReducedRun
from eigenshot.imaging.reduction import Reduction
from eigenshot.imaging.shots import Shots
from eigenshot.options import Options, checked
from eigenshot.physics.clouds.cutouts import Frame, cloud_moments
from eigenshot.physics.clouds.moments import Moments
from eigenshot.physics.clouds.pooling import FEWEST_TO_POOL, OWN_SHAPE, Estimates, Shape, pooled, shape_of
from eigenshot.physics.clouds.regions import separate_clouds
from eigenshot.progress import announce
from eigenshot.reading.boxes import region_of
from eigenshot.reading.tables.selection import logged_as

CUT_OFF = 0.02  # of a cloud off the lit frame, from which the report says so
MUCH_CUT_OFF = 0.08  # from which its centroid follows a shift by under four fifths
CLIPPING_ERROR = (
    0.3  # in density, of a saturated pixel: a guess, as the camera hides how much light there was
)
OWN_NOISE = 3.0  # times the run's excess variance, past which a shot's own is no chance
MEASURES = {
    "summed_density": "OD × pixels",
    "centre_row": "pixels",
    "centre_column": "pixels",
    "width_row": "pixels",
    "width_column": "pixels",
    "angle": "rad",
}


@dataclass(frozen=True, eq=False, repr=False)
class Clouds:
    """What a run shows of its clouds. Further shots are measured with it.

    Attributes:
        regions: An image with the index of the nearest separate cloud.
        shapes: That of each cloud, or None where too few shots have it.
        excess: The usual one of `Backgrounds.excess`.
        whole: Whether most shots show their clouds' edges, so that centres and widths mean something.
        moments: `(shots, clouds, 6)`, in pixels of the images. Several clouds are followed by their whole.
        errors: The part of their errors that differs from shot to shot.
        levels: Each shot's background and its error, `(shots, 2)`.
        backgrounds: Those of the shots in use, for measuring them again.
    """

    regions: Array
    shapes: tuple[Shape | None, ...]
    excess: Array
    whole: bool
    moments: Array
    errors: Array
    levels: Array
    backgrounds: Backgrounds | None = field(default=None, metadata={"saved": False})

    def of_shot(self, shot: int) -> Clouds:
        return self._with_rows(lambda name: getattr(self, name)[[shot]])

    def joined(self, shots: Sequence[Clouds | None]) -> Clouds:
        """Replace the shots by these single ones. None stands for one that was set aside."""
        return self._with_rows(
            lambda name: np.array(
                [getattr(each or self, name)[0] * (1 if each else np.nan) for each in shots]
            )
        )

    def _with_rows(self, rows: Callable[[str], Array]) -> Clouds:
        return replace(
            self, moments=rows("moments"), errors=rows("errors"), levels=rows("levels"), backgrounds=None
        )


class Measures(NamedTuple):
    """Columns with a value for each shot in use, their units, and how many shots have a cloud cut off."""

    columns: dict[str, Array]
    units: dict[str, str]
    clouds: Clouds
    cut_off: int


def measured(reduced: ReducedRun, options: Options, known: Clouds | None = None) -> Shots:
    """Add the measures to the table of shots. `known` clouds are those of an earlier run."""
    announce("Measuring the clouds")
    shots, run = reduced.shots, reduced.shots.run
    assert run.reduction
    backgrounds = reduced.backgrounds.select(run.used)
    regions = known.regions if known else separate_clouds(shots, backgrounds)
    found = measure(shots.blocks, backgrounds, run.reduction, options, regions, known)
    renamed = {name: logged_as(name, found.columns) for name in run.parameters}
    own = shots.blocks.with_nan_rows(np.column_stack(list(found.columns.values())))
    caution = (
        f"a cloud reaches past the lit frame in {found.cut_off} of {shots.blocks.samples} shots. "
        "Only its visible part is measured, and the errors are widened."
    )
    return shots.with_run(
        table=pd.concat(
            [run.table.rename(columns=renamed), pd.DataFrame(own, columns=list(found.columns))], axis=1
        ),
        parameters=tuple(renamed.values()),
        units={renamed.get(name, name): unit for name, unit in run.units.items()} | found.units,
        clouds=found.clouds,
        cautions=run.cautions + (caution,) * bool(found.cut_off),
    )


def measure(
    blocks: Blocks,
    found: Backgrounds,
    reduction: Reduction,
    options: Options,
    regions: Array,
    known: Clouds | None,
) -> Measures:
    """Measure the shots in use. If they are too few to show the clouds' shapes, the `known` ones are taken."""
    boxes = _boxes(options, reduction)
    found = found if reduction.camera else _with_pooled_levels(found)
    parts = blocks.sweep(partial(_measure_batch, found, regions, boxes, reduction))
    moments = [
        Moments(
            *map(np.concatenate, zip(*(vars(part.clouds[index]).values() for part in parts), strict=True))
        )
        for index in range(regions.max() + 1)
    ]

    few = known is not None and len(found.level) < FEWEST_TO_POOL
    usual = known.excess if known and few else found.usual_excess()
    excess = (
        np.where(found.excess > OWN_NOISE * usual * [1, 1, 1, 2], found.excess, usual)
        * found.factor[:, None] ** 2
    )
    estimates, shapes = [], []
    for index, cloud in enumerate(moments):
        factor = _excess_at(
            excess, cloud.responses[:, -1, 0] ** 0.5 * reduction.binning / reduction.grid.cell / 6
        )
        moments[index] = cloud = cloud.noisier(factor)
        level_variance = found.level_variance * np.maximum(factor, excess[:, -1])
        shapes.append(known.shapes[index] if known and few else shape_of(cloud, level_variance))
        estimates.append(
            _with_doubts(pooled(cloud, level_variance, shapes[-1]), cloud.outside, found, reduction)
        )
    level_noise = found.level_variance * np.max(excess[:, 1:], axis=1) + found.level_doubt**2 * ~found.matched
    level_variance = level_noise + found.level_doubt**2 * found.matched

    corner = [span.start or 0 for span in region_of(options["roi"] or {})]
    columns, units = dict[str, Array](), dict[str, str]()
    whole = _together(estimates)
    if on_halo(shapes):
        estimates = [_of_the_core(*pair) for pair in zip(estimates, moments, strict=True)]
    named = {"": whole} | {f"cloud_{i}_": each for i, each in enumerate(estimates) if len(estimates) > 1}
    for prefix, cloud_estimates in named.items():
        values = _in_camera_pixels(cloud_estimates, level_variance, reduction.binning, corner)
        if atoms_per_density := reduction.optics.atoms_per_density:
            values = {"atom_number": values["summed_density"] * atoms_per_density} | values
        for name, (value, error) in values.items():
            columns |= {prefix + name: value, f"{prefix}{name}_error": error}
            units |= dict.fromkeys((prefix + name, f"{prefix}{name}_error"), MEASURES.get(name, "atoms"))
    sums, variances, areas = np.concatenate([part.boxes for part in parts], axis=1).transpose(0, 2, 1)
    for name, value, variance, area in zip(boxes, sums, variances, areas, strict=True):
        error = np.sqrt(
            variance * _excess_at(excess, area**0.5 * reduction.binning / reduction.grid.cell / 4)
            + area**2 * level_variance
        )
        columns |= {
            f"sum_{name}": value * reduction.binning**2,
            f"sum_{name}_error": error * reduction.binning**2,
        }
        units |= dict.fromkeys((f"sum_{name}", f"sum_{name}_error"), MEASURES["summed_density"])
    columns |= {"background_density": found.level, "background_density_error": np.sqrt(level_variance)}
    units |= {"background_density": "OD", "background_density_error": "OD"}
    if reduction.camera:
        columns |= {"opaque_pixels": found.opaque, "clipped_pixels": found.clipped}
        units |= {"opaque_pixels": "pixels", "clipped_pixels": "pixels"}

    outside = np.max([cloud.outside for cloud in moments], axis=0)
    every = [*estimates, named[""]][: len(named)]
    clouds = Clouds(
        regions,
        tuple(shapes),
        usual,
        whole=bool(np.mean(found.matched & (outside < MUCH_CUT_OFF)) > 0.5),
        moments=blocks.with_nan_rows(np.stack([each.values for each in every], axis=1)),
        errors=blocks.with_nan_rows(
            np.stack(
                [np.sqrt(each.variances + each.responses**2 * level_noise[:, None]) for each in every], axis=1
            )
        ),
        levels=blocks.with_nan_rows(np.column_stack([found.level, np.sqrt(level_noise)])),
        backgrounds=found,
    )
    return Measures(columns, units, clouds, int(np.sum(outside > CUT_OFF)))


class Measured(NamedTuple):
    """The moments of each cloud in some shots, and each box's sum, its variance and its area, `(3, shots, boxes)`."""

    clouds: list[Moments]
    boxes: Array


def _measure_batch(
    found: Backgrounds,
    regions: Array,
    boxes: Mapping[str, Array],
    reduction: Reduction,
    batch: InMemory,
    rows: slice,
) -> list[Measured]:
    assert reduction.noise
    factor = reduction.binning
    frame = Frame(
        Grid(regions.shape, reduction.grid.cell // factor),
        binned(reduction.lit, factor),
        reduction.noise.binned(factor),
        regions,
    )
    found = found.select(rows)

    def kernel(shots: slice) -> Measured:
        images, some = batch.read(shots).reshape(-1, *regions.shape), found.select(shots)
        atoms = some.cells(frame.grid)
        clouds = [cloud_moments(images, atoms, some, frame, index) for index in range(regions.max() + 1)]
        sums = np.zeros((3, len(images), len(boxes)))
        for index, weight in enumerate(boxes.values()):
            where = np.nonzero(weight * frame.lit)
            density = images[:, *where] - some.level[:, None] * frame.lit[where]
            sums[:2, :, index] = (
                density @ weight[where],
                frame.noise.variance(density / some.factor[:, None], where) @ weight[where] ** 2,
            )
            sums[2, :, index] = frame.lit[where] @ weight[where]
        return Measured(clouds, sums)

    return each(kernel, even_slices(batch.samples, prod(frame.grid.shape), BLOCK_SIZE // 2))


def _boxes(options: Options, reduction: Reduction) -> dict[str, Array]:
    """Turn the user's regions into weights on the pixels of the cropped and binned image."""
    corner, boxes = [span.start or 0 for span in region_of(options["roi"] or {})], {}
    for name, box in (options["regions"] or {}).items():
        rows, columns = (
            np.isin(start + np.arange(length), range(start + length)[span])
            for span, start, length in zip(region_of(box), corner, reduction.lit.shape, strict=True)
        )
        if not rows.any() or not columns.any():
            raise EigenshotError(f"region {name} is {box}: keep it within the frame and the roi")
        boxes[name] = binned(np.outer(rows, columns), reduction.binning)
    return boxes


def _excess_at(excess: Array, scale: Array) -> Array:
    """Interpolate each shot's excess variance to a scale in cells. Chance can't make it less than a pixel's."""
    place = np.interp(np.log(scale.clip(0.1)), np.log(SCALES), range(len(SCALES)))
    weights = (1 - abs(place[:, None] - np.arange(len(SCALES)))).clip(0)
    return np.maximum(np.vecdot(weights, excess[:, 1:]), excess[:, 0]).clip(1e-12)


def _with_doubts(found: Estimates, outside: Array, shots: Backgrounds, reduction: Reduction) -> Estimates:
    """Widen the errors by the atoms that opaque, saturated or unseen pixels may hide."""
    number, widths = abs(found.values[:, 0]) + 1e-30, np.sqrt(abs(found.values[:, 3:5]))
    # A Gaussian that is cut flat over the area 2πσ²u lacks the share (eᵘ − 1 − u) / (1 + u) of what is seen.
    pixel = 1 / reduction.binning**2
    u = np.nan_to_num(shots.opaque * pixel / (2 * np.pi * widths.prod(axis=1) + 1)).clip(max=2)
    hidden = (
        np.expm1(u)
        - u
        + (shots.opaque + CLIPPING_ERROR * shots.clipped) * pixel * reduction.optics.log_factor / number
    )
    units = np.column_stack([number, widths, widths**2, widths.prod(axis=1)])
    # Atoms are hidden in the core, and cut off at about two widths from it.
    shares = np.hypot(hidden[:, None] * [1, 0.3, 0.3, 1, 1, 0.5], outside[:, None] * [1, 2, 2, 4, 4, 2])
    # What a shot lacks beyond the usual one sets it apart from the others, as noise does.
    own = (shares - np.median(shares, axis=0)).clip(0)
    return found._replace(
        variances=found.variances + np.nan_to_num(own * units) ** 2,
        doubts=found.doubts + (shares**2 - own**2) * units**2,
    )


def on_halo(shapes: Sequence[Shape | None]) -> bool:
    """Whether there are several clouds, with atoms between or about them."""
    return len(shapes) > 1 and any(shape and shape.apertures[0] > 1 for shape in shapes)


def _of_the_core(found: Estimates, moments: Moments) -> Estimates:
    """Take the centre and widths of a cloud's core. A halo would pull its centroid to the middle, and widen it."""
    values, variances, responses = (
        part[:, 0].copy() for part in (moments.values, moments.variances, moments.responses)
    )
    values[:, 1:3] = moments.peaks
    variances[:, 1:3], responses[:, 1:3] = moments.peak_variances, 0
    values[np.isnan(values).any(axis=1)] = np.nan
    values[:, 0], variances[:, 0], responses[:, 0] = (part[:, 0] for part in found[:3])
    return Estimates(
        values,
        variances,
        responses,
        found.doubts + np.nan_to_num(values - found.values) ** 2 * [0, 0, 0, 1, 1, 1],
    )


def _with_pooled_levels(found: Backgrounds) -> Backgrounds:
    """Draw the levels of finished images toward their mean, as far as they agree within their noise."""
    if found.matched.sum() < 4 * FEWEST_TO_POOL or not found.matched.all():
        return found
    noise = found.level_variance * found.usual_excess()[1:].max()
    deviations = found.level - np.average(found.level, weights=1 / noise)
    scatter = max(0.0, float(np.mean(deviations**2 - noise)))
    own = np.where(deviations**2 > OWN_SHAPE**2 * noise, 1, scatter / (scatter + noise))
    return replace(
        found,
        level=found.level - (1 - own) * deviations,
        level_variance=found.level_variance * (own + (1 - own) / len(noise)),
    )


def _together(clouds: list[Estimates]) -> Estimates:
    """Join the clouds' moments by the parallel-axis theorem. One too faint for a centre is taken to be at its usual one."""
    if len(clouds) == 1:
        return clouds[0]
    values, variances, responses, doubts = (np.array(part) for part in zip(*clouds, strict=True))
    seen = np.isfinite(values).all(axis=2, keepdims=True)
    usual = np.array([pd.DataFrame(cloud).median() for cloud in values])[:, None]
    values[..., 1:] = np.where(seen, values, usual)[..., 1:]
    variances[..., 1:] = np.where(
        seen, variances[..., 1:], abs(usual[..., [3, 4, 3, 4, 4]]) ** [1, 1, 2, 2, 2]
    )
    responses[..., 1:] = np.where(seen, responses[..., 1:], 0)
    seen = np.isfinite(values).all(axis=2, keepdims=True) & seen.any(axis=0)
    total = np.sum(values[..., :1] * seen, axis=0)
    total[total <= 0] = np.nan
    shares, rest = values[..., :1] * seen / total, np.where(seen, values[..., 1:], 0)
    offsets = rest[..., :2] - np.sum(shares * rest[..., :2], axis=0)
    rest[..., 2:] += offsets[..., [0, 1, 0]] * offsets[..., [0, 1, 1]]
    mean = np.sum(shares * rest, axis=0)
    slopes = np.zeros((*values.shape, 6))
    slopes[..., 0, 0], slopes[..., 1:, 0] = 1, seen * (rest - mean) / total
    slopes[..., range(1, 6), range(1, 6)] = shares
    slopes[..., [3, 4, 5, 5], [1, 2, 1, 2]] = shares * offsets[..., [0, 1, 1, 0]] * [2, 2, 1, 1]
    for part in (variances, responses, doubts):
        part[..., 1:] = np.nan_to_num(np.where(seen, part[..., 1:], 0))
    return Estimates(
        np.hstack([values[..., :1].sum(axis=0), mean]),
        np.sum(slopes**2 @ variances[..., None], axis=0)[..., 0],
        np.sum(slopes @ responses[..., None], axis=0)[..., 0],
        np.sum(slopes**2 @ np.nan_to_num(doubts[..., None]), axis=0)[..., 0],
    )


def _in_camera_pixels(
    found: Estimates, level_variance: Array, binning: int, corner: list[int]
) -> dict[str, Array]:
    """Name the measures. Each is `(2, shots)`: the values and their errors."""
    scale = float(binning) ** np.array([2, 1, 1, 2, 2, 2])
    values = (
        found.values * scale + np.r_[0, np.add(corner, (binning - 1) / 2), [(1 - binning**2) / 12] * 2, 0]
    )
    errors = np.where(
        np.isnan(values),
        np.nan,
        np.sqrt(found.variances + found.doubts + found.responses**2 * level_variance[:, None]) * scale,
    )
    widths = np.sqrt(np.where(values[:, 3:5] > 0, values[:, 3:5], np.nan))
    stretch, skew = values[:, 4] - values[:, 3], 2 * values[:, 5]
    turn = np.hypot(2 * stretch * errors[:, 5], skew * np.hypot(*errors[:, 3:5].T)) / (
        2 * (stretch**2 + skew**2) + 1e-300
    )
    # A round cloud has no angle. Its error then grows to that of one drawn at random.
    turn = np.minimum(turn * (1 + 8 * turn), np.pi / 12**0.5)
    measures = np.column_stack([values[:, :3], widths, np.arctan2(skew, stretch) / 2])
    errors = np.column_stack([errors[:, :3], errors[:, 3:5] / (2 * widths), turn])
    return dict(zip(MEASURES, np.stack([measures.T, errors.T], axis=1), strict=True))


def remeasured(shots: Shots, known: Clouds) -> Shots:
    """Take the clouds' moments again within the regions of another run. The table stays as it is."""
    run = shots.run
    if run.clouds.backgrounds is None or np.array_equal(run.clouds.regions, known.regions):
        return shots
    assert run.reduction
    found = measure(shots.blocks, run.clouds.backgrounds, run.reduction, checked({}), known.regions, known)
    return shots.with_run(clouds=found.clouds)
