"""A first look at every shot: which failed, and which few stand for the run when masks are found."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.compute.batches import Stream
from eigenshot.compute.file_arrays import Rows
from eigenshot.imaging.exposure import COARSE_PIXELS, Exposures
from eigenshot.imaging.screening import fingerprints, not_finite, screen, with_repeats
from eigenshot.reading.stacks import Stacks

EXAMPLES = 256  # shots, spread over the run, that tell what is usual in it
MOST_STRAYS = 64  # further ones, which have atoms where those have none
STRAY = 2.0  # times as far above a pixel's median as any example gets


class Glance(NamedTuple):
    """What a first look finds, with an entry for each batch."""

    problems: list[Array]
    parameters: list[pd.DataFrame]
    coarse: list[Exposures]


class Verdicts(NamedTuple):
    """What screening finds, with an entry for each batch but a fingerprint for each shot."""

    problems: list[Array]
    reasons: list[Array]
    strayness: list[Array]
    parameters: list[pd.DataFrame]
    fingerprints: list[int]


@dataclass(frozen=True)
class Survey:
    """An entry for each shot.

    Attributes:
        problems: Why it gives no image, or "".
        reasons: Why it should be set aside, or "".
        strayness: How far it gets beyond the examples, in any pixel.
        coarse: All shots at low resolution, if they are few.
    """

    problems: Array
    reasons: Array
    parameters: pd.DataFrame
    strayness: Array
    coarse: Exposures | None

    @classmethod
    def of(cls, shots: Stream[Stacks]) -> Survey:
        shots = shots.with_footprint(8 * 4 * COARSE_PIXELS)  # about eight coarse copies
        problems, parameters, coarse = _glance(shots, _stratified(np.arange(shots.length)))
        usual: dict[str, Any] = {}
        reasons = screen(coarse, problems == "", usual)
        if shots.length <= EXAMPLES:
            reasons = with_repeats(np.where(problems == "", reasons, problems), fingerprints(coarse), usual)
            return cls(problems, reasons, parameters, np.zeros(shots.length), coarse)

        sound = (problems == "") & (reasons == "")
        shadows = _shadows(coarse)[sound if sound.any() else ~sound]
        middle, reach = np.median(shadows, axis=0), shadows.max(axis=0)
        reach = np.maximum(reach - middle, np.median(reach - middle)).clip(1e-30)
        del coarse, shadows

        def kernel(stacks: Stacks, rows: Rows) -> Verdicts:
            (problems,), (parameters,), (coarse,) = _look(stacks, rows)
            reasons = np.where(problems == "", screen(coarse, problems == "", dict(usual)), problems)
            strayness = ((_shadows(coarse) - middle) / reach).max(axis=1)
            return Verdicts([problems], [reasons], [strayness], [parameters], fingerprints(coarse))

        *columns, tables, prints = shots.sweep(kernel)
        problems, reasons, strayness = map(np.concatenate, columns)
        return cls(
            problems,
            with_repeats(reasons, prints, usual),
            pd.concat(tables, ignore_index=True),
            strayness,
            None,
        )

    def examples(self, shots: Stream[Stacks], used: Array) -> tuple[Array, Exposures]:
        """Those of the used shots that masks are found from, and their coarse frames."""
        candidates = np.flatnonzero(used)
        if self.coarse is not None:
            return candidates, self.coarse.select(slice(None) if used.all() else used)
        strays = candidates[np.argsort(-self.strayness[used], kind="stable")[:MOST_STRAYS]]
        chosen = np.union1d(_stratified(candidates), strays[self.strayness[strays] > STRAY])
        return chosen, _glance(shots, chosen)[2]


def _stratified(shots: Array) -> Array:
    """One from each stretch, at random: even steps might meet a scan at the same point each time."""
    if len(shots) <= EXAMPLES:
        return shots
    edges = len(shots) * np.arange(EXAMPLES + 1) // EXAMPLES
    return np.asarray(shots[np.random.default_rng(0).integers(edges[:-1], edges[1:])])


def _glance(shots: Stream[Stacks], chosen: Array) -> tuple[Array, pd.DataFrame, Exposures]:
    problems, tables, coarse = shots.sweep(_look, shots.batches_with(chosen))
    return np.concatenate(problems), pd.concat(tables, ignore_index=True), Exposures.joined(coarse)


def _look(stacks: Stacks, _: Rows) -> Glance:
    exposures = Exposures(stacks.frames)
    problems = np.where(not_finite(exposures), "NaN or infinity in its pixels", stacks.problems)
    return Glance([problems], [stacks.parameters], [exposures.coarse()])


def _shadows(coarse: Exposures) -> Array:
    """Images in which atoms are positive, binned once more. They need no mask and no logarithm."""
    small = coarse.binned(min(2, *coarse.shape[1:]))
    with np.errstate(invalid="ignore"):  # from shots that hold NaN, which are set aside
        shadows = small.light("atoms")
        if small.absorption:
            probe = small.light("probe")
            shadows = probe * (shadows.sum(axis=1) / probe.sum(axis=1).clip(1e-9))[:, None] - shadows
    return np.nan_to_num(shadows, copy=False, posinf=0, neginf=0)
