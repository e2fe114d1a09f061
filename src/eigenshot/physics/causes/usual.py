"""The usual clouds of a run, and each shot's measures as coordinates relative to them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from eigenshot.arrays import Array
from eigenshot.physics.causes.regression import significant_slopes

ROUND = 1.15  # a cloud with a smaller aspect ratio has no orientation to speak of
FEWEST_FOR_A_TREND = 6  # shots, twice its terms
FULL = 0.6  # of the fullest port's filling. On a halo, an emptier one shows the halo's shape and not its own
# The columns of the coordinates. Each cloud's share follows, and then its own five of `GEOMETRY`, less the common ones.
TOTAL, LEVEL, FORM, GEOMETRY, SHARES = 0, 1, 2, slice(3, 8), 8


class Coordinates(NamedTuple):
    """The shots' measures relative to the reference, `(shots, coordinates)`. An unknown one is 0, with an infinite error."""

    values: Array
    errors: Array


@dataclass(frozen=True, eq=False, repr=False)
class UsualClouds:
    """The usual clouds of a run, in pixels of its images.

    Attributes:
        total: The mean summed density.
        level: The mean background.
        shares: Each cloud's, `(clouds,)`.
        geometry: `(clouds, 5)`: row, column, the two widths, and the angle. Unless the clouds are `elongated`,
            the widths lie along the columns and the rows, and the last entry is a shear.
        fullest: The share that each cloud has when it is full, if they lie on a halo.
        trends: `(clouds, 3, 5)`: the polynomial in its share by which the halo then bends each cloud's geometry.
    """

    total: float
    level: float
    shares: Array
    geometry: Array
    elongated: bool
    fullest: Array | None = None
    trends: Array | None = None

    @classmethod
    def of(cls, moments: Array, levels: Array, *, on_halo: bool) -> UsualClouds:
        """Average the moments of the sound shots, `(shots, clouds, 6)`."""
        shares = _shares(moments)
        fullest = np.quantile(shares, 0.9, axis=0).clip(0.01) if on_halo else None
        numbers = moments[..., 0].clip(0) ** 2 * _telling(moments, fullest)
        oriented = _geometry(moments, elongated=True)
        aspects = (oriented[..., 2] / oriented[..., 3])[numbers > 0]
        elongated = bool(len(aspects) and np.average(aspects > ROUND, weights=numbers[numbers > 0]) > 0.95)
        # A cloud that is alone counts alike in all shots. Among others, a faint one is mostly the halo about it.
        weights = (numbers if moments.shape[1] > 1 else numbers > 0) + 1e-300
        geometry = np.nan_to_num(_geometry(moments, elongated=elongated))
        mean = np.sum(geometry * weights[..., None], axis=0) / weights.sum(axis=0)[:, None]
        # Clouds that are full in different shots would else differ by those shots' common shifts.
        for _ in range(30 * (len(mean) > 1)):
            offsets = geometry[..., :2] - mean[:, :2]
            offsets -= np.average(
                offsets, axis=1, weights=(both := weights[..., None].repeat(2, axis=2)), keepdims=True
            )
            mean[:, :2] += np.average(offsets, axis=0, weights=both)
        if elongated:
            mean[:, 4] = np.angle(np.sum(np.exp(2j * geometry[..., 4]) * weights, axis=0)) / 2
        mean[:, 2:4] = np.where(numbers.any(axis=0)[:, None], mean[:, 2:4], 1)
        total = float(moments[..., 0].sum(axis=1).mean())
        usual = cls(
            total, float(levels.mean()), moments[..., 0].mean(axis=0) / (total or 1), mean, elongated, fullest
        )
        if not on_halo:
            return usual
        terms, changes, trends = usual._terms(moments), usual._relative(moments), np.zeros((len(mean), 3, 5))
        for cloud, shots in enumerate(numbers.T > 0):
            if shots.sum() > FEWEST_FOR_A_TREND:
                slopes = significant_slopes(terms[shots, cloud, 1:], changes[shots, cloud])
                start = np.mean(changes[shots, cloud] - terms[shots, cloud, 1:] @ slopes, axis=0)
                trends[cloud] = np.vstack([start * slopes.any(axis=0), slopes])
        return replace(usual, trends=trends)

    def _terms(self, moments: Array) -> Array:
        assert self.fullest is not None
        return np.asarray((_shares(moments) / self.fullest - 1).clip(-1, 1)[..., None] ** np.arange(3))

    def _relative(self, moments: Array) -> Array:
        change = _geometry(moments, elongated=self.elongated) - self.geometry
        change[..., 2:4] /= self.geometry[:, 2:4]
        if self.elongated:
            change[..., 4] = (change[..., 4] + np.pi / 2) % np.pi - np.pi / 2
        return np.asarray(change)

    @property
    def size(self) -> float:
        """The usual cloud's smaller width."""
        return float(np.average(self.geometry[:, 2:4].min(axis=1), weights=abs(self.shares) + 1e-300))

    def coordinates(self, moments: Array, errors: Array, levels: Array) -> Coordinates:
        """Express moments and their errors, and the backgrounds with theirs, `(shots, 2)`, relative to this."""
        count = len(moments)
        total, variance = moments[..., 0].sum(axis=1, keepdims=True), errors[..., 0] ** 2
        filled = abs(total) > 5 * np.sqrt(variance.sum(axis=1, keepdims=True))
        shares = moments[..., 0] / np.where(filled, total, np.nan)
        share_errors = np.sqrt(
            (1 - 2 * shares) * variance + shares**2 * variance.sum(axis=1, keepdims=True)
        ) / abs(total + 1e-300)

        own = self._relative(moments)
        noise = np.sqrt(sum((self._relative(moments + errors * step) - own) ** 2 for step in np.eye(6)[1:]))
        if self.trends is not None:
            own -= np.einsum("ski,kij->skj", self._terms(moments), self.trends)
        known = (np.isfinite(noise).all(axis=2) & _telling(moments, self.fullest))[..., None]
        weights = known * (moments[..., :1].clip(0) / (abs(self.total) + 1e-300)) ** 2
        weights /= weights.sum(axis=1, keepdims=True) + 1e-300
        own, noise = np.where(known, own, 0), np.where(known, noise, 0)
        common = np.sum(weights * own, axis=1, keepdims=True)
        common_noise = np.where(
            known.any(axis=1, keepdims=True), np.linalg.norm(weights * noise, axis=1, keepdims=True), np.nan
        )
        values = [
            total / (self.total or 1) - 1,
            levels[:, :1] - self.level,
            np.zeros((count, 1)),
            common,
            shares - self.shares,
            (own - common) * known,
        ]
        doubts = [
            np.sqrt(variance.sum(axis=1)) / abs(self.total or 1),
            levels[:, 1],
            np.full(count, np.nan),
            common_noise,
            share_errors,
            np.where(known, np.hypot(noise, common_noise), np.nan),
        ]
        joined, joined_errors = (
            np.hstack([part.reshape(count, -1) for part in parts]) for parts in (values, doubts)
        )
        return Coordinates(np.nan_to_num(joined), np.where(np.isnan(joined_errors), np.inf, joined_errors))

    def poses(self, coordinates: Array) -> tuple[Array, Array]:
        """Give each cloud's centre, `(shots, clouds, 2)`, and the matrix that stretches and turns the usual cloud into it."""
        change = coordinates[:, None, GEOMETRY] + coordinates[:, SHARES + len(self.shares) :].reshape(
            len(coordinates), -1, 5
        )
        geometry = self.geometry + change
        geometry[..., 2:4] = self.geometry[:, 2:4] * (1 + change[..., 2:4]).clip(0.02)
        return geometry[..., :2], self.axes(geometry) @ np.linalg.inv(self.axes(self.geometry))

    def axes(self, geometry: Array) -> Array:
        """Give the matrices that map a round cloud of width 1 onto clouds of this geometry."""
        long, short, turn = np.moveaxis(geometry[..., 2:], -1, 0)
        shear = np.clip(turn, -0.9, 0.9) * np.sqrt(long * short)
        entries = (
            [[short * np.cos(turn), long * np.sin(turn)], [-short * np.sin(turn), long * np.cos(turn)]]
            if self.elongated
            else [[short, shear], [shear, long]]
        )
        return np.moveaxis(np.array(entries), (0, 1), (-2, -1))


