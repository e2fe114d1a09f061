"""`analyze`: the main job in one call."""

from dataclasses import replace
from typing import Any

from eigenshot.imaging.shots import Shots
from eigenshot.physics.analysis import Analysis, analyse
from eigenshot.progress import announce
from eigenshot.separation.principal import check_size, principal_components
from eigenshot.separation.threads import one_blas_thread
from eigenshot.workflow.shots import shots_for
from eigenshot.workflow.sources import Source

COPIES = 6  # of the components: as principal ones, as modes and their filters, and in passing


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
    resources, size = shots.blocks.resources, COPIES * 4 * (shots.blocks.features + 2 * len(shots))
    check_size(shots.blocks, n_components)
    resources.require((n_components or 1) * size, "the components and modes", "give a lower n_components")
    most = resources.how_many(min(shots.blocks.samples, shots.blocks.features), size, 1)
    pca = principal_components(shots.blocks, n_components, most)
    if n_components is None and len(pca.variances) == most < len(pca.spectrum):
        note = f"Caution: memory allows only {most} components, and more may stand above the noise."
        shots = replace(shots, run=replace(shots.run, notes=(*shots.notes, note)))
    return analyse(shots, pca, method, all_independent=n_components is not None)
