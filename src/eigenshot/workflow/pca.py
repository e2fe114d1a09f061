"""`pca`: the principal components of shots or of any array."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

from numpy.typing import ArrayLike

from eigenshot.axes import Axes
from eigenshot.compute.blocks import Blocks
from eigenshot.compute.inputs import blocks_of, with_resources
from eigenshot.compute.resources import Resources
from eigenshot.options import ResourceOptions, spelled_out
from eigenshot.reading.labelled import axes_of, unlabelled
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.pca.principal import principal_components

if TYPE_CHECKING:
    from eigenshot.imaging.shots import Shots

Data: TypeAlias = "Shots | ArrayLike | PathLike[str]"


def blocks_and_axes(data: Data, **resources: Any) -> tuple[Blocks, Axes | None]:
    """The samples, and their labels if they have any."""
    if isinstance(data, str | PathLike | Mapping):
        from eigenshot.workflow.load import load  # late: plain arrays need not wait for the imaging layer

        data, resources = load(data, **resources), {}
    if isinstance(blocks := getattr(data, "blocks", None), Blocks):
        return with_resources(blocks, Resources.of(**resources)), data.run.labelled()  # type: ignore[union-attr]
    return blocks_of(unlabelled(data), None, Resources.of(**resources)), axes_of(data)


def with_axes(result: Decomposition, axes: Axes | None) -> Decomposition:
    return result if axes is None else replace(result, axes=axes)


@spelled_out
def pca(data: Data, n_components: int | None = None, **resources: Unpack[ResourceOptions]) -> Decomposition:
    """Find the principal components: the uncorrelated patterns that hold the most variance.

    Choose this to rank and count what varied, or to denoise. The result is exact, or states its `error_bound`.

    Args:
        data: Shots, a path to load them from, or an array with samples along axis 0, real or complex. The array
            may be a memory map, or one of h5py, Zarr, Dask, xarray, PyTorch or CuPy.
        n_components: By default those that stand above the noise, which may be none.
        **resources: `memory` is the most that the process may take, such as "1GB". `scheduler` is a Dask
            client or its address, and `device` a GPU such as "cuda", to run the passes over the data on.

    Returns:
        A `Decomposition`, with `components` `(k, *shape)` and `weights` `(samples, k)`. The weights carry the data's unit.

    Raises:
        EigenshotError: If the data has under 3 samples, is constant, or holds NaN or masked values.

    Examples:
        >>> result = es.pca(es.simulate(40).images, 2)
        >>> result.components.shape, result.weights.shape
        ((2, 64, 192), (40, 2))
    """
    blocks, axes = blocks_and_axes(data, **resources)
    return with_axes(principal_components(blocks, n_components), axes)
