"""Test each mode against every parameter, with one false-alarm rate for the whole table.

A quick pass over all pairs picks the promising ones. Each of those is then tested on what
each shot adds to those before it, so that two things that both merely drift
are no evidence of a link.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import fft, linalg, special

from eigenshot.arrays import Array
from eigenshot.physics.causes.parameters import Parameter

FALSE_ALARMS = 0.01
LINK_FORMS = 4  # straight, curved, periodic and categorical, each of which is a try
FEWEST_SHOTS = 8
MOST_DRIVERS = 4  # of one mode
SHORTLIST = 8
DECAYS = (0.0, 0.3, 0.55, 0.75, 0.88)
BINS = 512  # of a parameter's range, in the search for a period
COLUMNS = {"mode": int, "parameter": str, "kind": str, "p_value": float, "explained": float, "together": str}


@dataclass(frozen=True)
class Link:
    parameter: Parameter
    kind: str
    design: Array
    p_value: float


def find_drivers(weights: Array, modes: list[int], parameters: list[Parameter]) -> pd.DataFrame:
    """A row for each significant pair of one of these columns of `weights` and a parameter."""
    rows = []
    if len(weights) >= FEWEST_SHOTS and modes:
        tries = LINK_FORMS * len(modes) * len(parameters)
        screen = _Screen(parameters)
        for mode in modes:
            links: list[Link] = []
            left = weights[:, mode]
            while len(links) < min(MOST_DRIVERS, len(weights) // FEWEST_SHOTS) and (
                link := _best(weights[:, mode], links, screen, tries)
            ):
                links.append(link)
                before, left = left, _residual(weights[:, mode], *(each.design for each in links))
                explained = (before.var() - left.var()) / weights[:, mode].var()
                group = [
                    each for each in parameters if each is link.parameter or link.parameter.goes_with(each)
                ]
                for each in [each for each in group if not each.clock] or group:
                    others = ", ".join(other.name for other in group if other is not each)
                    rows.append((mode, each.name, link.kind, link.p_value, explained, others))
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)


class _Screen:
    """All parameters at once, by tests that ignore the correlation between shots."""

    def __init__(self, parameters: list[Parameter]) -> None:
        self.parameters = parameters
        self.scaled = np.array([each.scaled() for each in parameters])
        powers = self.scaled[:, None] ** np.arange(1, 4)[:, None].astype(int)
        self.bases = [_orthonormal(powers), _orthonormal(np.diff(powers))]
        self.waving = [i for i, each in enumerate(parameters) if each.numeric and each.levels >= 7]
        values = np.array([parameters[i].values for i in self.waving]).reshape(
            len(self.waving), self.scaled.shape[1]
        )
        low = np.nanmin(values, axis=1, keepdims=True)
        self.places = np.nan_to_num((values - low) / (np.nanmax(values, axis=1, keepdims=True) - low))
        self.bins = (self.places * (BINS - 1)).round().astype(int) + BINS * np.arange(len(values))[:, None]
        self.cycles = np.arange(3, BINS) / 4
        self.limits = np.minimum([(parameters[i].levels - 1) / 2 for i in self.waving], self.cycles[-1])

    def shortlist(self, values: Array) -> tuple[Array, dict[int, float]]:
        """The indices of the most promising parameters, and the best number of cycles over each one's range."""
        values = values - values.mean()
        evidence = np.zeros(len(self.parameters))
        # Differences of successive shots show a link that a drift would hide.
        for basis, target in zip(self.bases, (values, np.diff(values)), strict=True):
            squares = (basis @ target) ** 2 / target.var()
            evidence = np.max([evidence, squares[:, 0], squares.sum(axis=1) - 5], axis=0)
        for index, each in enumerate(self.parameters):
            if each.categorical:
                sums = np.bincount(each.codes + 1, values) ** 2 / np.bincount(each.codes + 1).clip(1)
                evidence[index] = max(evidence[index], sums.sum() / values.var() - 2 * each.levels)
        binned = np.bincount(self.bins.ravel(), np.tile(values, len(self.bins)), BINS * len(self.bins))
        spectra = fft.rfft(binned.reshape(-1, BINS).astype(np.float32), 4 * BINS)[:, 3:BINS]
        power = 2 * abs(spectra) ** 2 / (values @ values) * (self.cycles <= self.limits[:, None])
        evidence[self.waving] = np.maximum(
            evidence[self.waving], power.max(axis=1) - 2 * np.log(2 * self.limits) - 2
        )
        best = np.argsort(-evidence, kind="stable")[:SHORTLIST]
        return best[evidence[best] > 4], dict(
            zip(self.waving, self.cycles[power.argmax(axis=1)], strict=True)
        )


