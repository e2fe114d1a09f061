"""The named modes of a run, as a table and as a linear basis of images."""

from dataclasses import replace

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.compute.devices import on_host
from eigenshot.compute.products import combine_samples
from eigenshot.imaging.shots import Shots
from eigenshot.physics.causes.building import Built
from eigenshot.physics.causes.model import ShotModel
from eigenshot.physics.causes.regression import true_spread
from eigenshot.physics.lowrank import flat
from eigenshot.physics.weighted import noise_scale
from eigenshot.separation.decomposition import Decomposition

SHAKY = 0.7  # the stability below which a mode is as much noise as signal


def mode_rows(built: Built, sound_weights: Array, driven: Array) -> pd.DataFrame:
    """Describe every quantity and pattern of a model, whether it varies or not. `driven` is the rms that parameters explain."""
    model, rows = built.model, []
    for quantity, values, least in zip(model.quantities, sound_weights.T, driven, strict=False):
        errors = quantity.errors(built.fitted.coordinates)
        rms, rms_error, noise = true_spread(values, errors)
        rms = rms if quantity.varies else max(rms, least)
        rows.append(
            (
                quantity.label,
                quantity.detail,
                rms,
                rms_error,
                noise,
                quantity.unit,
                rms / np.hypot(rms, noise + 1e-300),
                quantity.column,
            )
        )
    for label, unit, stability in zip(built.labels, model.pattern_units, built.repeatability, strict=True):
        rows.append(
            (
                label,
                "",
                unit,
                unit / np.sqrt(2 * len(sound_weights)),
                np.nan,
                "OD" if label == "fringe" else "σ",
                stability,
                "",
            )
        )
    columns = {
        "label": str,
        "detail": str,
        "rms": float,
        "rms_error": float,
        "noise": float,
        "unit": str,
        "stability": float,
        "column": str,
    }
    return pd.DataFrame(rows, columns=list(columns)).astype(columns).assign(secondary=False)


def linear_basis(
    model: ShotModel, weights: Array, rms: Array, shots: Shots, pca: Decomposition
) -> Decomposition:
    """Make each mode's image: what a weight of 1 adds to the usual shot, for the weights of the shots in use.

    Their `rms` is without the noise of near-empty shots.
    """
    count, shape, mean = weights.shape[1], pca.mean.shape, pca.mean
    components = np.zeros((count, mean.size), np.float32)
    if model.aligned:
        model = replace(model, quantities=tuple(replace(each, varies=True) for each in model.quantities))
        steps = 0.05 * weights.std(axis=0) + 1e-300
        start = (
            np.zeros((2 * count + 1, size)) for size in (len(model.quantities[0].filter), len(model.filters))
        )
        changes = np.vstack([np.zeros(count), np.diag(steps), -np.diag(steps)])
        drawn = model.render(*model.changed(next(start), next(start), changes)) * shots.mask
        mean = drawn[0]
        components[:] = flat(drawn[1 : count + 1] - drawn[count + 1 :]) / (2 * steps[:, None])
    # What the model does not draw, since it is faint or the clouds hardly move, is regressed on the images.
    if (undrawn := ~components.any(axis=1)).any():
        centred = (weights - weights.mean(axis=0)) / (scales := weights.std(axis=0) + 1e-300)
        inverse = (np.linalg.pinv(centred, rtol=1e-3) / scales[:, None]).astype(np.float32)
        components[undrawn] = on_host(combine_samples(shots.blocks, inverse[undrawn], pca.mean.ravel()))
    if not model.aligned:
        mean = mean - (weights.mean(axis=0).astype(np.float32) @ components).reshape(shape)
    weighted = components * noise_scale(shots.run, mean).ravel() ** 2
    gram = (weighted @ components.T).astype(float)
    lengths = np.sqrt(gram.diagonal()) + 1e-300
    filters = (
        np.linalg.pinv(gram / lengths / lengths[:, None], rtol=1e-5) / lengths / lengths[:, None]
    ).astype(np.float32) @ weighted
    # Modes may be correlated, and a large motion is not linear, so together they may seem to hold more than all.
    variances = (rms * lengths) ** 2
    variances *= min(1, max(pca.variances.sum(), 0.01 * pca.total_variance) / (variances.sum() + 1e-300))
    return replace(
        pca,
        method="named",
        mean=mean,
        components=components.reshape(count, *shape),
        filters=filters.reshape(count, *shape),
        weights=shots.blocks.with_nan_rows(weights),
        variances=variances,
        unresolved=np.zeros(count, bool),
    )
