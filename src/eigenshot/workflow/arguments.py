"""What the verbs do with their first argument."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from eigenshot.compute.inputs import with_resources
from eigenshot.compute.resources import Resources
from eigenshot.errors import EigenshotError
from eigenshot.imaging.shots import Shots
from eigenshot.options import stated
from eigenshot.reading.source import Source
from eigenshot.separation.pca.principal import FEWEST_SAMPLES
from eigenshot.workflow.load import load
from eigenshot.workflow.saving.recipe import recorded


def shots_for(
    command: str, shots: Shots | Source, table: Any, settings: Mapping[str, Any], **resources: Any
) -> Shots:
    """Load the input if need be, and add the command's settings to its recipe. A plain array is used whole."""
    given_resources = Resources.of(**resources)
    if isinstance(shots, Shots) and table is not None:
        raise EigenshotError("table can't be added to shots that are loaded already: give it to es.load")
    if isinstance(shots, Shots):
        shots = replace(shots, blocks=with_resources(shots.blocks, given_resources))
    else:
        whole = hasattr(type(shots), "shape")
        if isinstance(shots, np.ndarray) and shots.ndim == 2:
            shots = shots[:, None]  # one image has nothing to compare, so these are profiles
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
    return shots.with_run(recipe=shots.run.recipe | {command: given})