def _best(weights: Array, known: list[Link], screen: _Screen, tries: int) -> Link | None:
    """The strongest further link, if it is significant."""
    given = [link.design for link in known]
    left = _residual(weights, *given)
    if left.std() < 1e-6 * weights.std():
        return None
    # Normal scores, because the tail of the F law holds only for Gaussian values.
    scores = special.ndtri((left.argsort().argsort() + 0.5) / len(left))
    decays = _decays(scores)
    shortlist, cycles = screen.shortlist(scores)
    links = []
    for index in shortlist:
        parameter, x = screen.parameters[index], screen.scaled[index]
        if any(link.parameter is parameter or link.parameter.goes_with(parameter) for link in known):
            continue
        designs = {"straight": (x[:, None], 1.0)} if parameter.numeric else {}
        if parameter.numeric and parameter.levels > 3:
            designs["curved"] = x[:, None] ** [1, 2, 3], 1.0
        if parameter.categorical:
            designs["categorical"] = parameter.codes[:, None] == np.arange(parameter.levels), 1.0
        if index in cycles:
            row = screen.waving.index(index)
            angles = 2 * np.pi * np.outer(cycles[index] + np.linspace(-0.3, 0.3, 13), screen.places[row])
            angle = angles[np.argmax(abs(np.exp(1j * angles) @ left))]
            # The search over periods adds about this many tries at the level that matters.
            designs["periodic"] = np.column_stack([np.cos(angle), np.sin(angle)]), 5 * screen.limits[row]
        tested = {
            kind: _log_p(scores, design.astype(float), given, None if parameter.sweep else decays)
            + np.log(more * tries)
            for kind, (design, more) in designs.items()
        }
        # The plainest kind that does about as well as the best, judged on the weights themselves.
        misfits = {
            kind: len(left) * np.log(_residual(left, d).var() + 1e-12 * left.var()) + 6 * d.shape[1]
            for kind, (d, _) in designs.items()
        }
        kind = min(misfits, key=misfits.__getitem__)
        if (least := min(tested.values())) < np.log(FALSE_ALARMS):
            links.append(
                (
                    parameter.sweep,
                    misfits[kind],
                    Link(parameter, kind, designs[kind][0].astype(float), float(np.exp(least))),
                )
            )
    # A sweep is fitted without a drift, so it has the easier test, and comes last.
    return min(links, key=lambda entry: entry[:2])[2] if links else None


def _log_p(values: Array, design: Array, given: list[Array], decays: list[float] | None) -> float:
    """ln of the F test's p-value for `design`. With `decays`, a drift is allowed for."""
    base = np.hstack(
        [np.linspace(-1, 1, len(values))[:, None] ** np.arange(1 if decays is None else 2), *given]
    )
    columns = np.column_stack([values, design])
    for decay in decays or []:
        columns = _innovations(columns, decay)
        base = np.column_stack([np.ones(len(columns)), _innovations(base[:, 1:], decay)])
    known = linalg.orth(base, 1e-8)
    columns = columns - known @ (known.T @ columns)
    basis = linalg.orth(columns[:, 1:], 1e-8)
    fit = basis @ (basis.T @ columns[:, 0])
    left, freedom = columns[:, 0] - fit, len(columns) - known.shape[1] - basis.shape[1]
    if freedom < 3 or not fit @ fit > 0 or np.linalg.norm(columns[:, 1:]) < 1e-8 * np.linalg.norm(design):
        return 0.0
    if (
        decays is not None
    ):  # what correlation is left in both makes the shots count for fewer (Bartlett, 1935)
        lags = range(1, min(12, len(left) // 5))
        freedom *= 0.7 ** len(decays)  # a margin for each filter, which was itself fitted
        freedom /= max(
            1,
            1
            + 2
            * sum((left[k:] @ left[:-k]) * (fit[k:] @ fit[:-k]) for k in lags)
            / (left @ left * (fit @ fit) + 1e-300),
        )
    return float(
        np.log(
            special.betainc(freedom / 2, basis.shape[1] / 2, left @ left / (left @ left + fit @ fit)) + 1e-300
        )
    )


def _decays(values: Array) -> list[float]:
    """Choose the moving averages that, one after another, take the drift out of these values."""
    found: list[float] = []
    for _ in range(3):
        trials = {decay: _innovations(values, decay) for decay in DECAYS}
        best = min(trials, key=lambda decay: trials[decay].var())
        if trials[best].var() > values.var() * (1 - 1 / len(values)):
            break
        found.append(best)
        values = trials[best]
    return found


def _innovations(values: Array, decay: float) -> Array:
    """Subtract from each row but the first the moving average of those before it, which fades by `decay` a shot."""
    steps = np.diff(values, axis=0)
    # The filter s[i] − decay × s[i − 1] = step[i] as a banded system, since scipy.signal takes 0.4 s to import.
    bands = np.outer([1, -decay], np.ones(len(steps)))
    return linalg.solve_banded((1, 0), bands, steps, check_finite=False) if steps.size else steps


def _residual(values: Array, *designs: Array) -> Array:
    design = np.column_stack([np.ones(len(values)), *designs])
    return np.asarray(values - design @ np.linalg.lstsq(design, values)[0])


def _orthonormal(stacks: Array) -> Array:
    """Gram-Schmidt on the centred rows of each matrix. Rows that add nothing become 0."""
    rows = stacks - stacks.mean(axis=2, keepdims=True)
    for index in range(rows.shape[1]):
        row = rows[:, index]
        for earlier in rows[:, :index].transpose(1, 0, 2):
            row -= np.vecdot(row, earlier)[:, None] * earlier
        length = np.linalg.norm(row, axis=1, keepdims=True)
        row /= np.where(length > 1e-6, length, np.inf)
    return np.asarray(rows)
