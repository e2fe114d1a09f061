"""PCA and ICA as scikit-learn transformers. Only this module needs scikit-learn."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, check_random_state, validate_data

from eigenshot.arrays import Array
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.pca.principal import FEWEST_SAMPLES
from eigenshot.workflow.ica import ica
from eigenshot.workflow.pca import pca

__all__ = ["ICA", "PCA"]

FLOATS = [np.float64, np.float32]


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """As in scikit-learn, `components_` maps data to weights. The whole result is `decomposition_`."""

    def _decompose(self, X: Array) -> Decomposition:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Decompose `(samples, features)`. `y` is ignored."""
        result = self._decompose(validate_data(self, X, dtype=FLOATS, ensure_min_samples=FEWEST_SAMPLES))
        self.decomposition_, self.mean_ = result, result.mean
        self.components_, self.mixing_ = result.filters, result.components.T
        self.explained_variance_ = result.variances
        self.explained_variance_ratio_ = result.variances / result.total_variance
        self.n_components_ = self._n_features_out = len(result.variances)
        return self

    def fit_transform(self, X: ArrayLike, y: object = None) -> Array:
        """Fit, and give the weights of these samples."""
        return self.fit(X).decomposition_.weights.copy()

    def transform(self, X: ArrayLike) -> Array:
        """The weights of new samples, `(samples, components)`."""
        check_is_fitted(self)
        return self.decomposition_.project(validate_data(self, X, dtype=FLOATS, reset=False))

    def inverse_transform(self, X: ArrayLike) -> Array:
        """The samples that these weights stand for."""
        check_is_fitted(self)
        return self.decomposition_.reconstruct(weights=check_array(X, dtype=FLOATS))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class PCA(_Transformer):
    """`eigenshot.pca`. `n_components` is a number, None for all, or "auto" for those above the noise."""

    def __init__(self, n_components: int | str | None = None) -> None:
        self.n_components = n_components

    def _decompose(self, X: Array) -> Decomposition:
        count: Any = min(len(X) - 1, X.shape[1]) if self.n_components is None else self.n_components
        return pca(X, None if count == "auto" else count)


class ICA(_Transformer):
    """`eigenshot.ica`. With no `n_components` it keeps all sources but an evident noise floor."""

    def __init__(
        self, n_components: int | None = None, *, method: str = "auto", random_state: Any = 0
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.random_state = random_state

    def _decompose(self, X: Array) -> Decomposition:
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        return ica(X, self.n_components, method=self.method, seed=seed)
