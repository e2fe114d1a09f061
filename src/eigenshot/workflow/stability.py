"""`stability`: which components come back in resampled data."""

from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.stability import Stability, stability_of
from eigenshot.workflow.ica import ica
from eigenshot.workflow.pca import Data


def stability(result: "Decomposition | Data", *, repeats: int = 20, seed: int = 0) -> Stability:
    """Test which components come back across restarts and resampled shots.

    Choose this before you interpret a component: a search that converged need not be repeatable.

    Args:
        result: From `pca` or `ica`. Given data instead, `ica` is run on it first.
        repeats: How often the samples are drawn again.
        seed: That of the draws.

    Returns:
        A `Stability`, whose `scores` from 0 to 1 and `stable` are `(k,)`.

    Raises:
        EigenshotError: If given named modes, whose stability is in `Analysis.mode_table`.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> sources = rng.laplace(size=(5000, 2))
        >>> es.stability(es.ica(sources @ [[1, 2], [3, 4]])).stable
        array([ True,  True])
    """
    return stability_of(result if isinstance(result, Decomposition) else ica(result), repeats, seed)
