"""Build the model of a run: align its clouds, regress the measured modes out, and find patterns in the rest."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations_with_replacement
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from eigenshot.arrays import Array
from eigenshot.imaging.shots import Run, Shots
from eigenshot.physics.causes.framing import REACH, choose_canvas, cores_of, distances
from eigenshot.physics.causes.light import Crosstalk, often_atoms
from eigenshot.physics.causes.model import (
    Fitted,
    ShotModel,
    coordinates_of,
    poses_of,
    reference_of,
    sample,
    with_form,
)
from eigenshot.physics.causes.patterns import LEAST_EMPTY, find_patterns, repeatability
from eigenshot.physics.causes.quantities import ACCURACY, find_quantities
from eigenshot.physics.causes.traces import traces_of
from eigenshot.physics.causes.usual import LEVEL, TOTAL, UsualClouds
from eigenshot.physics.clouds.canvas import Canvas, Poses
from eigenshot.physics.lowrank import flat

FAINT_FRINGE = 0.3  # of a pixel's noise: a fringe below it adds under 5% to that noise, and is no mode
RIDGE = 0.05  # on columns of length 1. A term that stands by itself loses a quarter of a percent
THIN = 0.1  # of the peak density, below which a pattern of the atoms would be faint
SHOTS_A_TERM = 3  # of the regression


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


def build_model(shots: Shots, mean: Array) -> Built:
    """Fit the model to the shots in use, whose mean image this is."""
    reference, run = reference_of(shots), shots.run
    found = coordinates_of(shots, reference)
    quantities = find_quantities(reference, found, run)
    canvas = choose_canvas(shots, mean, reference, quantities, found)
    poses = poses_of(reference, quantities, found.values, separately=canvas.regions is not None)
    sampled = sample(shots.blocks, canvas, poses, found.values[:, LEVEL] + reference.level)

    usual, noise, atoms, scale = _seen_on(canvas, poses, sampled, mean, reference, run)
    halo = (atoms > 0.5) & ~cores_of(usual, canvas, reference)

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
    known = traces_of(model, images, usual, run)
    empty = (scale > 0) & (atoms == 0) & run.atom_mask.any()
    # Without an empty area, faint fringes still show in a halo. They can't be named there, but do not matter.
    if not (has_room := empty.sum() > LEAST_EMPTY * np.count_nonzero(scale)):
        empty = (scale > 0) & (usual < THIN * usual.max()) & run.atom_mask.any()
    patterns = find_patterns(flat(left), leverages, known, empty.ravel())

    weights = flat(left) @ patterns.filters.T
    pattern_images = np.tensordot(np.linalg.pinv(weights), left, 1) / np.where(scale > 0, scale, np.inf)
    strengths = np.sqrt(np.mean(pattern_images[:, scale > 0] ** 2, axis=1))
    model = replace(
        model,
        images=np.concatenate([images, pattern_images]),
        filters=patterns.filters,
        pattern_units=np.where(fringes := patterns.of_the_light & has_room, strengths, 1.0),
    )
    labels = ["fringe" if light else "unknown" for light in fringes]
    # Resampling leaves patterns of its own, of about the measures' accuracy, and more on a coarse canvas.
    traces = ACCURACY * np.linalg.norm(usual * scale) / np.linalg.norm(flat(pattern_images * scale), axis=1)
    traces *= 1 + model.aligned * (2 * canvas.step / reference.size) ** 2
    negligible = np.where(patterns.of_the_light, FAINT_FRINGE * noise / strengths, traces)
    return Built(model, model.fit_sampled(sampled, found), labels, repeatability(left, weights), negligible)


def _seen_on(
    canvas: Canvas, poses: Poses, sampled: Array, mean: Array, reference: UsualClouds, run: Run
) -> tuple[Array, float, Array, Array]:
    """Give the usual shot on the canvas, a camera pixel's noise there, where the atoms are, and the inverse noise."""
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
        atoms = distances(canvas, reference).min(axis=0) < REACH - 0.5
    scale = (
        (lit > 0.5)
        * canvas.step
        / np.sqrt(
            variance / lit.clip(0.5)
            + (ACCURACY / 3 * canvas.step * abs(usual).max()) ** 2 * (run.atom_mask.any())
            + 1e-30
        )
    ).astype(np.float32)
    return usual, float(np.sqrt(np.mean(variance[scale > 0] / lit[scale > 0]))), atoms, scale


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
