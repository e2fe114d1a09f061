"""Fit the laws that a scan usually follows, choose among them, and name one only if its residuals pass a test."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

import numpy as np
from scipy import ndimage, special

from eigenshot.arrays import Array
from eigenshot.physics.causes.laws import (
    LAWS,
    LOSS,
    Law,
    Value,
    ballistic,
    dephasing,
    exponential,
    sines,
)
from eigenshot.physics.causes.periodogram import resolved_cycles
from eigenshot.physics.causes.quantities import ACCURACY
from eigenshot.physics.causes.regression import residual, significant_slopes
from eigenshot.physics.fitting import least_squares

LACK_OF_FIT = 1e-3  # the chance that a true law fails the test of its residuals
CLOSE_ENOUGH = 0.025  # of the curve's rms: a law that leaves less is named, as real data follows none closer
OVERTONES = 0.3  # of a wave's rms: half of what a saw-tooth has in its first two
SURE_GROWTH = 5.0  # standard deviations, by which an expansion must beat a constant width
NUDGE = 1e-6  # of a parameter, for a slope: far above the rounding of the amounts
SETTLED = 1e-4  # in χ², which puts a fit within a hundredth of its error
MOST_WAVES = 3
PEAKS = 3  # of a spectrum, from each of which a wave is fitted
SURE = 3.0  # errors, that the size of a law must have
SIZES = ("slope", "lifetime", "acceleration", "height", "amplitude", "two_body_rate")
MOST_FREQUENCIES = 2000  # that are tried as starts
# Frequencies times shots, which bounds the memory. The link's own frequency is always tried.
MOST_TERMS = 2**22
SEARCH_COST = 4.0  # in the information criterion, for each parameter that is searched for and not solved for


@dataclass(frozen=True, eq=False)
class Fit:
    """A law fitted to a scan. `scores` are its residuals over their expected size, in the order of x."""

    law: Law
    shape: Array
    amounts: Array
    scores: Array
    cost: float


@dataclass(frozen=True, eq=False)
class Scan:
    """Values against a parameter, sorted by it, with the expected size of each one's scatter."""

    x: Array
    y: Array
    scatter: Array

    @classmethod
    def of(cls, x: Array, y: Array, errors: Array, *, proportional: bool) -> Scan:
        """Estimate the scatter from repeats, or else from neighbours in x. That of a number or a width is `proportional` to it."""
        known = np.flatnonzero(np.isfinite(x + y + errors))
        x, y, errors = (each[known[np.argsort(x[known], kind="stable")]] for each in (x, y, errors))
        sizes = np.maximum(abs(y), 0.05 * abs(y).max(initial=0)) if proportional else np.ones_like(y)
        repeated = np.diff(x) == 0
        if 4 * repeated.sum() > len(x):
            steps = (np.diff(y) / (sizes[1:] + 1e-300))[repeated] / 2**0.5
        else:
            steps = np.diff(y, 2) / (sizes[1:-1] + 1e-300) / 6**0.5
        jitter = np.median(abs(steps)) / 0.675 if len(steps) else 0
        return cls(x, y, np.hypot(errors, jitter * sizes) + 1e-9 * np.ptp(y) + 1e-100 if len(y) else errors)

    @cached_property
    def t(self) -> Array:
        return np.asarray((self.x - self.x[0]) / np.ptp(self.x))

    @cached_property
    def swing(self) -> float:
        """The length of the scores that a constant leaves."""
        return float(np.linalg.norm((self.y - np.average(self.y, weights=self.scatter**-2.0)) / self.scatter))

    def solve(self, law: Law, shape: Array) -> Fit:
        """Fit the amounts for a given shape. The cost is Schwarz's criterion, with the scatter's scale left free."""
        design, target = (
            np.column_stack(law.basis(self.t, shape)) / self.scatter[:, None],
            self.y / self.scatter,
        )
        gram = design.T @ design
        amounts = np.linalg.solve(gram + np.diag(1e-13 * gram.diagonal() + 1e-300), design.T @ target)
        scores, count = target - design @ amounts, len(shape) + len(amounts)
        # Few shots fit anything, so each parameter costs more as the degrees of freedom run out.
        penalty = (
            count * np.log(len(scores))
            + 2 * count**2 / max(len(scores) - count - 1, 0.1)
            + SEARCH_COST
            * (len(shape) * (law.name in ("peak", "step", "oscillation")) + (law.name != "line"))
        )
        return Fit(
            law,
            shape,
            amounts,
            scores,
            len(scores) * np.log(scores @ scores + (ACCURACY * self.swing) ** 2 + 1e-12) + penalty,
        )

    def fit(self, law: Law, to_beat: float = np.inf) -> Fit:
        """Try the law's starts, and refine the best unless it is hopeless against a cost `to_beat`."""
        best = min((self.solve(law, np.array(start, float)) for start in law.starts), key=attrgetter("cost"))
        if not len(best.shape) or best.cost > to_beat + 5 * len(self.y):
            return best

        def model(shapes: Array) -> tuple[Array, Array]:
            steps = NUDGE * np.maximum(abs(shapes), 1)
            nudged = np.vstack([shapes, shapes + np.diag(steps[0])])
            scores = np.nan_to_num([self.solve(law, shape).scores for shape in nudged])
            return scores[:1], (scores[1:] - scores[0]) / steps[..., None]

        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            (shape,), *_ = least_squares(
                model, best.shape[None], np.zeros((1, len(self.y))), SETTLED / len(self.y)
            )
            refined = self.solve(law, shape)
        return refined if refined.cost < best.cost else best

    def oscillation(self, cycles: float) -> list[Fit]:
        """Fit one sine, and add more as long as each pays for its search. `cycles` over the scan is a further start, if not NaN."""
        highest = resolved_cycles(self.t) - 0.25
        trials = np.r_[
            np.linspace(0.8, highest, min(MOST_FREQUENCIES, MOST_TERMS // len(self.t), int(5 * highest) + 2)),
            [cycles] * bool(cycles > 0),
        ]
        waves = np.exp(2j * np.pi * np.outer(trials, self.t)) / self.scatter
        fits, left = list[Fit](), self.solve(LAWS[0], np.empty(0)).scores
        for _ in range(min(MOST_WAVES, (len(np.unique(self.t)) - 3) // 4)):
            heights = abs(waves @ left)
            tops = np.flatnonzero(heights == ndimage.maximum_filter1d(heights, 3))
            before = fits[0].shape.tolist() if fits else []
            peaks = trials[tops[np.argsort(-heights[tops])[:PEAKS]]]
            starts = [[[*before, peak, decay] for decay in (0, 3)] for peak in peaks]
            if len(before) == 2:  # a slow beat looks like one wave that is damped
                starts.append([[before[0] - split, 0, before[0] + split, 0] for split in (0.2, 0.35, 0.5)])
            fit, *aliases = sorted((self.fit(sines(each)) for each in starts), key=attrgetter("cost"))
            # Uneven steps leave aliases, and the scan must tell its frequency from them.
            rivals = [
                each.cost
                for each in aliases
                if abs(np.sort(each.shape[::2]) - np.sort(fit.shape[::2])).max() > 0.5
            ]
            if min([*rivals, *(each.cost for each in fits)], default=np.inf) < fit.cost + 2 * np.log(
                len(trials)
            ):
                break
            fits, left = [fit, *fits], fit.scores
            if len(fits) == 1:
                fits.append(self.fit(dephasing(*fit.shape)))
        return fits

    def holds(self, fit: Fit) -> bool:
        """Test whether the residuals are only scatter: about the means of repeats, or else from point to point."""
        scores, count = fit.scores, len(fit.shape) + len(fit.amounts)
        levels, group = np.unique(self.x, return_inverse=True)
        if len(levels) <= count or not fit.law.shown(fit.shape, self.t):
            return False
        if self.is_close(fit):
            return True
        if fit.law.name == "oscillation" and self._has_overtones(fit):
            return False
        if (repeats := len(scores) - len(levels)) >= len(scores) / 4:
            means = np.bincount(group, scores / self.scatter) / np.bincount(group, self.scatter**-2.0)
            pure = np.sum((scores - means[group] / self.scatter) ** 2)
            return bool(
                special.betainc(repeats / 2, (len(levels) - count) / 2, min(1.0, pure / (scores @ scores)))
                > LACK_OF_FIT
            )
        return bool(
            special.ndtr(-(self._correlation(fit) + count / len(scores)) * np.sqrt(len(scores))) > LACK_OF_FIT
        )

    def _has_overtones(self, fit: Fit) -> bool:
        """Whether the residuals repeat with the strongest wave, as a saw-tooth's do."""
        phases = 2 * np.pi * fit.shape[0] * self.t[:, None] * [2, 3]
        design, left = (
            np.hstack([np.cos(phases), np.sin(phases)]),
            residual(self.y, *fit.law.basis(self.t, fit.shape)),
        )
        if len(left) < 2 * (design.shape[1] + len(fit.amounts)):
            return False
        overtones = design @ significant_slopes(design, left[:, None])
        return bool(overtones.std() > OVERTONES * np.std(self.y - left))

    def is_close(self, fit: Fit) -> bool:
        """Whether the residuals are next to nothing beside the curve's own swing."""
        return bool(np.linalg.norm(fit.scores) < CLOSE_ENOUGH * self.swing)

    def _correlation(self, fit: Fit) -> float:
        return float(fit.scores[1:] @ fit.scores[:-1] / (fit.scores @ fit.scores + 1e-300))

    def values(self, fit: Fit) -> list[tuple[Value, float]]:
        """Give the fit's quantities with their errors, which come from the scatter that it leaves."""
        start, span, split = float(self.x[0]), float(np.ptp(self.x)), len(fit.shape)
        best = np.r_[fit.shape, fit.amounts]
        steps = 1e-6 * np.r_[np.ones(split), np.full(len(fit.amounts), abs(fit.amounts).max())]

        def derivatives(function: Callable[[Array], Array]) -> Array:
            return np.column_stack(
                [(function(best + step) - function(best - step)) / 2 for step in np.diag(steps)]
            )

        slopes = derivatives(
            lambda p: np.column_stack(fit.law.basis(self.t, p[:split])) @ p[split:] / self.scatter
        )
        chain = derivatives(
            lambda p: np.array([each.value for each in fit.law.values(p[:split], p[split:], start, span)])
        )
        lengths = np.linalg.norm(slopes, axis=0) + 1e-300
        # Residuals that follow each other count for fewer.
        correlation = np.clip(self._correlation(fit), 0, 0.8)
        variance = (
            fit.scores @ fit.scores / max(1, len(self.y) - len(best)) * (1 + correlation) / (1 - correlation)
        )
        errors = np.linalg.norm(
            chain / lengths @ np.linalg.pinv(slopes / lengths, rtol=1e-10), axis=1
        ) * np.sqrt(variance)
        return list(zip(fit.law.values(fit.shape, fit.amounts, start, span), errors.tolist(), strict=True))

    def curve(self, fit: Fit, points: int = 300) -> tuple[Array, Array]:
        t = np.linspace(0, 1, points)
        return self.x[0] + t * np.ptp(self.x), np.column_stack(fit.law.basis(t, fit.shape)) @ fit.amounts


def best_law(scan: Scan, *, decays: bool = False, cycles: float = np.nan) -> Fit | None:
    """Choose the law that costs least, if its residuals pass. What `decays` may do so to 0, as a number of atoms does."""
    if len(np.unique(scan.x)) < 3:
        return None
    fits: list[Fit] = []
    for law in [*LAWS, *[exponential(offset=False), LOSS] * decays]:
        if len(law.starts[0]) + 3 < len(scan.y):
            fits.append(scan.fit(law, min((fit.cost for fit in fits), default=np.inf)))
    fits += scan.oscillation(cycles * np.ptp(scan.x)) if len(np.unique(scan.x)) >= 8 else []
    # A fit that can't be named still shows what the others miss.
    least = min((fit.cost for fit in fits), default=np.inf)
    named = [
        fit
        for fit in fits
        if (fit.cost < least + 2 * SEARCH_COST + 0.2 * len(scan.y) or scan.is_close(fit))
        and fit.law.shown(fit.shape, scan.t)
        and all(abs(each.value) > SURE * error for each, error in scan.values(fit) if each.quantity in SIZES)
    ]
    best = min(named, key=lambda fit: fit.cost, default=None)
    return best if best and scan.holds(best) else None


def ballistic_law(scan: Scan) -> Fit | None:
    """Fit free expansion from x = 0 to widths, if they grow and follow it."""
    if len(np.unique(scan.x)) < 4 or scan.x[0] < 0:
        return None
    fit = scan.fit(ballistic(-scan.x[0] / np.ptp(scan.x)))
    gain = (len(scan.y) - 2) * (scan.swing**2 - fit.scores @ fit.scores)
    return fit if gain > SURE_GROWTH**2 * (fit.scores @ fit.scores) and scan.holds(fit) else None
