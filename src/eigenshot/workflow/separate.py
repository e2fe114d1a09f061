"""The verbs of source separation, for Shots or plain arrays."""

from typing import TYPE_CHECKING, TypeAlias

from numpy.typing import ArrayLike

from eigenshot.separation.blocks import Blocks
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.independent import independent_components
from eigenshot.separation.principal import principal_components
from eigenshot.separation.stability import Stability, stability_of
from eigenshot.separation.whitening import whiten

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


def ica(data: Data, n_components: int | None = None, *, method: str = "auto", seed: int = 0) -> Decomposition:
    """Independent components: the patterns whose weights vary independently of each other.

    Choose this to part causes that PCA mixes. At most one of them may be Gaussian.

    Args:
        data: Shots, or an array with samples along axis 0.
        n_components: By default as many as stand above the noise.
    """
    return independent_components(whiten(blocks_of(data), n_components), method, seed)


def stability(result: "Decomposition | Data", *, repeats: int = 20, seed: int = 0) -> Stability:
    """Which components come back across restarts and resampled shots.

    Args:
        result: From `pca` or `ica`. Given data instead, `ica` is run on it first.
    """
    return stability_of(result if isinstance(result, Decomposition) else ica(result), repeats, seed)