def _shares(moments: Array) -> Array:
    return np.asarray(moments[..., 0] / (abs(moments[..., 0]).sum(axis=1, keepdims=True) + 1e-300))


def _telling(moments: Array, fullest: Array | None) -> Array:
    """Mark the clouds whose centres and widths are their own, `(shots, clouds)`."""
    known = np.asarray(np.isfinite(moments).all(axis=2))
    if fullest is None:
        return known
    filling = _shares(moments) / fullest
    return np.asarray(known & (filling > FULL * filling.max(axis=1, keepdims=True)))


def _geometry(moments: Array, *, elongated: bool) -> Array:
    """Turn moments into row, column, two widths, and an angle or a shear."""
    tall, wide, skew = np.moveaxis(moments[..., 3:], -1, 0)
    # A cloud in a single row or column of pixels still has the width of one.
    tall, wide = np.maximum(tall, 1 / 12), np.maximum(wide, 1 / 12)
    skew = np.clip(skew, -0.99 * np.sqrt(tall * wide), 0.99 * np.sqrt(tall * wide))
    middle, half = (tall + wide) / 2, np.hypot((wide - tall) / 2, skew)
    shape = (
        [np.sqrt(middle + half), np.sqrt(middle - half), np.arctan2(2 * skew, wide - tall) / 2]
        if elongated
        else [np.sqrt(wide), np.sqrt(tall), skew / (2 * np.sqrt(tall * wide))]
    )
    return np.concatenate([moments[..., 1:3], np.stack(shape, axis=-1)], axis=-1)
