"""Find the few shots that are unlike the others, and that no scan explains."""

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.robust import robust_std
from eigenshot.physics.causes.parameters import Parameter
from eigenshot.physics.causes.quantities import ACCURACY
from eigenshot.physics.causes.usual import GEOMETRY, LEVEL, TOTAL, Coordinates, UsualClouds

FAR = 6.0  # robust standard deviations, which Gaussian scatter passes in under 1% of runs of 20 shots
MOST_ODD = 0.1  # of the shots: more are a part of the run
FEWEST_SHOTS = 10  # that show what is usual
DOUBT_SCATTER = (
    0.4  # in ln(error), the least that is assumed, so that an odd error is over ten times the usual
)
GRADED = 0.2  # of a shot's deviation: a neighbour in a scan that has so much lies on the same feature
NEXT_TO_NONE = 0.02  # of the usual atoms
CHANCE = 0.2  # that two odd shots are neighbours in one of the parameters, above which that shows nothing


def odd_values(values: Array, noise: Array | float, parameters: list[Parameter]) -> Array:
    """Mark the values that lie far out, beyond a gap, and apart from their neighbours in every scan."""
    odd, count = np.zeros(len(values), bool), len(values)
    if count < FEWEST_SHOTS:
        return odd
    # A short run's scatter is itself uncertain.
    scale = np.hypot(robust_std(values) * (1 + 10 / count), noise) + 1e-300
    for side in (1, -1):
        deviations = side * (values - np.median(values)) / scale
        order = np.argsort(-deviations)[: max(1, int(MOST_ODD * count)) + 1]
        top = deviations[order]
        gaps = np.flatnonzero((top[:-1] > FAR) & (top[1:] < top[:-1] / 2))
        for shot in order[: gaps[-1] + 1] if len(gaps) else []:
            near = deviations > max(GRADED * deviations[shot], FAR / 2)
            scans = [each for each in parameters if each.numeric and not each.sweep and each.codes[shot] >= 0]
            scans = scans if 2 * (near.sum() - 1) * len(scans) < CHANCE * count or len(scans) < 3 else []
            in_a_scan = any(_has_neighbour(shot, near, each.codes) for each in scans)
            # Failures come in a row, so in order of time only a slope counts, and not a second shot like it.
            on_a_slope = (near & (deviations < (1 - GRADED) * deviations[shot]))[
                max(0, shot - 1) : shot + 2
            ].any()
            odd[shot] = not in_a_scan and not on_a_slope
    return odd


def _has_neighbour(shot: int, near: Array, codes: Array) -> bool:
    """Whether most of the shot's repeats deviate with it or, if it has none, a shot at the next setting does."""
    others = np.arange(len(codes)) != shot
    if (repeats := others & (codes == codes[shot])).any():
        return bool(near[repeats].mean() >= 0.5)
    return bool(near[others & (abs(codes - codes[shot]) == 1)].any())


def flag_by_measures(found: Coordinates, reference: UsualClouds, parameters: list[Parameter]) -> Array:
    """Say for each shot which of its measures is odd, or "" if none is."""
    flags, start = np.full(len(found.values), "", object), GEOMETRY.start
    tests = [
        (TOTAL, ACCURACY, "its atom number is far from the others'"),
        *((start + axis, ACCURACY * reference.size, "its cloud is far from the others'") for axis in (0, 1)),
        *((start + axis, ACCURACY, "its cloud's width is far from the others'") for axis in (2, 3)),
        (LEVEL, 0, "its background is far from the others'"),
    ]
    for column, accuracy, reason in tests:
        # An odd shot matters only if it would show in the result, so three times the accuracy counts as noise.
        odd = odd_values(found.values[:, column], np.hypot(found.errors[:, column], 3 * accuracy), parameters)
        flags[odd & (flags == "")] = reason
    doubts = np.log(found.errors[:, TOTAL] + ACCURACY)
    vague = odd_values(doubts, DOUBT_SCATTER, parameters) & (doubts > np.median(doubts))
    flags[vague & (flags == "")] = "its atom number is far less certain than the others'"
    empty = 1 + found.values[:, TOTAL] < np.maximum(3 * found.errors[:, TOTAL], NEXT_TO_NONE)
    flags[empty & (flags == tests[0][2])] = "it has no atoms"
    flags[_lost(1 + found.values[:, TOTAL], found.errors[:, TOTAL], parameters)] = "it has no atoms"
    return flags


def _lost(numbers: Array, errors: Array, parameters: list[Parameter]) -> Array:
    """Mark the empty shots, however many, if a gap parts them from the others and no scan puts them together."""
    usual = np.quantile(numbers, 1 - MOST_ODD)
    empty = (numbers < np.maximum(FAR * errors, NEXT_TO_NONE * usual)) & (numbers < GRADED * usual)
    between = ~empty & (numbers < 2 * GRADED * usual)
    if empty.mean() <= MOST_ODD or np.sum(~empty) < FEWEST_SHOTS or between.sum() > MOST_ODD * empty.sum():
        return np.zeros(len(empty), bool)

    def changes(parameter: Parameter) -> int:
        return int(np.count_nonzero(np.diff(empty[np.argsort(parameter.codes, kind="stable")])))

    in_time, by_chance = np.count_nonzero(np.diff(empty)), 2 * empty.sum() * np.mean(~empty)
    scanned = any(changes(each) <= min(in_time, by_chance / 2) for each in parameters if not each.clock)
    return np.asarray(empty & (not scanned))
