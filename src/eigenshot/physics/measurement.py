"""New shots, measured in a saved basis."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError
from eigenshot.imaging.shots import Shots
from eigenshot.physics.analysis import Analysis, InModes
from eigenshot.physics.causes.residuals import linear_misfits
from eigenshot.physics.causes.usual import Coordinates
from eigenshot.physics.comparison import compare_tables, significant
from eigenshot.result import along

MARGIN = 1.4  # over the worst that the basis left of its own shots
FEW_SHOTS = 20  # the margin is doubled for a basis of so many
FURTHEST = 6  # standard deviations of a weight


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Measurement(InModes):
    """New shots in a saved basis, with the attributes of `InModes` too.

    Attributes:
        novelty: Each shot's misfit over the most that the basis should leave.
        changes: The means and spreads that differ from the saved run's, as in `Comparison.changes`.
    """

    novelty: Array = along("shot")
    changes: pd.DataFrame

    @property
    def weights(self) -> Array:
        """`(shots, modes)`, in each mode's unit and from the saved mean."""
        return self.modes.weights


def measure_in(analysis: Analysis, shots: Shots) -> Measurement:
    """Measure shots in the modes of an analysis. Their clouds must have been told apart by its regions."""
    basis = analysis.modes
    if shots.mask.shape != basis.mean.shape:
        raise EigenshotError(
            f"the new images have shape {shots.mask.shape} and the saved ones {basis.mean.shape}: give shots of the same camera"
        )
    coordinates = patterns = None
    moved = np.full(len(shots), "", object)
    if analysis.model:
        fitted = analysis.model.fit(shots)
        weights = analysis.model.all_weights(fitted.coordinates.values, fitted.patterns)[
            :, analysis.model.order
        ]
        moved[shots.run.used] = _beyond_steady_measures(analysis, fitted.coordinates)
        left, model = fitted.misfits, fitted.model_sizes
        coordinates, patterns = map(shots.blocks.with_nan_rows, (fitted.coordinates.values, fitted.patterns))
    else:
        weights = basis.weights_of(shots.blocks).astype(float)
        left, model = linear_misfits(shots.blocks, basis, weights)
    weights, left, model = map(shots.blocks.with_nan_rows, (weights, left, model))
    # A basis fits its own shots better than new ones, by the share of them that it has components.
    saved = np.isfinite(analysis.misfits[:, 0]).sum()
    share = (len(analysis.model.images) if analysis.model else len(basis.variances) + 1) / saved
    usual = np.nanquantile(analysis.misfits, 0.98, axis=0) * np.sqrt((1 + share) / max(1 - share, 0.05))
    if analysis.run.noise and shots.run.noise:  # more noise is no new pattern
        variances = [np.median(run.empty_variance()[run.mask][::101]) for run in (shots.run, analysis.run)]
        usual *= max(1, np.sqrt(variances[0] / (variances[1] + 1e-30)))
    # A short run also misses weak modes, such as products of two causes. They show most in shots far from the mean.
    limit = np.hypot(MARGIN * (1 + FEW_SHOTS / saved) * usual, model / np.sqrt(saved))
    novelty = np.max(left / (limit + 1e-6 * abs(basis.mean).max()), axis=1)
    middle = np.nanmean(basis.weights, axis=0)
    reach = np.maximum(
        FURTHEST * np.nanstd(basis.weights, axis=0, ddof=1),
        1.5 * np.nanmax(abs(basis.weights - middle), axis=0),
    )
    far = (abs(weights - middle) > reach) & ~analysis.mode_table["secondary"].to_numpy()
    flags = tuple(
        f"its {analysis.labels[row.argmax()]} is far outside the saved range"
        if row.any()
        else odd or "it has a pattern that the basis lacks" * bool(new > 1)
        for new, row, odd in zip(novelty, far, moved, strict=True)
    )
    return Measurement(
        modes=replace(basis, weights=weights),
        mode_table=analysis.mode_table,
        misfits=left,
        run=shots.run,
        shots=shots,
        novelty=novelty,
        flags=flags,
        model=analysis.model,
        coordinates=coordinates,
        patterns=patterns,
        changes=significant(
            compare_tables(analysis.run, analysis.run.used & ~analysis.flagged, shots.run, shots.run.used)
        ),
    )


def _beyond_steady_measures(analysis: Analysis, found: Coordinates) -> Array:
    """Flag the shots in which a measure has moved that was steady in the saved run, and so is no mode."""
    assert analysis.model and analysis.coordinates is not None
    flags = np.full(len(found.values), "", object)
    for index, quantity in enumerate(analysis.model.quantities):
        saved, errors = analysis.coordinates @ quantity.filter, quantity.errors(found)
        reach = FURTHEST * np.hypot(np.hypot(np.nanstd(saved), errors), 3 * quantity.accuracy)
        if index not in analysis.model.order:
            far = abs(found.values @ quantity.filter - np.nanmean(saved)) > reach
            flags[far] = f"its {quantity.label} is far outside the saved range"
    return flags
