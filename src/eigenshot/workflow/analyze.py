"""`analyze`: the main job in one call."""

from dataclasses import replace
from typing import Any

from eigenshot.errors import EigenshotError
from eigenshot.imaging.shots import Shots
from eigenshot.physics.analysis import Analysis, analyse
from eigenshot.separation.principal import FEWEST_SAMPLES
from eigenshot.separation.threads import one_blas_thread
from eigenshot.workflow.loading import Source, load
from eigenshot.workflow.recipe import recorded


def shots_for(command: str, shots: Shots | Source, **settings: Any) -> Shots:
    """The input as Shots, with the command's settings added to their recipe. A plain array is used whole."""
    if not isinstance(shots, Shots):
        whole = hasattr(shots, "__array__")
        shots = load(shots)
        if whole and not shots.run.used.all():
            raise EigenshotError(
                f"shot {shots.run.used.argmin()} holds NaN or infinity: es.load(images) sets such shots aside"
            )
    if shots.blocks.samples < FEWEST_SAMPLES <= len(shots):
        file, reason = shots.table.loc[~shots.run.used, ["file", "set_aside"]].iloc[0]
        raise EigenshotError(
            f"only {shots.blocks.samples} of {len(shots)} shots are usable ({file}: {reason}): "
            f"it takes at least {FEWEST_SAMPLES}"
        )
    given = recorded({name: value for name, value in settings.items() if value is not None})
    return replace(shots, run=replace(shots.run, recipe=shots.run.recipe | {command: given}))


@one_blas_thread()
def analyze(shots: Shots | Source, *, n_components: int | None = None, method: str = "auto") -> Analysis:
    """Find what varied between the shots.

    Args:
        shots: From `load`, or anything that `load` takes.
        n_components: By default those that stand above the noise.
        method: Of the ICA, as in `ica`.
    """
    return analyse(
        shots_for("analyze", shots, n_components=n_components, method=method), n_components, method
    )
