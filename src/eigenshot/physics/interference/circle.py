"""Under dephasing a shot is a + b cos φ + c sin φ per atom: a point on an ellipse, whose angle is φ."""

from dataclasses import dataclass

import numpy as np

from eigenshot.arrays import Array

LEAST_RADIUS = 4.0  # of the short axis, in units of the noise
ONE_BRANCH = 0.3  # median distance from a polynomial, in rms spreads: a circle has 1
WIDEST_GAP = 2.1  # radians without a shot
EMPTIER_HALF = 1 / 8  # of the shots: a scan with that gap has twice as many there, and an arc only its strays


@dataclass(frozen=True)
class Circle:
    phase: Array
    error: Array


def harmonics(phase: Array) -> Array:
    return np.column_stack([np.ones_like(phase), np.cos(phase), np.sin(phase)])


def wrapped(angles: Array) -> Array:
    """Into [−π, π)."""
    return (angles + np.pi) % (2 * np.pi) - np.pi


def widest_gap(phase: Array) -> float:
    return float(np.diff(np.sort(phase), append=phase.min() + 2 * np.pi).max())


def fit_circle(coordinates: Array, number: Array, scatter: float) -> Circle | None:
    """Each shot's phase, if two principal axes of the images per atom trace an ellipse."""
    weight = number / number.mean()
    points = coordinates / weight[:, None]
    points -= np.average(points, axis=0, weights=weight**2)
    points = points @ np.linalg.svd(points * weight[:, None], full_matrices=False)[2].T
    usable = np.flatnonzero(np.sqrt(2) * points.std(axis=0) > LEAST_RADIUS * scatter)[:4]
    for plane in ([first, second] for second in usable for first in usable[:2] if first < second):
        if (
            _two_branches(points[:, plane], points[:, 0])
            and (phase := _angles(points[:, plane], weight)) is not None
        ):
            return _refined(points[:, plane], phase, weight, scatter)
    return None


def _two_branches(plane: Array, leading: Array) -> bool:
    """The read-out's own errors bend a line into arcs and loops, but along those one value tells the others."""
    plane, degree = plane / plane.std(axis=0), min(4, len(plane) // 6)
    powers = (np.vander(values / values.std(), degree + 1) for values in (leading, *plane.T))
    misses = (plane - terms @ np.linalg.lstsq(terms, plane)[0] for terms in powers)
    return all(np.median(abs(miss), axis=0).max() > ONE_BRANCH for miss in misses)


def _angles(points: Array, weight: Array) -> Array | None:
    """The angles about a conic through the points, if it is an ellipse that they ring closely."""
    plane = points / points.std(axis=0)
    x, y = plane.T
    design = np.column_stack([x * x, x * y, y * y, x, y]) * weight[:, None]
    xx, xy, yy, *linear = np.linalg.lstsq(design, weight)[0]
    form = np.array([[xx, xy / 2], [xy / 2, yy]])
    if np.linalg.eigvalsh(form)[0] <= 0:
        return None
    ring = (plane + np.linalg.solve(form, linear) / 2) @ np.linalg.cholesky(form) @ [1, 1j]
    phase = np.angle(ring)
    # A filled disc scatters by 0.35. Few points can ring an ellipse by chance, so they must do better.
    roundness = np.sqrt(np.cov(abs(ring), aweights=weight**2)) / abs(ring).mean()
    allowed = 0.2 * (1 - 5 / len(phase)) ** 3
    closed = widest_gap(phase) < WIDEST_GAP and EMPTIER_HALF < np.mean(phase > 0) < 1 - EMPTIER_HALF
    return np.asarray(phase) if closed and roundness < allowed else None


def _refined(points: Array, phase: Array, weight: Array, scatter: float) -> Circle:
    """Noise is the same in all directions, so the likeliest phase is that of the nearest point of the ellipse."""
    for _ in range(12):
        design = harmonics(phase)
        ellipse = np.linalg.lstsq(design * weight[:, None], points * weight[:, None])[0]
        tangent = harmonics(phase + np.pi / 2)[:, 1:] @ ellipse[1:]
        residual = points - design @ ellipse
        phase = phase + np.clip(np.sum(residual * tangent, axis=1) / np.sum(tangent**2, axis=1), -0.2, 0.2)
    seen = np.sqrt(np.sum((residual * weight[:, None]) ** 2) / (len(phase) - 5))
    # The ellipse's own five parameters are uncertain too.
    spread = max(seen, scatter) * np.sqrt(1 + 8 / len(phase))
    return Circle(phase, spread / weight / np.linalg.norm(tangent, axis=1))
