"""Test each mode against every parameter, with one false-alarm rate for the whole table.

The noise of a mode is taken to be white noise plus a drift whose spectrum is a power law. Both are fitted in the
cosine transform over the shots, and each candidate is tested by generalised least squares, on normal scores.
Two things that both merely drift are therefore no evidence of a link.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import fft, special

from eigenshot.arrays import Array
from eigenshot.physics.causes.parameters import Parameter, parameters_of
from eigenshot.physics.causes.periodogram import Periodogram
from eigenshot.physics.causes.regression import evened, residual
from eigenshot.separation.pca.rank import numerical_rank

FALSE_ALARMS = (
    0.01  # of any false row in a run, shared out by Bonferroni's rule: among the modes, and then these
)
ALARM_SHARES = {
    "straight": 0.35,
    "curved": 0.15,
    "categorical": 0.1,
    "periodic": 0.15,
    "lagged": 0.15,
    "product": 0.1,
}
FEWEST_SHOTS = 5
FEWEST_TO_RANK = (
    12  # shots. Fewer ranks could never reach the false-alarm rate, so the values are tested as they are
)
SHOTS_A_DRIVER = 8
MOST_DRIVERS = 4  # of one mode
LAGS = (1, 2, 3)  # shots
SHORTLIST = 4  # candidates of each kind that get the exact test
SLOPES = (1.0, 2.0, 3.0, 4.0, 7.0)  # of the drift's spectrum: a random walk has 2
PLATEAUS = (30.0, 300.0, np.inf)  # over the white noise, at which a drift with a time constant levels off
LIKELY = 2.0  # of the log-likelihood, within which a spectrum may be the true one: two standard deviations
RULING = 0.6  # of the variance, which a drift puts into one wave of over five cycles in under 0.3% of runs
DRIFT_EVIDENCE = 1.0  # of the log-likelihood, for a drift to be allowed for
COLUMNS = {
    "mode": int,
    "parameter": str,
    "kind": str,
    "lag": int,
    "p_value": float,
    "explained": float,
    "together": str,
}


@dataclass(frozen=True, eq=False)
class Link:
    """A way in which a mode may depend on one parameter, or on the product of two.

    Attributes:
        design: The columns that the mode is fitted with.
        tries: How many like it were searched.
        cycles: For a periodic one, the frequency in the parameter's unit.
        alike: Its first parameter, and those that were scanned together with that.
        explained: The share of the mode's variance that it adds to the links before.
    """

    parameters: tuple[Parameter, ...]
    kind: str
    design: Array
    tries: float
    lag: int = 0
    cycles: float = np.nan
    p_value: float = np.nan
    explained: float = np.nan
    alike: tuple[Parameter, ...] = ()

    @property
    def in_order(self) -> bool:
        """Whether it can't be told from a drift, and so is tested against white noise."""
        return self.parameters[0].sweep

    @property
    def between_shots(self) -> bool:
        """Whether it is a period too short for the shot order to show, as that of the mains in time stamps."""
        first = self.parameters[0]
        return bool(self.cycles * np.ptp(first.values[first.codes >= 0]) > first.levels / 2)


def links_where_known(weights: Array, errors: Array, table: pd.DataFrame) -> list[list[Link]]:
    """Test each mode in the shots that show it. An empty shot has no centre, and so an infinite error."""
    masks, groups = np.unique(np.isfinite(errors), axis=1, return_inverse=True)
    found: dict[int, list[Link]] = {}
    for group, known in enumerate(masks.T):
        modes = np.flatnonzero(groups == group)
        even = np.column_stack([evened(weights[known, mode], errors[known, mode]) for mode in modes])
        found |= dict(zip(modes, find_links(even, parameters_of(table[known]), len(groups)), strict=True))
    return [found[mode] for mode in range(len(groups))]


