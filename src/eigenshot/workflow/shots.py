"""What the verbs do with their first argument."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from eigenshot.errors import EigenshotError
from eigenshot.imaging.shots import Shots
from eigenshot.separation.intake import moved
from eigenshot.separation.principal import FEWEST_SAMPLES
from eigenshot.separation.resources import Resources
from eigenshot.workflow.loading import load
from eigenshot.workflow.options import stated
from eigenshot.workflow.recipe import recorded
from eigenshot.workflow.sources import Source


def shots_for(
    command: str, shots: Shots | Source, table: Any, settings: Mapping[str, Any], **resources: Any
) -> Shots:
    """The input as Shots, with the command's settings added to their recipe. A plain array is used whole."""
    if isinstance(shots, Shots) and table is not None:
        raise EigenshotError("table can't be added to shots that are loaded already: give it to es.load")
    if isinstance(shots, Shots):
        shots = replace(shots, blocks=moved(shots.blocks, Resources.of(**resources)))
    else:
        whole = hasattr(shots, "shape")
        shots = load(shots, table=table, **resources)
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
    given = recorded(stated(settings))
    return replace(shots, run=replace(shots.run, recipe=shots.run.recipe | {command: given}))
