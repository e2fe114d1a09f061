"""New shots, measured in a saved basis."""

from dataclasses import dataclass, replace

import numpy as np

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError
from eigenshot.imaging.shots import Shots
from eigenshot.physics.analysis import Analysis, InModes
from eigenshot.physics.causes.residuals import misfits
from eigenshot.result import along

MARGIN = 1.4  # over the worst that the basis left of its own shots
FEW_SHOTS = 20  # the margin is doubled for a basis of so many
FURTHEST = 6  # standard deviations of a weight


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Measurement(InModes):
    """New shots in a saved basis, with the attributes of `InModes` too.

    Attributes:
        novelty: Each shot's misfit over the most that the basis should leave.
        flags: For each shot, why the basis no longer describes it, or "".
    """

    novelty: Array = along("shot")
    flags: tuple[str, ...] = along("shot")

    @property
    def weights(self) -> Array:
        """`(shots, modes)`, in each mode's unit and from the saved mean."""
        return self.modes.weights

    @property
    def flagged(self) -> Array:
        """True for each shot that has a flag."""
        return np.array([flag != "" for flag in self.flags])


def measure_in(analysis: Analysis, shots: Shots) -> Measurement:
    basis = analysis.modes
    if shots.mask.shape != basis.mean.shape:
        raise EigenshotError(
            f"the new images have shape {shots.mask.shape} and the saved ones {basis.mean.shape}: give shots of the same camera"
        )
    weights = basis.weights_of(shots.blocks).astype(float)
    found = misfits(shots.blocks, basis, weights)
    left, model = (
        shots.blocks.with_nan_rows(np.concatenate(s)) for s in (found.residual_sizes, found.model_sizes)
    )
    weights = shots.blocks.with_nan_rows(weights)
    # A basis fits its own shots better than new ones, by the share of them that it has components.
    saved = basis.used.sum()
    fitted = (len(basis.variances) + 1) / saved
    usual = np.nanquantile(analysis.misfits, 0.98, axis=0) * np.sqrt((1 + fitted) / max(1 - fitted, 0.05))
    # A short run also misses weak modes, such as products of two causes. They show most in shots far from the mean.
    limit = np.hypot(MARGIN * (1 + FEW_SHOTS / saved) * usual, model / np.sqrt(saved))
    novelty = np.max(left / (limit + 1e-6 * abs(basis.mean).max()), axis=1)
    reach = np.maximum(
        FURTHEST * analysis.mode_table["rms"].to_numpy(), 1.5 * np.nanmax(abs(basis.weights), axis=0)
    )
    far = (abs(weights) > reach) & ~analysis.mode_table["secondary"].to_numpy()
    flags = tuple(
        "it has a pattern that the basis lacks"
        if new > 1
        else f"its {analysis.labels[row.argmax()]} is far outside the saved range"
        if row.any()
        else ""
        for new, row in zip(novelty, far, strict=True)
    )
    return Measurement(
        modes=replace(basis, weights=weights),
        mode_table=analysis.mode_table,
        misfits=left,
        run=shots.run,
        shots=shots,
        novelty=novelty,
        flags=flags,
    )
