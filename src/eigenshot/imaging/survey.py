"""A first look at every shot: which failed, and what was logged."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.compute.batches import Stream
from eigenshot.compute.file_arrays import Rows
from eigenshot.imaging.exposure import COARSE_PIXELS, Exposures
from eigenshot.imaging.screening import fingerprints, not_finite, screen, with_repeats
from eigenshot.reading.stacks import Stacks

EXAMPLES = 256  # shots from all over the run, which tell what is usual in it


class Glance(NamedTuple):
    """What a first look finds, with an entry for each batch."""

    problems: list[Array]
    parameters: list[pd.DataFrame]
    coarse: list[Exposures]
    excluded: list[Array]


class Verdicts(NamedTuple):
    """What screening finds, with an entry for each batch but a fingerprint for each shot."""

    problems: list[Array]
    reasons: list[Array]
    parameters: list[pd.DataFrame]
    fingerprints: list[int]


@dataclass(frozen=True)
class Survey:
    """For each shot why it gives no image, why it should be set aside, and its parameters. "" stands for no reason."""

    problems: Array
    reasons: Array
    parameters: pd.DataFrame

    @classmethod
    def of(cls, shots: Stream[Stacks], excluded: Array) -> Survey:
        """The `excluded` shots have no say in what is usual."""
        look = partial(_glance, excluded)
        shots = shots.with_footprint(8 * 4 * COARSE_PIXELS)  # about eight coarse copies
        usual: dict[str, Any] = {}

        def judge(glance: Glance, usual: dict[str, Any]) -> Verdicts:
            problems, coarse = np.concatenate(glance.problems), Exposures.joined(glance.coarse)
            reasons = np.where(
                problems == "",
                screen(coarse, (problems == "") & ~np.concatenate(glance.excluded), usual),
                problems,
            )
            return Verdicts([problems], [reasons], glance.parameters, fingerprints(coarse))

        found = judge(
            shots.sweep(look, shots.batches_with(stratified(np.arange(shots.length), EXAMPLES))), usual
        )
        if shots.length > EXAMPLES:
            found = shots.sweep(lambda stacks, rows: judge(look(stacks, rows), dict(usual)))
        reasons = with_repeats(np.concatenate(found.reasons), found.fingerprints, usual)
        return cls(np.concatenate(found.problems), reasons, pd.concat(found.parameters, ignore_index=True))


def stratified(shots: Array, count: int) -> Array:
    """Pick one shot at random from each of so many stretches: even steps might meet a scan at the same point."""
    if len(shots) <= count:
        return shots
    edges = len(shots) * np.arange(count + 1) // count
    return np.asarray(shots[np.random.default_rng(0).integers(edges[:-1], edges[1:])])


def _glance(excluded: Array, stacks: Stacks, rows: Rows) -> Glance:
    exposures = Exposures(stacks.frames)
    problems = np.where(not_finite(exposures), "NaN or infinity in its pixels", stacks.problems)
    # Only absorption images are screened.
    coarse = (
        exposures.coarse() if exposures.absorption else Exposures({"atoms": np.zeros((len(problems), 1, 1))})
    )
    return Glance([problems], [stacks.parameters], [coarse], [excluded[rows]])
