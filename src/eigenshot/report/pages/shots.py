"""Explore: any column against any other, and a small image of every shot."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.imaging.shots import Shots
from eigenshot.physics.causes.parameters import ORDER
from eigenshot.physics.causes.residuals import binned_view
from eigenshot.report.page import Explorer, plottable
from eigenshot.separation.decomposition import Decomposition

THUMBNAIL_BYTES = 2_500_000  # for all shots together


def explorer(
    table: pd.DataFrame,
    first: Sequence[str],
    shots: Shots | None,
    mean: Array,
    basis: Decomposition | None = None,
) -> Explorer:
    """All that varies in the table, led by the columns `first`, and the shots if they are at hand."""
    varying = [
        name
        for name in table.columns
        if name not in ("file", "set_aside") and not name.endswith("_error") and table[name].nunique() > 1
    ]
    names = dict.fromkeys([*(name for name in first if name in varying), *varying])
    values = {name: plottable(table[name]) for name in names} | {ORDER: np.arange(len(table))}
    if shots is None:
        return Explorer(values)
    components = basis.components if basis else np.empty((0, *mean.shape))
    weights = np.nan_to_num(basis.weights) if basis else np.empty((len(table), 0))
    view = binned_view(mean.shape, min(128**2, THUMBNAIL_BYTES // (len(table) + 4 * len(components))))
    left = replace(shots.blocks, used=None).mapped(view.of) - view.of(
        mean
    )  # of shots that were set aside too
    left -= np.tensordot(weights.astype(np.float32), view.of(components), 1)
    return Explorer(values, view.step, view.of(mean), view.of(components), weights, left)
