"""`whiten`: uncorrelated weights of unit variance."""

from typing import Unpack

from eigenshot.options import ResourceOptions, spelled_out
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.pca import whitening
from eigenshot.workflow.pca import Data, blocks_and_axes, with_axes


@spelled_out
def whiten(
    data: Data, n_components: int | None = None, **resources: Unpack[ResourceOptions]
) -> Decomposition:
    """Find uncorrelated weights in which the sources have unit variance. Sensor noise comes on top of that.

    Choose this to prepare data for a separation method of your own.

    Args:
        data: Shots, a path to load them from, or an array with samples along axis 0, real or complex. The array
            may be a memory map, or one of h5py, Zarr, Dask, xarray, PyTorch or CuPy.
        n_components: By default as many as `ica` takes.
        **resources: `memory` is the most that the process may take, such as "1GB". `scheduler` is a Dask
            client or its address, and `device` a GPU such as "cuda", to run the passes over the data on.

    Returns:
        A `Decomposition`, whose `filters` `(k, *shape)` are the whitening matrix and `components` its inverse.

    Raises:
        EigenshotError: As `pca` does, or if `n_components` is above the data's rank.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> sources = rng.laplace(size=(5000, 2))
        >>> np.allclose(np.cov(es.whiten(sources @ [[1, 2], [3, 4]]).weights.T), np.eye(2))
        True
    """
    blocks, axes = blocks_and_axes(data, **resources)
    return with_axes(whitening.whiten(blocks, n_components), axes)
