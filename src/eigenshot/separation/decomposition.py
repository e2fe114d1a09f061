"""The result of PCA and ICA: a mean, components, and each sample's weights on them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eigenshot.arrays import Array
from eigenshot.axes import Axes, is_labelled
from eigenshot.compute.blocks import Blocks
from eigenshot.compute.inputs import as_array, as_numbers, blocks_of
from eigenshot.compute.products import project_samples
from eigenshot.compute.resources import Resources
from eigenshot.errors import EigenshotError
from eigenshot.result import Result, along


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Decomposition(Result):
    """A mean, k components and their weights: `data ≈ mean + np.tensordot(weights, components, 1)`.

    Attributes:
        method: "pca", or the ICA method that was used.
        mean: Shaped as one sample.
        components: `(k, *shape)`. Of unit length in PCA; in ICA they carry the sources' strength.
        weights: `(samples, k)`. Of unit variance in ICA. NaN for shots that were set aside.
        variances: `(k,)`, of each component's part of the data, summed over pixels or channels.
        filters: `(k, *shape)`. A weight is the sum of filter × (sample − mean).
        noise_variance: Shaped as one sample: what the components leave unexplained.
        spectrum: The variances of all principal components that were computed.
        noise_floor: The largest variance that noise alone would give. NaN if it was not estimated.
        total_variance: Summed over pixels or channels.
        unresolved: `(k,)`, True for Gaussian sources that ICA can't tell apart. They come last, and only
            their sum means something.
        components_error: Standard errors of the components, from the method "likelihood".
        spatial: The components' pixels are independent, in place of their weights.
        error_bound: On the variances' relative error, where they were found by iteration. Else 0.
        converged: False if the iteration ran out of steps.
        axes: The names and coordinates of labelled data, for `to_xarray`.
    """

    method: str
    mean: Array = along("*")
    components: Array = along("component *")
    weights: Array = along("shot component")
    variances: Array = along("component")
    filters: Array = along("component *")
    noise_variance: Array = along("*")
    spectrum: Array = along("rank")
    noise_floor: float
    total_variance: float
    unresolved: Array = along("component")
    components_error: Array | None = along("component *", default=None)
    spatial: bool = False
    error_bound: float = 0.0
    converged: bool = True
    axes: Axes | None = None

    @property
    def used(self) -> Array:
        """Which samples took part in the fit."""
        return np.asarray(np.isfinite(self.weights).all(axis=1))

    @property
    def samples_per_component(self) -> float:
        """ICA separates reliably from about 10, and fails at 5."""
        return float(self.used.sum() / max(1, len(self.components)))

    def project(self, new: ArrayLike, *, memory: str | int | None = None) -> Array:
        """The weights of new samples, `(samples, k)`, or of one sample, `(k,)`. `memory` is as in `pca`."""
        data: Any = self.axes.arranged(new) if self.axes else new
        samples, shape = as_array(data.data if is_labelled(data) else data, "new"), self.mean.shape
        if tuple(samples.shape) == shape:
            return self.project(as_numbers(samples, "new")[None])[0]  # type: ignore[no-any-return]
        if tuple(samples.shape[1:]) != shape:
            raise EigenshotError(
                f"new has shape {tuple(samples.shape)}: give samples of shape {shape}, as in the fit"
            )
        return self.weights_of(blocks_of(samples, None, Resources.of(memory)))

    def weights_of(self, blocks: Blocks) -> Array:
        """Compute the weights of the samples that are in use, `(samples, k)`."""
        return project_samples(blocks, self.filters.reshape(-1, blocks.features), self.mean.ravel()).T

    def reconstruct(
        self, keep: int | Sequence[int] | Array | None = None, *, weights: Array | None = None
    ) -> Array:
        """The samples, rebuilt from the mean and some components.

        Args:
            keep: The components to use, as an index, indices or a boolean mask. All by default.
            weights: Those of other samples, from `project`. The fitted samples' by default.
        """
        chosen = np.zeros(len(self.components), bool)
        try:
            chosen[slice(None) if keep is None else keep] = True
        except IndexError as error:
            raise EigenshotError(f"keep is {keep!r}: give component indices below {len(chosen)}") from error
        weights = self.weights if weights is None else weights
        rebuilt = np.tensordot(weights[..., chosen], self.components[chosen], 1)
        rebuilt += self.mean
        rebuilt[np.isnan(weights).any(axis=-1)] = np.nan
        return rebuilt