def find_links(weights: Array, parameters: list[Parameter], modes: int | None = None) -> list[list[Link]]:
    """Find the significant links of each column of `weights`, the strongest first. `modes` are tested in all."""
    if len(weights) < FEWEST_SHOTS:
        return [[] for _ in weights.T]
    search, found = _Search(parameters), []
    for values in weights.T:
        links: list[Link] = []
        left = values - values.mean()
        while (
            len(links) < min(MOST_DRIVERS, max(1, len(values) // SHOTS_A_DRIVER))
            and left.std() > 1e-6 * values.std()
        ):
            if (link := search.best(left, links, modes or weights.shape[1])) is None:
                break
            if link.kind == "product":  # the factors' zeros are unknown, so it brings each of them along
                link = replace(
                    link, design=np.column_stack([link.design, *(each.scaled() for each in link.parameters)])
                )
            before, left = left, residual(values, *(each.design for each in (*links, link)))
            first, single = link.parameters[0], len(link.parameters) == 1 and not link.between_shots
            alike = tuple(each for each in parameters if each is first or (single and first.goes_with(each)))
            links.append(replace(link, explained=(before.var() - left.var()) / values.var(), alike=alike))
        found.append(links)
    return found


def driver_table(links: Sequence[Sequence[Link]]) -> pd.DataFrame:
    """Give each link a row, and one more for each parameter that was scanned together with its own."""
    rows = []
    for mode, link in ((mode, link) for mode, own in enumerate(links) for link in own):
        for each in [each for each in link.alike if not each.clock] or link.alike:
            name = " × ".join(part.name for part in (each, *link.parameters[1:]))
            others = ", ".join(other.name for other in link.alike if other is not each)
            rows.append((mode, name, link.kind, link.lag, link.p_value, link.explained, others))
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)


class _Search:
    """All candidates of a run. Quick tests on all of them pick a few for the exact one."""

    def __init__(self, parameters: list[Parameter]) -> None:
        self.parameters, self.shots = parameters, len(parameters[0].values)
        self.numeric = [each for each in parameters if each.numeric]
        self.unordered = [each for each in self.numeric if not each.sweep]
        lines = {each.name: each.scaled() - each.scaled().mean() for each in self.numeric}
        self.lines = np.reshape([lines[each.name] for each in self.unordered], (-1, self.shots))
        curved = [each for each in self.numeric if each.levels > 3]
        grouped = [each for each in parameters if each.categorical]
        lags = LAGS if self.shots >= FEWEST_TO_RANK else ()
        self.fixed = {
            "straight": [
                Link((each,), "straight", lines[each.name][:, None], len(self.numeric))
                for each in self.numeric
            ],
            "curved": [
                Link((each,), "curved", design, 2 * len(curved))
                for each in curved
                for design in _curves(each)
            ],
            "categorical": [
                Link(
                    (each,),
                    "categorical",
                    1.0 * (each.codes[:, None] == np.arange(each.levels)),
                    len(grouped),
                )
                for each in grouped
            ],
            "lagged": [
                Link(
                    (each,),
                    "straight",
                    each.lagged(lag).scaled()[:, None],
                    len(lags) * len(self.unordered),
                    lag,
                )
                for each in self.unordered
                for lag in lags
            ],
        }
        # The transforms of all designs of a kind, side by side. Their columns are orthonormal before the weighting.
        self.bases = {
            kind: [_transformed(_orthonormal(link.design)) for link in links]
            for kind, links in self.fixed.items()
        }
        self.stacked = {kind: np.hstack(bases) for kind, bases in self.bases.items() if bases}
        self.squared = {kind: stacked**2 for kind, stacked in self.stacked.items()}
        self.waving = [Periodogram(each) for each in self.numeric if each.levels >= 7]

    def best(self, left: Array, known: list[Link], modes: int) -> Link | None:
        """Find the strongest further link of what the `known` ones leave, if it is significant."""
        # Normal scores, because the tail of the F law holds only for Gaussian values.
        scores = (
            special.ndtri((pd.Series(left).rank().to_numpy() - 0.5) / len(left))
            if len(left) >= FEWEST_TO_RANK
            else left
        )
        given, target = [link.design for link in known], _transformed(scores)
        spectrum = _noise_spectrum(target)
        taken = [
            each for link in known if not link.lag and link.kind != "product" for each in link.parameters
        ]
        found = []
        for kind, link in self._shortlist(scores, target, spectrum):
            first = link.parameters[0]
            again = kind not in ("lagged", "product") and any(
                each is first or (each.goes_with(first) and not link.between_shots) for each in taken
            )
            if again or any(other.parameters == link.parameters and other.lag == link.lag for other in known):
                continue
            drifting = not link.in_order or (
                kind == "periodic"
                and link.cycles * np.ptp(first.values[first.codes >= 0]) > 5
                and residual(left, link.design).var() > (1 - RULING) * left.var()
            )
            chance = _chance(target, link.design, given, spectrum if drifting else np.ones_like(spectrum))
            if (p_value := chance * link.tries * modes / ALARM_SHARES[kind]) < FALSE_ALARMS:
                found.append(replace(link, p_value=p_value))
        if not found:
            return None

        def misfit(link: Link) -> float:
            """Prefer the plainest kind that does about as well on the weights themselves, and a scan to a clock."""
            return float(
                len(left) * np.log(residual(left, link.design).var() + 1e-12 * left.var())
                + 6 * (link.design.shape[1] + (link.kind == "periodic"))
                + link.parameters[0].clock
            )

        # A sweep is tested without a drift, so it has the easier test, and comes last.
        best = min(found, key=lambda link: (link.in_order and link.kind != "periodic", misfit(link)))
        others = [
            link
            for kind in ("straight", "curved", "categorical")
            for link in self.fixed[kind]
            if not best.lag and link.parameters == best.parameters
        ]
        return replace(
            min([best, *others], key=misfit),
            p_value=min(link.p_value for link in found if link.parameters == best.parameters),
        )

    def _shortlist(self, scores: Array, target: Array, spectrum: Array) -> Iterator[tuple[str, Link]]:
        for kind, stacked in self.stacked.items():
            links, ends = self.fixed[kind], np.cumsum([0, *(basis.shape[1] for basis in self.bases[kind])])
            squares = (
                ((target / spectrum) @ stacked) ** 2
                / ((1 / spectrum) @ self.squared[kind] + 1e-300)
                / np.mean(target**2 / spectrum)
            )
            evidence = np.add.reduceat(np.r_[squares, 0], ends[:-1]) - 2 * np.diff(ends)
            chosen = {
                *np.argsort(-evidence)[:SHORTLIST].tolist(),
                *(index for index, link in enumerate(links) if link.in_order),
            }
            yield from ((kind, links[index]) for index in sorted(chosen))
        whitened = fft.idct(np.r_[0, target / spectrum], norm="ortho")
        if len(self.unordered) > 1 and self.shots >= FEWEST_TO_RANK:
            pairs = np.triu(
                ((self.lines * whitened) @ self.lines.T) ** 2 / (self.lines**2 @ self.lines.T**2 + 1e-300), 1
            )
            i, j = np.unravel_index(pairs.argmax(), pairs.shape)
            design = (self.lines[i] * self.lines[j])[:, None]
            yield (
                "product",
                Link(
                    (self.unordered[i], self.unordered[j]),
                    "product",
                    design,
                    len(pairs) * (len(pairs) - 1) / 2,
                ),
            )
        series = [scores - scores.mean() if each.parameter.sweep else whitened for each in self.waving]
        peaks = [(*each.peak(values), each, values) for each, values in zip(self.waving, series, strict=True)]
        for _, cycles, periodogram, values in sorted(peaks, key=lambda peak: -peak[0])[:SHORTLIST]:
            cycles, design = periodogram.refined(cycles, values)
            tries = periodogram.tries * len(self.waving)
            yield "periodic", Link((periodogram.parameter,), "periodic", design, tries, cycles=cycles)


def _curves(parameter: Parameter) -> list[Array]:
    """Make a cubic, and for narrow features a broken line through up to 14 knots."""
    x = parameter.scaled()
    knots = np.unique(np.quantile(x, np.linspace(0, 1, min(14, len(x) // 5, parameter.levels))))
    broken = (
        [np.column_stack([np.interp(x, knots, row) for row in np.eye(len(knots))])] if len(knots) > 5 else []
    )
    return [x[:, None] ** np.arange(1, 4 if len(x) > 7 else 3), *broken]


def _transformed(values: Array) -> Array:
    """Take the cosine transform over the shots, without the mean. A drift's terms are nearly independent in it."""
    return np.asarray(fft.dct(values, axis=0, norm="ortho")[1:])


def _noise_spectrum(terms: Array) -> Array:
    """Fit white noise and a power law that may level off to the variance of the terms, by Whittle's likelihood."""
    frequency = np.arange(1, len(terms) + 1)
    corners = np.geomspace(0.5, 3 * len(terms), 16)[:, None, None, None]
    drifts = 1 / ((frequency / corners) ** np.array(SLOPES)[:, None] + 1 / np.array(PLATEAUS)[:, None, None])
    spectra = 1 + np.vstack([np.zeros(len(terms)), drifts.reshape(-1, len(terms))])
    costs = (
        len(terms) * np.log(np.mean(terms**2 / spectra, axis=1) + 1e-300) + np.log(spectra).sum(axis=1)
    ) / 2
    costs[0] -= DRIFT_EVIDENCE
    # Of the spectra that fit about as well, each term takes the highest: it is the doubt that matters.
    likely = spectra[costs < costs.min() + LIKELY]
    return np.asarray((likely * np.mean(terms**2 / likely, axis=1, keepdims=True)).max(axis=0) + 1e-300)


def _chance(target: Array, design: Array, given: list[Array], spectrum: Array) -> float:
    """Give the p-value of the F test for a design, beside the `given` ones."""
    scale = spectrum[:, None] ** -0.5
    known = _orthonormal(_transformed(np.hstack([design[:, :0], *given])) * scale, centre=False)
    columns = np.column_stack([target, _transformed(_orthonormal(design))]) * scale
    before = np.linalg.norm(columns[:, 1:])
    columns -= known @ (known.T @ columns)
    basis = _orthonormal(columns[:, 1:], centre=False)
    fit, whole = np.sum((basis.T @ columns[:, 0]) ** 2), columns[:, 0] @ columns[:, 0]
    freedom = len(columns) - known.shape[1] - basis.shape[1]
    if freedom < 2 or not fit > 0 or np.linalg.norm(columns[:, 1:]) < 1e-6 * before:
        return 1.0
    return float(special.betainc(freedom / 2, basis.shape[1] / 2, max(0.0, 1 - fit / whole)))


def _orthonormal(columns: Array, *, centre: bool = True) -> Array:
    columns = columns - columns.mean(axis=0) if centre else columns
    if columns.shape[1] <= 1:
        return np.asarray(columns / (np.linalg.norm(columns) + 1e-300))
    axes, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(axes[:, : max(1, numerical_rank(lengths**2))])
