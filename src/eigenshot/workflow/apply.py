"""`apply`: measure new shots with a saved analysis."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, TypeVar, Unpack

from eigenshot.compute.inputs import with_resources
from eigenshot.compute.resources import Resources
from eigenshot.compute.threads import one_blas_thread
from eigenshot.errors import EigenshotError
from eigenshot.imaging.shots import Run, Shots
from eigenshot.options import OF_NEW_SHOTS, RESOURCES, ApplyOptions, spelled_out, stated
from eigenshot.physics.analysis import Analysis
from eigenshot.physics.clouds.measures import remeasured
from eigenshot.physics.measurement import Measurement, measure_in
from eigenshot.reading.source import Source
from eigenshot.workflow.load import load_with
from eigenshot.workflow.saving import hdf5
from eigenshot.workflow.saving.recipe import IN_MEMORY, recorded

Saved = TypeVar("Saved")

# The optics and masks come with the reduction.
KEPT = ("frames", "camera", "dataset", "reader", "roi", "binning", "regions", "units")


def saved_result(result: Saved | str | PathLike[str], kind: type[Saved], verb: str) -> Saved:
    saved = hdf5.open(result) if isinstance(result, str | PathLike) else result
    if not isinstance(saved, kind):
        raise EigenshotError(f"the saved result is a {type(saved).__name__}: give one from {verb}")
    return saved


def saved_analysis(result: Analysis | str | PathLike[str]) -> Analysis:
    return saved_result(result, Analysis, "analyze")


def loaded_like(run: Run, source: Source, options: Mapping[str, Any]) -> Shots:
    """Load new shots with the options, masks and probes of a saved run."""
    return load_with(
        {"source": run.axes.arranged(source) if run.axes else source} | options_of(run, options), run
    )


def options_of(run: Run, given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that load new shots as the saved ones were loaded."""
    given, recipe = stated(given), run.recipe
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
@spelled_out
def apply(
    result: Analysis | str | PathLike[str], shots: Shots | Source, **options: Unpack[ApplyOptions]
) -> Measurement:
    """Measure new shots in a saved basis, and flag those that it no longer describes.

    Choose this to treat every run alike: the saved masks, probes and modes are used, and none is found anew.

    Args:
        result: From `analyze`, or the folder it was saved in.
        shots: Anything that `load` takes. Shots that are loaded already are used as they are.
        **options: Those of `load` that belong to the new shots: `table`, `where`, `exclude`, `keep`,
            `regions`, `frames`, `reader`, `memory`, `scheduler` and `device`.

    Returns:
        A `Measurement`. Its `weights` is `(shots, modes)`, in each mode's unit.

    Raises:
        EigenshotError: If the new frames have another shape, or an option is fixed by the saved result.

    Examples:
        >>> analysis = es.analyze(es.simulate(60).images)
        >>> len(es.apply(analysis, es.simulate(5, seed=1).images).weights)
        5
    """
    analysis = saved_analysis(result)
    if isinstance(shots, Shots):
        for name in stated(options).keys() - RESOURCES:
            raise EigenshotError(
                f"{name} can't be applied to shots that are loaded already: give it to es.load"
            )
        shots = replace(shots, blocks=with_resources(shots.blocks, Resources.of(**stated(options))))
        if analysis.model and shots.mask.shape == analysis.run.mask.shape:
            shots = remeasured(shots, analysis.run.clouds)
    else:
        shots = loaded_like(analysis.run, shots, options)
    recipe = shots.run.recipe | {"apply": recorded({"basis": result})}
    return measure_in(analysis, shots.with_run(reduction=None, recipe=recipe))
