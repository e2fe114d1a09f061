"""`load`: from files or arrays to Shots."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from eigenshot.errors import EigenshotError
from eigenshot.imaging.develop import Darkroom
from eigenshot.imaging.shots import Shots
from eigenshot.reading.plan import region_of
from eigenshot.separation.threads import one_blas_thread
from eigenshot.workflow.developing import developed
from eigenshot.workflow.labels import axes_of
from eigenshot.workflow.options import Options, stated
from eigenshot.workflow.recipe import load_options, recorded
from eigenshot.workflow.sources import Source, opened


@one_blas_thread()
def load(source: Source | None = None, *, recipe: str | PathLike[str] | None = None, **options: Any) -> Shots:
    """Read shots, set the failed ones aside, and compute optical densities without fringes.

    Args:
        source: A folder, a glob, a file, a list of files, an array of finished images, or a mapping
            of arrays with the keys "atoms", "probe" and "dark". The recipe's source by default.
        recipe: A TOML file of options. Those given in the call win.
        **options: `frames`, `camera`, `reader`, `table`, `roi`, `binning`; `where`, `exclude`, `keep`; `defringe`,
            `atom_mask`, `regions`, `saturation_counts`, `alpha`, `detuning` (MHz); `species`, `pixel_size` (µm),
            `magnification`, `wavelength` (nm), `linewidth` (MHz); `memory`, `scheduler`, `device`.
            docs/loading.md describes each.
    """
    return load_with(with_recipe(source, recipe, options))


def with_recipe(
    source: Source | None, recipe: str | PathLike[str] | None, options: Mapping[str, Any]
) -> dict[str, Any]:
    """The source and the options that were given, over those of the recipe."""
    given = stated({"source": source, **options})
    return given if recipe is None else load_options(Path(recipe), given)


def checked(given: Mapping[str, Any]) -> Options:
    if given.get("source") is None:
        raise EigenshotError("there is no source: give the folder with the shots")
    return Options.of({name: value for name, value in given.items() if name != "source"})


def load_with(given: Mapping[str, Any], darkroom: Darkroom | None = None) -> Shots:
    """From the source and the options. With a darkroom, its masks and probes are used and none are found."""
    options = checked(given)
    feed, notes = opened(given["source"], options)
    shots = developed(feed, options, darkroom)
    axes = axes_of(given["source"], region_of(options.roi or {}), options.binning)
    return replace(
        shots, run=replace(shots.run, notes=(*notes, *shots.notes), recipe=recorded(given), axes=axes)
    )
