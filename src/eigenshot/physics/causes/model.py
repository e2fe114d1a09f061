"""A model of every shot, as its clouds' measures and a few patterns. It fits shots, and draws them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.blocks import Blocks, even_slices
from eigenshot.compute.threads import each
from eigenshot.imaging.grid import smoothed
from eigenshot.imaging.shots import Shots
from eigenshot.physics.causes.light import Crosstalk
from eigenshot.physics.causes.quantities import Quantity
from eigenshot.physics.causes.residuals import sizes
from eigenshot.physics.causes.usual import FORM, GEOMETRY, LEVEL, SHARES, TOTAL, Coordinates, UsualClouds
from eigenshot.physics.clouds.canvas import Canvas, Poses
from eigenshot.physics.clouds.measures import on_halo
from eigenshot.physics.lowrank import flat

CORE = 0.4  # of a cloud's rms width: the Gaussian within which its core is counted
ROUGH_TOTAL = 0.1  # a shot whose number is less certain has no share that could tell a core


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
        return poses_of(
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
        poses_of(reference, quantities, values, separately=canvas.regions is not None),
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


def poses_of(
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
