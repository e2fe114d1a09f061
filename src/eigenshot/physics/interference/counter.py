"""Count the ports of further shots, one by one, as those of an earlier run were counted."""

from __future__ import annotations

from dataclasses import dataclass
from math import hypot

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.blocks import Blocks
from eigenshot.physics.clouds.view import View
from eigenshot.physics.interference.readout import Readout
from eigenshot.physics.lowrank import flat

BACKGROUND_DOUBT = 0.02  # the part of the background under the ports that may have been misjudged


@dataclass(frozen=True, eq=False)
class Counter:
    """A linear read-out: a shot's share of each of the run's patterns, and what that share is worth.

    Attributes:
        corner: The first row and column of the patterns, which are binned by `step`.
        energies: The patterns' squared norms without their noise.
        worth: `(patterns, ports)`. Under dephasing, two more columns give the number times cos φ and sin φ.
        covariance: That of one shot's counts. `phase_error` is the error under dephasing, for the usual `number`.
        left: The energy that the patterns leave of a shot.
        bias: The relative error that the background, the unmixing and uncounted atoms may leave in the fraction's swing.
        contrast: Under dephasing, that of the fringe within the ports.
    """

    corner: Array
    step: int
    patterns: Array
    energies: Array
    worth: Array
    covariance: Array
    phase_error: float
    number: float
    left: float
    bias: float
    contrast: float

    @classmethod
    def of(cls, readout: Readout, phase: Array | None = None, errors: Array | None = None) -> Counter:
        """`phase` and `errors` are those of the filled shots, where dephasing gave them."""
        found, low, filled = readout.populations, readout.low, readout.filled
        scores, known = low.scores[filled], found.counts[filled]
        if phase is not None:
            known = np.column_stack([known, found.number[filled, None] * np.c_[np.cos(phase), np.sin(phase)]])
        worth = np.linalg.lstsq(scores, known)[0]
        misses = (known - scores @ worth) * np.sqrt(len(scores) / max(1, len(scores) - len(worth)))
        ports, number = found.counts.shape[1], float(np.median(found.number))
        left = readout.noise.variance * low.patterns[0].size
        energies = np.sum(flat(low.patterns) ** 2, axis=1)
        under_ports = abs(readout.mean_background[readout.regions > 0].sum()) / found.number.mean()
        return cls(
            corner=readout.view.corner,
            step=readout.view.step,
            patterns=low.patterns.astype(np.float32),
            energies=np.maximum(energies - left, energies / 2),
            worth=worth,
            covariance=found.covariance + misses[:, :ports].T @ misses[:, :ports] / len(scores),
            phase_error=np.nan
            if errors is None
            else float(np.hypot(np.median(errors), misses[:, ports:].std() / number)),
            number=number,
            left=left,
            bias=hypot(BACKGROUND_DOUBT * under_ports, readout.overlap.error, readout.unseen / 2),
            contrast=np.nan
            if readout.fringe is None
            else float(abs(readout.fringe[readout.regions > 0]).sum() / number),
        )

    def read(self, blocks: Blocks) -> tuple[Array, Array, Array]:
        """Each shot's counts, its noise's variance over the earlier run's, and the share of it that is new."""
        view, patterns = (
            View.at(self.corner, self.step, self.patterns.shape[1:], blocks.sample_shape),
            flat(self.patterns),
        )

        def products(images: Array) -> Array:
            images = flat(view.of(images)).astype(float)
            return np.column_stack([images @ patterns.T, np.vecdot(images, images)])

        overlaps, whole = np.split(blocks.mapped(products), [-1], axis=1)
        explained = np.sum(overlaps**2 / np.sum(patterns.astype(float) ** 2, axis=1), axis=1)
        left = whole[:, 0] - explained
        new = np.sqrt((left - 2 * self.left).clip(0) / explained.clip(1e-300))
        return overlaps / self.energies @ self.worth, (left / self.left).clip(1), new
