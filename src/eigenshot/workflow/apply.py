"""`apply`: measure new shots with a saved analysis."""

from dataclasses import replace
from os import PathLike
from typing import Any

from eigenshot.errors import EigenshotError
from eigenshot.imaging.shots import Shots
from eigenshot.physics.analysis import Analysis
from eigenshot.physics.measurement import Measurement, measure_in
from eigenshot.separation.intake import moved
from eigenshot.separation.resources import Resources
from eigenshot.separation.threads import one_blas_thread
from eigenshot.workflow import storage
from eigenshot.workflow.loading import load_with
from eigenshot.workflow.options import OF_NEW_SHOTS, RESOURCES, stated
from eigenshot.workflow.recipe import IN_MEMORY, recorded
from eigenshot.workflow.sources import Source

# The optics and masks come with the darkroom.
KEPT = ("frames", "camera", "reader", "roi", "binning", "regions")


def saved_analysis(result: Analysis | str | PathLike[str]) -> Analysis:
    analysis = storage.open(result) if isinstance(result, str | PathLike) else result
    if not isinstance(analysis, Analysis):
        raise EigenshotError(f"the saved result is a {type(analysis).__name__}: give one from analyze")
    return analysis


def options_of(analysis: Analysis, given: dict[str, Any]) -> dict[str, Any]:
    """The options that load new shots as the saved ones were loaded."""
    given, recipe = stated(given), analysis.run.recipe
    for name in given.keys() - OF_NEW_SHOTS:
        # A recipe repeats the saved values, which changes nothing.
        if recorded({name: given.pop(name)}) != {name: recipe.get(name)}:
            raise EigenshotError(
                f"{name} is fixed by the saved result: only {', '.join(OF_NEW_SHOTS)} can be given"
            )
    if "reader" in recipe.get(IN_MEMORY, []) and "reader" not in given:
        raise EigenshotError("the saved shots were read by a Python function: pass reader again")
    kept = {name: recipe[name] for name in KEPT if name in recipe}
    if isinstance(kept.get("reader"), str):  # a result from elsewhere must not choose what code runs
        kept["reader"] = given.get("reader")
        if kept["reader"] is None:
            raise EigenshotError(f"the saved shots were read by {recipe['reader']}: pass reader again")
    return kept | given


@one_blas_thread()
def apply(result: Analysis | str | PathLike[str], shots: Shots | Source, **options: Any) -> Measurement:
    """Measure new shots in a saved basis, with the saved masks and probes, and flag those it no longer describes.

    Args:
        result: From `analyze`, or the folder it was saved in.
        shots: Anything that `load` takes. Shots that are loaded already are used as they are.
        **options: Those of `load` that belong to the new shots: `table`, `where`, `exclude`, `keep`,
            `regions`, `frames`, `reader`, `memory` and `scheduler`.
    """
    analysis = saved_analysis(result)
    if isinstance(shots, Shots):
        for name in stated(options).keys() - RESOURCES:
            raise EigenshotError(
                f"{name} can't be applied to shots that are loaded already: give it to es.load"
            )
        shots = replace(shots, blocks=moved(shots.blocks, Resources.of(**stated(options))))
    else:
        source = analysis.run.axes.arranged(shots) if analysis.run.axes else shots
        shots = load_with({"source": source} | options_of(analysis, options), analysis.run.darkroom)
    recipe = shots.run.recipe | {"apply": recorded({"basis": result})}
    return measure_in(analysis, replace(shots, run=replace(shots.run, darkroom=None, recipe=recipe)))
