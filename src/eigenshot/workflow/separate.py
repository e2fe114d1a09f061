"""The verbs of source separation, for Shots or plain arrays."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias

from numpy.typing import ArrayLike

from eigenshot.axes import Axes
from eigenshot.separation import whitening
from eigenshot.separation.blocks import Blocks
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.independent import independent_components
from eigenshot.separation.intake import blocks_of, device_of, moved
from eigenshot.separation.principal import principal_components
from eigenshot.separation.resources import Resources
from eigenshot.separation.stability import Stability, stability_of
from eigenshot.separation.threads import one_blas_thread
from eigenshot.workflow.labels import axes_of, unlabelled

if TYPE_CHECKING:
    from eigenshot.imaging.shots import Shots

Data: TypeAlias = "Shots | ArrayLike | PathLike[str]"


def _opened(data: Data, **resources: Any) -> tuple[Blocks, Axes | None]:
    """The samples, and their labels if they have any."""
    if isinstance(data, str | PathLike | Mapping):
        from eigenshot.workflow.loading import load  # late: plain arrays need not wait for the imaging layer

        data, resources = load(data, **resources), {}
    if isinstance(blocks := getattr(data, "blocks", None), Blocks):
        return moved(blocks, Resources.of(**resources)), data.run.labelled()  # type: ignore[union-attr]
    return blocks_of(unlabelled(data), None, Resources.of(**resources)), axes_of(data)


def _with(result: Decomposition, axes: Axes | None) -> Decomposition:
    return result if axes is None else replace(result, axes=axes)


def pca(
    data: Data,
    n_components: int | None = None,
    *,
    memory: str | int | None = None,
    scheduler: Any = None,
    device: Any = None,
) -> Decomposition:
    """Principal components: the uncorrelated patterns that hold the most variance.

    Choose this to rank and count what varied, or to denoise. The result is exact, or states its `error_bound`.

    Args:
        data: Shots, a path to load them from, or an array with samples along axis 0, real or complex. The array
            may be a memory map, or one of h5py, Zarr, Dask, xarray, PyTorch or CuPy.
        n_components: By default those that stand above the noise, which may be none.
        memory: The most that the process may take, such as "1GB". By default what the machine has free.
        scheduler: A Dask client, or a scheduler's address, to run the passes over the data on.
        device: A GPU to run them on, such as "cuda".
    """
    blocks, axes = _opened(data, memory=memory, scheduler=scheduler, device=device)
    return _with(principal_components(blocks, n_components), axes)


def ica(
    data: Data,
    n_components: int | None = None,
    *,
    method: str = "auto",
    spatial: bool = False,
    seed: int = 0,
    memory: str | int | None = None,
    scheduler: Any = None,
    device: Any = None,
    **settings: Any,
) -> Decomposition:
    """Independent components: the patterns whose weights vary independently of each other.

    Choose this to part causes that PCA mixes. Gaussian sources come back marked as `unresolved`,
    unless they differ in their spectra.

    Args:
        data: As in `pca`, and so are `memory`, `scheduler` and `device`.
        n_components: By default, for images those above the noise, and for sensor data all unless
            a noise floor is evident.
        method: "auto", the most accurate for the data's size; "fastica"; "likelihood"; "pursuit" for few
            samples; or "spectral" for sources that differ in time structure.
        spatial: Make the components' pixels independent, in place of their weights.
        **settings: `max_steps` and `tolerance`; `contrast` and `symmetric` for "fastica"; `prior` for "likelihood".
    """
    blocks, axes = _opened(data, memory=memory, scheduler=scheduler, device=device)
    with one_blas_thread():
        white = _with(whitening.whiten(blocks, n_components), axes)
        return independent_components(
            white, method, seed, spatial=spatial, device=device_of(blocks), **settings
        )


def whiten(
    data: Data,
    n_components: int | None = None,
    *,
    memory: str | int | None = None,
    scheduler: Any = None,
    device: Any = None,
) -> Decomposition:
    """Uncorrelated weights in which the sources have unit variance. Sensor noise comes on top of that.

    `filters` is the whitening matrix and `components` its inverse. The count is that of `ica`.
    """
    blocks, axes = _opened(data, memory=memory, scheduler=scheduler, device=device)
    return _with(whitening.whiten(blocks, n_components), axes)


def stability(result: "Decomposition | Data", *, repeats: int = 20, seed: int = 0) -> Stability:
    """Which components come back across restarts and resampled shots.

    Args:
        result: From `pca` or `ica`. Given data instead, `ica` is run on it first.
    """
    return stability_of(result if isinstance(result, Decomposition) else ica(result), repeats, seed)
