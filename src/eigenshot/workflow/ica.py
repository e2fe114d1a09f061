"""`ica`: the independent components of shots or of any array."""

from typing import Unpack

from eigenshot.compute.inputs import device_of
from eigenshot.compute.threads import one_blas_thread
from eigenshot.options import ResourceOptions, number, spelled_out, stated
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.ica.independent import independent_components
from eigenshot.separation.ica.methods.likelihood import Prior
from eigenshot.separation.pca import whitening
from eigenshot.workflow.pca import Data, blocks_and_axes, with_axes


@spelled_out
def ica(
    data: Data,
    n_components: int | None = None,
    *,
    method: str = "auto",
    spatial: bool = False,
    seed: int = 0,
    max_steps: int | None = None,
    tolerance: float | None = None,
    contrast: str | None = None,
    symmetric: bool | None = None,
    prior: Prior = None,
    **resources: Unpack[ResourceOptions],
) -> Decomposition:
    """Find the independent components: the patterns whose weights vary independently of each other.

    Choose this to part causes that PCA mixes. Gaussian sources come back marked as `unresolved`,
    unless they differ in their spectra.

    Args:
        data: Shots, a path to load them from, or an array with samples along axis 0, real or complex. The array
            may be a memory map, or one of h5py, Zarr, Dask, xarray, PyTorch or CuPy.
        n_components: By default, for images those above the noise, and for sensor data all unless
            a noise floor is evident.
        method: "auto", the most accurate for the data's size; "fastica"; "likelihood"; "pursuit" for few
            samples; or "spectral" for sources that differ in time structure.
        spatial: Make the components' pixels independent, in place of their weights.
        seed: That of the search's random start.
        max_steps: The most steps of the iteration.
        tolerance: The size of a step at which it stops: in standard errors for "likelihood", and as
            1 − |cos| of the angle for "fastica". "auto" hands it to the method that it picks.
        contrast: For "fastica": "negentropy", the default, or "kurtosis".
        symmetric: For "fastica": False finds one source at a time.
        prior: For "likelihood": "laplace", "logistic", "student", "bounded", "bimodal", or a function
            that gives −p′/p. By default a density is fitted to each source.
        **resources: `memory` is the most that the process may take, such as "1GB". `scheduler` is a Dask
            client or its address, and `device` a GPU such as "cuda", to run the passes over the data on.

    Returns:
        A `Decomposition`, with `components` `(k, *shape)` and `weights` `(samples, k)`. The weights have variance 1.

    Raises:
        EigenshotError: As `pca` does, if a source has under 3 samples, or if a setting is not the method's.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> sources = rng.laplace(size=(5000, 2))
        >>> mixing = np.array([[1.0, 0.5], [0.4, 1.0]])
        >>> result = es.ica(sources @ mixing.T)
        >>> es.measures.amari_index(result.components.T, mixing) < 0.05
        True
    """
    settings = {
        "max_steps": max_steps,
        "tolerance": tolerance,
        "contrast": contrast,
        "symmetric": symmetric,
        "prior": prior,
    }
    number(1e-300, 1e300).check("tolerance", tolerance)
    blocks, axes = blocks_and_axes(data, **resources)
    with one_blas_thread():
        white = with_axes(whitening.whiten(blocks, n_components), axes)
        return independent_components(
            white, method, seed, spatial=spatial, device=device_of(blocks), **stated(settings)
        )
