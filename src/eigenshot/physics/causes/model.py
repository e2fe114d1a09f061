"""A model of every shot: the clouds are aligned, their measured modes regressed out, and patterns found in the rest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from eigenshot.arrays import Array
from eigenshot.compute.blocks import Blocks, InMemory, even_slices
from eigenshot.compute.threads import each
from eigenshot.imaging.grid import Grid, smoothed
from eigenshot.imaging.shots import Run, Shots
from eigenshot.physics.causes.light import Crosstalk, often_atoms
from eigenshot.physics.causes.patterns import find_patterns, repeatability
from eigenshot.physics.causes.quantities import ACCURACY, Quantity, find_quantities
from eigenshot.physics.causes.regression import true_spread
from eigenshot.physics.causes.residuals import sizes
from eigenshot.physics.causes.usual import FORM, GEOMETRY, LEVEL, SHARES, TOTAL, Coordinates, UsualClouds
from eigenshot.physics.clouds.canvas import Canvas, Poses
from eigenshot.physics.clouds.measures import on_halo
from eigenshot.physics.clouds.view import View
from eigenshot.physics.lowrank import flat

LINEAR_SHIFT = 0.2  # widths rms: past it a shift's harmonics pass for other modes, so the clouds are aligned
LINEAR_STRETCH = 0.07  # the same for a relative change of width, and for a turn in radians
CANVAS_PIXELS = 110**2
REACH = 4.5  # widths about a cloud that an aligned canvas holds
SURROUNDINGS = 0.3  # of the atoms' extent to each side of a fixed canvas, where fringes show by themselves
CORE = 0.4  # of a cloud's rms width: the Gaussian within which its core is counted
FAINT_FRINGE = 0.3  # of a pixel's noise: a fringe below it adds under 5% to that noise, and is no mode
RIDGE = 0.05  # on columns of length 1. A term that stands by itself loses a quarter of a percent
ROUGH_TOTAL = 0.1  # a shot whose number is less certain has no share that could tell a core
SHOTS_A_TERM = 3  # of the regression


class Fitted(NamedTuple):
    """Shots as a model sees them.

    Attributes:
        coordinates: Their measures.
        patterns: Their weights on the patterns, `(shots, k)`.
        misfits: The rms and the peak of what is left, smoothed and in units of its noise, `(shots, 2)`.
        model_sizes: The same of what the model adds to the usual shot.
    """

    coordinates: Coordinates
    patterns: Array
    misfits: Array
    model_sizes: Array


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ShotModel:
    """shot ≈ static + background + the terms and patterns on the canvas, drawn where the shot has its clouds.

    Attributes:
        quantities: The measured modes, and those that may yet follow a parameter.
        halo: The pixels of the canvas that lie about and between several clouds.
        powers: `(terms, quantities)`: each term is the clouds' height times these powers of the weights.
        images: On the canvas: a constant, the height of each cloud that is followed separately, the terms, the patterns.
        scale: The inverse of the noise on the canvas.
        filters: `(patterns, pixels)`, for what the terms leave, times `scale`.
        order: The index of each mode among the quantities and then the patterns.
        pattern_units: What a pattern's weight of variance 1 is in its mode's unit.
    """

    reference: UsualClouds
    quantities: tuple[Quantity, ...]
    canvas: Canvas
    halo: Array
    powers: Array
    images: Array
    scale: Array
    filters: Array
    order: Array
    pattern_units: Array
    crosstalk: Crosstalk | None

    @property
    def aligned(self) -> bool:
        return self.canvas.centres is not None

    def all_weights(self, coordinates: Array, patterns: Array) -> Array:
        """Give the weights of the quantities and then the patterns, each in its unit."""
        return np.hstack(
            [
                coordinates @ np.array([each.filter for each in self.quantities]).T,
                patterns * self.pattern_units,
            ]
        )

    def poses(self, coordinates: Array) -> Poses:
        return _poses(
            self.reference, self.quantities, coordinates, separately=self.canvas.regions is not None
        )

    def design(self, coordinates: Array) -> Array:
        """Give each shot's amounts of the `images`, but for the patterns."""
        weights = self.all_weights(coordinates, np.zeros((len(coordinates), len(self.filters))))[
            :, : len(self.quantities)
        ]
        areas = (
            abs(np.linalg.det(self.poses(coordinates).matrices))
            if self.aligned
            else np.ones((len(coordinates), 1))
        )
        heights = (
            1 + coordinates[:, [TOTAL]] * any(each.label == "number" for each in self.quantities)
        ) / areas
        own = heights * (self.reference.shares + coordinates[:, SHARES : SHARES + len(self.reference.shares)])
        terms = heights.mean(axis=1, keepdims=True) * np.prod(weights[:, None] ** self.powers, axis=2)
        return np.hstack(
            [np.ones((len(terms), 1)), own[:, : own.shape[1] * (self.canvas.regions is not None)], terms]
        )

    def fit(self, shots: Shots) -> Fitted:
        """Measure the shots in use."""
        found = coordinates_of(shots, self.reference)
        sampled = sample(
            shots.blocks, self.canvas, self.poses(found.values), found.values[:, LEVEL] + self.reference.level
        )
        found = with_form(found, sampled, self.canvas, self.reference, self.quantities, self.halo, self.scale)
        return self.fit_sampled(
            sampled, self.crosstalk.removed(shots.blocks, found) if self.crosstalk else found
        )

    def fit_sampled(self, sampled: Array, found: Coordinates) -> Fitted:
        design = self.design(found.values).astype(np.float32)
        usual = self.design(np.zeros_like(found.values[:1])).astype(np.float32)
        terms, patterns = np.split(self.images * self.scale, [design.shape[1]])
        left = sampled * self.scale - np.tensordot(design, terms, 1)
        weights = flat(left) @ self.filters.T
        left -= (added := np.tensordot(weights, patterns, 1))
        added += np.tensordot(design - usual, terms, 1)
        return Fitted(found, weights.astype(float), sizes(smoothed(left, 1.5)), sizes(smoothed(added, 1.5)))

    def render(self, coordinates: Array, patterns: Array) -> Array:
        """Draw the shots of these coordinates and weights."""
        models = np.tensordot(
            np.hstack([self.design(coordinates), patterns]).astype(np.float32), self.images, 1
        )
        poses, pieces = self.poses(coordinates), even_slices(len(models), self.canvas.static.size)
        drawn = np.concatenate(
            each(lambda some: self.canvas.draw(models[some], Poses(*(part[some] for part in poses))), pieces)
        )
        drawn += self.canvas.static + (coordinates[:, LEVEL, None, None] + self.reference.level).astype(
            np.float32
        )
        return drawn

    def changed(self, coordinates: Array, patterns: Array, by: Array) -> tuple[Array, Array]:
        """Add weights `by`, `(shots, modes)`, to the coordinates and to the patterns' weights."""
        change = np.zeros((len(by), len(self.quantities) + len(self.filters)))
        change[:, self.order] = by
        measured, others = np.split(change, [len(self.quantities)], axis=1)
        return coordinates + measured @ np.array(
            [each.pattern for each in self.quantities]
        ), patterns + others / self.pattern_units


