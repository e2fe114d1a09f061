"""`analyze`: the main job in one call."""

from typing import Any

from eigenshot.imaging.shots import Shots
from eigenshot.physics.analysis import Analysis, analyse
from eigenshot.progress import announce
from eigenshot.separation.principal import principal_components
from eigenshot.separation.threads import one_blas_thread
from eigenshot.workflow.shots import shots_for
from eigenshot.workflow.sources import Source


@one_blas_thread()
def analyze(
    shots: Shots | Source,
    *,
    n_components: int | None = None,
    method: str = "auto",
    table: Any = None,
    memory: str | int | None = None,
    scheduler: Any = None,
    device: Any = None,
) -> Analysis:
    """Find what varied between the shots, name it, and test it against the logged parameters.

    Args:
        shots: From `load`, or anything that `load` takes.
        n_components: By default those that stand above the noise.
        method: Of the ICA, as in `ica`.
        table: Parameters, as in `load`, for shots that are not loaded yet.
        memory: As in `pca`, and so are `scheduler` and `device`.
    """
    settings = {"n_components": n_components, "method": method}
    shots = shots_for("analyze", shots, table, settings, memory=memory, scheduler=scheduler, device=device)
    announce("Finding the principal components")
    pca = principal_components(shots.blocks, n_components)
    return analyse(shots, pca, method, all_independent=n_components is not None)
