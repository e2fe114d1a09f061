"""The verbs of source separation, for Shots or plain arrays."""

from typing import TYPE_CHECKING, Any, TypeAlias

from numpy.typing import ArrayLike

from eigenshot.separation import whitening
from eigenshot.separation.blocks import Blocks
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.independent import independent_components
from eigenshot.separation.principal import principal_components
from eigenshot.separation.stability import Stability, stability_of
from eigenshot.separation.threads import one_blas_thread

if TYPE_CHECKING:
    from eigenshot.imaging.shots import Shots

Data: TypeAlias = "Shots | ArrayLike"


def blocks_of(data: Data) -> Blocks:
    # By attribute, so that plain arrays need not wait for the imaging layer's imports.
    blocks = getattr(data, "blocks", None)
    return blocks if isinstance(blocks, Blocks) else Blocks.of(data)  # type: ignore[arg-type]


def pca(data: Data, n_components: int | None = None) -> Decomposition:
    """Principal components: the uncorrelated patterns that hold the most variance.

    Choose this to rank and count what varied, or to denoise. The result is exact.

    Args:
        data: Shots, or an array with samples along axis 0, real or complex.
        n_components: By default those that stand above the noise, which may be none.
    """
    return principal_components(blocks_of(data), n_components)


def ica(
    data: Data,
    n_components: int | None = None,
    *,
    method: str = "auto",
    spatial: bool = False,
    seed: int = 0,
    **settings: Any,
) -> Decomposition:
    """Independent components: the patterns whose weights vary independently of each other.

    Choose this to part causes that PCA mixes. Gaussian sources come back marked as `unresolved`,
    unless they differ in their spectra.

    Args:
        data: Shots, or an array with samples along axis 0, real or complex.
        n_components: By default, for images those above the noise, and for sensor data all unless
            a noise floor is evident.
        method: "auto", the most accurate for the data's size; "fastica"; "likelihood"; "pursuit" for few
            samples; or "spectral" for sources that differ in time structure.
        spatial: Make the components' pixels independent, in place of their weights.
        **settings: `max_steps` and `tolerance`; `contrast` and `symmetric` for "fastica"; `prior` for "likelihood".
    """
    with one_blas_thread():
        white = whitening.whiten(blocks_of(data), n_components)
        return independent_components(white, method, seed, spatial=spatial, **settings)


def whiten(data: Data, n_components: int | None = None) -> Decomposition:
    """Uncorrelated weights in which the sources have unit variance. Sensor noise comes on top of that.

    `filters` is the whitening matrix and `components` its inverse. The count is that of `ica`.
    """
    return whitening.whiten(blocks_of(data), n_components)


def stability(result: "Decomposition | Data", *, repeats: int = 20, seed: int = 0) -> Stability:
    """Which components come back across restarts and resampled shots.

    Args:
        result: From `pca` or `ica`. Given data instead, `ica` is run on it first.
    """
    return stability_of(result if isinstance(result, Decomposition) else ica(result), repeats, seed)