class Built(NamedTuple):
    """A model, and the shots that it was built from.

    Attributes:
        labels: Each pattern's.
        repeatability: How well each pattern repeats between halves of the run.
        negligible: The weight of each pattern below which it does not matter.
    """

    model: ShotModel
    fitted: Fitted
    labels: list[str]
    repeatability: Array
    negligible: Array


def coordinates_of(shots: Shots, reference: UsualClouds) -> Coordinates:
    """Give the measures of the shots in use. Clouds that the reference has as one are taken together."""
    used = slice(None) if shots.blocks.used is None else shots.blocks.used
    clouds = shots.run.clouds
    which = slice(-1, None) if len(reference.shares) == 1 else slice(-1)
    return reference.coordinates(clouds.moments[used, which], clouds.errors[used, which], clouds.levels[used])


def reference_of(shots: Shots) -> UsualClouds:
    used, clouds = slice(None) if shots.blocks.used is None else shots.blocks.used, shots.run.clouds
    return UsualClouds.of(
        clouds.moments[used, : max(1, clouds.moments.shape[1] - 1)],
        clouds.levels[used, 0],
        on_halo=on_halo(clouds.shapes),
    )


def build_model(shots: Shots, mean: Array) -> Built:
    """Fit the model to the shots in use, whose mean image this is."""
    reference, run = reference_of(shots), shots.run
    found = coordinates_of(shots, reference)
    quantities = find_quantities(reference, found, run)
    canvas = _canvas(shots, mean, reference, quantities, found)
    poses = _poses(reference, quantities, found.values, separately=canvas.regions is not None)
    sampled = sample(shots.blocks, canvas, poses, found.values[:, LEVEL] + reference.level)

    # What is not aligned has its mean in `static`.
    some = slice(None, None, len(sampled) // 8 + 1)
    few = Poses(*(part[some] for part in poses))
    usual = (
        sampled.mean(axis=0) + canvas.sample(canvas.static[None], few)[0]
        if canvas.centres is None
        else sampled.mean(axis=0)
    )
    assert run.noise
    variance = run.noise.variance(mean) * run.mask
    if canvas.centres is None:
        lit, atoms, variance = (
            canvas.sample(image[None].astype(np.float32), few)[0]
            for image in (run.mask, often_atoms(run), variance)
        )
    else:
        places = canvas.places(few).swapaxes(0, 1)
        lit, variance = (
            ndimage.map_coordinates(image.astype(np.float32), places, order=0).mean(axis=0)
            for image in (run.mask, variance)
        )
        atoms = _radii(canvas, reference).min(axis=0) < REACH - 0.5
    scale = (
        (lit > 0.5)
        * canvas.step
        / np.sqrt(
            variance / lit.clip(0.5)
            + (ACCURACY / 3 * canvas.step * abs(usual).max()) ** 2 * (run.atom_mask.any())
            + 1e-30
        )
    ).astype(np.float32)
    halo = (atoms > 0.5) & ~_cores(usual, canvas, reference)

    found = with_form(found, sampled, canvas, reference, quantities, halo, scale)
    if crosstalk := (Crosstalk.of(shots, found) if canvas.centres is None else None):
        found = crosstalk.removed(shots.blocks, found)
    quantities = find_quantities(reference, found, run)
    count = len(quantities)
    linear = np.eye(count, dtype=int)[
        [each.varies and each.label not in ("number", "offset") for each in quantities]
    ]
    model = ShotModel(
        reference=reference,
        quantities=tuple(quantities),
        canvas=canvas,
        halo=halo,
        powers=np.vstack([np.zeros((1, count), int), linear]),
        images=np.empty(0),
        scale=scale,
        filters=np.empty((0, scale.size), np.float32),
        order=np.empty(0, int),
        pattern_units=np.empty(0),
        crosstalk=crosstalk,
    )
    model = replace(model, powers=np.vstack([model.powers, _products(model, found.values, sampled, usual)]))
    images, leverages = _regress(model, found.values, sampled)
    left = (sampled - np.tensordot(model.design(found.values).astype(np.float32), images, 1)) * scale
    # The ports without the halo are the images of the populations.
    ports = [
        image
        for image, row in zip(images[-len(model.powers) :], model.powers, strict=True)
        if row.sum() == 1 and quantities[row.argmax()].label == "population"
    ]
    known = np.concatenate([_tangents(each, canvas, reference, run) for each in (usual, *ports)]) * scale
    empty = (scale > 0) & (atoms == 0) & run.atom_mask.any()
    patterns = find_patterns(flat(left), leverages, flat(known), empty.ravel())

    weights = flat(left) @ patterns.filters.T
    pattern_images = np.tensordot(np.linalg.pinv(weights), left, 1) / np.where(scale > 0, scale, np.inf)
    strengths = np.sqrt(np.mean(pattern_images[:, scale > 0] ** 2, axis=1))
    model = replace(
        model,
        images=np.concatenate([images, pattern_images]),
        filters=patterns.filters,
        pattern_units=np.where(patterns.of_the_light, strengths, 1.0),
    )
    labels = ["fringe" if light else "unknown" for light in patterns.of_the_light]
    pixel_noise = np.sqrt(np.mean(variance[scale > 0] / lit[scale > 0]))
    # Resampling leaves patterns of its own, of about the measures' accuracy.
    traces = ACCURACY * np.linalg.norm(usual * scale) / np.linalg.norm(flat(pattern_images * scale), axis=1)
    negligible = np.where(patterns.of_the_light, FAINT_FRINGE * pixel_noise / strengths, traces)
    return Built(model, model.fit_sampled(sampled, found), labels, repeatability(left, weights), negligible)


def sample(blocks: Blocks, canvas: Canvas, poses: Poses, levels: Array) -> Array:
    """Put the shots in use on the canvas, without their backgrounds."""
    if canvas.centres is None:
        static = canvas.sample(canvas.static[None], poses)
        sampled = blocks.mapped(lambda images: canvas.sample(images, poses))
        sampled -= static + levels[:, None, None].astype(np.float32)
        return sampled

    def kernel(images: Array, centres: Array, matrices: Array, level: Array) -> Array:
        return canvas.sample(
            images - canvas.static - level[:, None, None].astype(np.float32), Poses(centres, matrices)
        )

    return blocks.mapped(kernel, *poses, levels)


def with_form(
    found: Coordinates,
    sampled: Array,
    canvas: Canvas,
    reference: UsualClouds,
    quantities: Sequence[Quantity],
    halo: Array,
    scale: Array,
) -> Coordinates:
    """Fill in the share of the atoms in the halo of several clouds, or in a core that a Gaussian of one's width lacks."""
    values, errors = found.values.copy(), found.errors.copy()
    poses, own = (
        _poses(reference, quantities, values, separately=canvas.regions is not None),
        reference.poses(values),
    )
    totals = reference.total * (1 + values[:, TOTAL])
    seen = np.isfinite(errors[:, GEOMETRY.start]) & (errors[:, TOTAL] < ROUGH_TOTAL * (1 + values[:, TOTAL]))
    areas = canvas.step**2 * (
        abs(np.linalg.det(poses.matrices)).mean(axis=1)
        if canvas.centres is not None
        else np.ones(len(values))
    )
    static = canvas.sample(canvas.static[None], poses)[0] if canvas.centres is None else 0
    variance = np.divide(1, scale**2, out=np.zeros_like(scale), where=scale > 0)
    inverses = np.linalg.inv(own[1][:, 0] @ reference.axes(reference.geometry[0])).astype(np.float32)

    def kernel(some: slice) -> Array:
        weights = np.broadcast_to(halo, sampled[some].shape)
        if len(reference.shares) == 1:
            offsets = (
                canvas.places(Poses(*(part[some] for part in poses))) - own[0][some, 0, :, None, None]
            ).astype(np.float32)
            radii = np.sum((inverses[some] @ offsets.reshape(len(offsets), 2, -1)) ** 2, axis=1)
            gaussian = CORE**2 / (1 + CORE**2)
            weights = np.exp(-np.minimum(radii / (2 * CORE**2), 30)).reshape(weights.shape) / (1 - gaussian)
        return np.column_stack(
            [
                np.sum(weights * (sampled[some] + static), axis=(1, 2)),
                np.sqrt(np.sum(weights**2 * variance, axis=(1, 2))),
            ]
        )

    shares = (
        np.concatenate(each(kernel, even_slices(len(sampled), scale.size)))
        * (areas / np.where(seen, totals, np.inf))[:, None]
    )
    baseline = CORE**2 if len(reference.shares) == 1 else 0
    values[:, FORM] = np.where(seen, shares[:, 0] - baseline, 0)
    # The widths and the total enter the share too.
    errors[:, FORM] = np.where(
        seen,
        np.hypot(
            shares[:, 1],
            shares[:, 0]
            * np.linalg.norm(errors[:, [TOTAL, GEOMETRY.start + 2, GEOMETRY.start + 3]].clip(max=1), axis=1),
        ),
        np.inf,
    )
    return Coordinates(values, errors)


def _poses(
    reference: UsualClouds, quantities: Sequence[Quantity], coordinates: Array, *, separately: bool
) -> Poses:
    """Place the clouds by the quantities that vary. Several that are not followed separately only shift together."""
    together = len(reference.shares) > 1 and not separately
    moving = [
        each
        for each in quantities
        if each.varies and (not together or (each.label == "shift" and each.detail != "separately"))
    ]
    steady = sum(
        (np.outer(coordinates @ each.filter, each.pattern) for each in moving), np.zeros_like(coordinates)
    )
    return Poses(*reference.poses(steady))


def _canvas(
    shots: Shots, mean: Array, reference: UsualClouds, quantities: list[Quantity], found: Coordinates
) -> Canvas:
    """Choose a fixed canvas about the atoms, or one that follows them if they move too much for linear modes."""
    run, blocks, several, coordinates = shots.run, shots.blocks, len(reference.shares) > 1, found.values
    limits = {"shift": LINEAR_SHIFT * reference.size, "width": LINEAR_STRETCH, "rotation": LINEAR_STRETCH}
    large = [
        each
        for each in quantities
        if each.varies
        and true_spread(coordinates @ each.filter, each.errors(found))[0] * abs(each.pattern).max()
        > limits.get(each.label, np.inf)
        * (3 if each.detail == "separately" or (several and each.label != "shift") else 1)
    ]
    pixels = max(20**2, blocks.resources.how_many(CANVAS_PIXELS, 4 * 4 * blocks.samples, 1 / 2))
    level = np.float32(reference.level)
    if not large:
        view = View.covering(run.atom_mask if run.atom_mask.any() else run.mask, pixels, SURROUNDINGS)
        corner, shape = zip(
            *((span.start, (span.stop - span.start) // view.step) for span in view.box), strict=True
        )
        return Canvas(corner, shape, view.step, mean - level)

    separately = several and any(each.label != "shift" or each.detail == "separately" for each in large)
    poses = _poses(reference, quantities, coordinates, separately=separately)
    reach = REACH * np.linalg.norm(reference.axes(reference.geometry), axis=-1)
    seen = reference.geometry[:, :2].any(axis=1)
    low, high = (
        (reference.geometry[:, :2] - reach)[seen].min(axis=0),
        (reference.geometry[:, :2] + reach)[seen].max(axis=0),
    )
    low, high = np.where(
        np.array(mean.shape) > 2,
        [np.maximum(low, -np.array(mean.shape) / 4), np.minimum(high, 1.25 * np.array(mean.shape))],
        [[0, 0], mean.shape],
    )
    step = max(1, min(int(np.ceil(np.sqrt(np.prod(high - low) / pixels))), min(mean.shape)))
    rows, columns = np.ceil((high - low) / step).astype(int).tolist()
    inverses = np.linalg.inv(poses.matrices @ reference.axes(reference.geometry)).astype(np.float32)
    grid = Grid.of(mean.shape)
    cells = (np.indices(grid.shape, np.float32).reshape(2, -1) + 0.5) * grid.cell - 0.5

    def kernel(batch: InMemory, shots: slice) -> Array:
        """Sum each pixel, and count it, over the shots whose clouds are elsewhere."""
        sums = np.zeros((2, *mean.shape), np.float32)
        for row, shot in enumerate(range(shots.start, shots.stop)):
            radii = np.linalg.norm(
                inverses[shot] @ (cells - poses.centres[shot, ..., None].astype(np.float32)), axis=1
            )
            away = grid.enlarged(
                (radii.min(axis=0) > REACH + grid.cell / reference.size / 2).reshape(grid.shape)
            )
            sums[0] += away * (
                batch.read(slice(row, row + 1)).reshape(mean.shape)
                - np.float32(coordinates[shot, LEVEL] + level)
            )
            sums[1] += away
        return sums

    sums, counts = blocks.sweep(kernel)
    # A mean of few shots would add more noise than it takes structure away.
    static = np.where(counts > max(3, blocks.samples / 4), sums / counts.clip(1), 0).astype(np.float32)
    return Canvas(
        tuple(low.astype(int).tolist()),
        (rows, columns),
        step,
        static,
        reference.geometry[:, :2],
        run.clouds.regions if separately else None,
    )


def _radii(canvas: Canvas, reference: UsualClouds) -> Array:
    """Measure each pixel's distance from each usual cloud, in its widths."""
    offsets = canvas.points - reference.geometry[:, :2, None, None]
    return np.asarray(
        np.linalg.norm(
            np.einsum("kij,kjrc->kirc", np.linalg.inv(reference.axes(reference.geometry)), offsets), axis=1
        )
    )


def _cores(usual: Array, canvas: Canvas, reference: UsualClouds) -> Array:
    """Mark the upper half of each cloud, and as much again about it."""
    nearest, smooth = _radii(canvas, reference).argmin(axis=0), smoothed(usual, 1)
    peaks = np.nan_to_num(ndimage.maximum(smooth, nearest, np.arange(len(reference.shares))))
    upper = smooth > 0.55 * peaks[nearest]
    return np.asarray(
        ndimage.distance_transform_edt(~upper) <= 1 + ndimage.distance_transform_edt(upper).max()
    )


def _tangents(usual: Array, canvas: Canvas, reference: UsualClouds, run: Run) -> Array:
    """Make the images of a change of the background, and of each cloud's number, centre and second moments."""
    images = [np.ones_like(usual)]
    slopes = [np.gradient(usual, axis=axis) for axis in (0, 1) if usual.shape[axis] > 2 and run.clouds.whole]
    radii = _radii(canvas, reference)
    for cloud, centre in enumerate(reference.geometry[:, :2] if run.atom_mask.any() else []):
        own = radii.argmin(axis=0) == cloud
        levers = [1, *((canvas.points - centre[:, None, None]) * (radii[cloud] < REACH))]
        images += [usual * own, *(slope * lever * own for slope in slopes for lever in levers)]
    stack = np.array(images, np.float32)
    return np.asarray(stack / (np.linalg.norm(flat(stack), axis=1)[:, None, None] + 1e-30))


def _regress(model: ShotModel, coordinates: Array, sampled: Array) -> tuple[Array, Array]:
    """Fit an image to each column of the design, and give each shot's leverage. Columns that go together share their image."""
    design = model.design(coordinates)
    lengths, ridge = np.linalg.norm(design, axis=0) + 1e-300, np.zeros(design.shape[1])
    if model.aligned:
        # Motion is then accounted for, and in a scan its terms go together: they take only what they must.
        moving = [each.label in ("shift", "width", "rotation") for each in model.quantities]
        ridge[0], ridge[-len(model.powers) :] = RIDGE, RIDGE * model.powers[:, moving].any(axis=1)
    inverse = (
        np.linalg.pinv(np.vstack([design / lengths, np.diag(ridge)]), rtol=1e-4)[:, : len(design)]
        / lengths[:, None]
    )
    return np.tensordot(inverse.astype(np.float32), sampled, 1), np.vecdot(design, inverse.T)


def _products(model: ShotModel, coordinates: Array, sampled: Array, usual: Array) -> Array:
    """Choose the products of modes that would stand above the noise, the largest first, as far as the shots allow."""
    design = model.design(coordinates)
    images = flat(_regress(model, coordinates, sampled)[0] * model.scale)[1 - len(model.powers) :][
        : len(model.powers) - 1
    ]
    weights = model.all_weights(coordinates, np.empty((len(coordinates), 0)))
    strength = float(np.linalg.norm(usual * model.scale)) + 1e-30
    # A mode's size relative to the cloud. Its image has the noise of the shots in it.
    relative = {
        int(row.argmax()): np.sqrt(max(0, np.var(weights @ row) * (image @ image) - len(image) / len(design)))
        / strength
        for row, image in zip(model.powers[1:], images, strict=True)
    }
    relative |= {
        index: float(np.std(coordinates[:, TOTAL])) / 5
        for index, each in enumerate(model.quantities)
        if each.label == "number" and each.varies
    }
    leading = sorted(relative, key=lambda index: -relative[index])[:8]
    terms = {
        term: strength * prod(min(1, 2 * relative[index]) for index in term)
        for degree in (1, 2, 3)
        for term in combinations_with_replacement(leading, degree)
        if degree > 1 or model.quantities[term[0]].label == "number"
    }
    chosen = [term for term in sorted(terms, key=lambda term: -terms[term]) if terms[term] > 1]
    chosen = chosen[: max(0, len(design) // SHOTS_A_TERM - design.shape[1])]
    return np.array([np.bincount(term, minlength=len(model.quantities)) for term in chosen], int).reshape(
        -1, len(model.quantities)
    )
