"""A first look at every shot: which failed, and what was logged."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.compute.batches import Stream
from eigenshot.imaging.exposure import COARSE_PIXELS, Exposures
from eigenshot.imaging.screening import fingerprints, not_finite, screen, with_repeats
from eigenshot.reading.stacks import Stacks

COARSE_BYTES = 8 * 4 * COARSE_PIXELS  # that screening takes for a shot: about eight coarse copies


@dataclass(frozen=True)
class Survey:
    """What screening finds in some shots. Those of two batches add up to that of both.

    Attributes:
        problems: Why each shot gives no image, or "".
        faults: Why it should be set aside, whatever the shot before it, or "".
        usual: What the shots were judged by.
    """

    problems: Array
    faults: Array
    parameters: list[pd.DataFrame]
    fingerprints: Array
    usual: dict[str, Any]

    @classmethod
    def of(cls, shots: Stream[Stacks], excluded: Array) -> Survey:
        """Judge a few shots by what is usual among them. The `excluded` ones have no say in that."""
        glances = shots.with_footprint(COARSE_BYTES).collect(_glance)
        return _judged(glances, excluded, {})

    def of_more(self, stacks: Stacks, excluded: Array) -> Survey:
        """Judge further shots as these were."""
        return _judged([_glance(stacks)], excluded, dict(self.usual))

    def __add__(self, other: Survey) -> Survey:
        return Survey(
            np.r_[self.problems, other.problems],
            np.r_[self.faults, other.faults],
            self.parameters + other.parameters,
            np.r_[self.fingerprints, other.fingerprints],
            self.usual,
        )

    def select(self, rows: slice) -> Survey:
        return Survey(
            self.problems[rows], self.faults[rows], [self.table[rows]], self.fingerprints[rows], self.usual
        )

    @cached_property
    def table(self) -> pd.DataFrame:
        """The parameters, with a row a shot."""
        return pd.concat(self.parameters, ignore_index=True)

    @property
    def reasons(self) -> Array:
        """Why each shot should be set aside, or ""."""
        return with_repeats(self.faults, self.fingerprints, self.usual)


class Glance(NamedTuple):
    problems: Array
    parameters: pd.DataFrame
    coarse: Exposures


def stratified(shots: Array, count: int) -> Array:
    """Pick one shot at random from each of so many stretches: even steps might meet a scan at the same point."""
    if len(shots) <= count:
        return shots
    edges = len(shots) * np.arange(count + 1) // count
    return np.asarray(shots[np.random.default_rng(0).integers(edges[:-1], edges[1:])])


def _glance(stacks: Stacks) -> Glance:
    exposures = Exposures(stacks.frames)
    problems = np.where(not_finite(exposures), "NaN or infinity in its pixels", stacks.problems)
    # Only absorption images are screened.
    coarse = (
        exposures.coarse() if exposures.absorption else Exposures({"atoms": np.zeros((len(problems), 1, 1))})
    )
    return Glance(problems, stacks.parameters, coarse)


def _judged(glances: list[Glance], excluded: Array, usual: dict[str, Any]) -> Survey:
    problems = np.concatenate([glance.problems for glance in glances])
    coarse = Exposures.joined([glance.coarse for glance in glances])
    faults = np.where(problems == "", screen(coarse, (problems == "") & ~excluded, usual), problems)
    return Survey(
        problems, faults, [glance.parameters for glance in glances], np.array(fingerprints(coarse)), usual
    )
