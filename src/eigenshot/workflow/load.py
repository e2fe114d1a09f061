"""`load`: from files or arrays to Shots."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from eigenshot.compute.threads import one_blas_thread
from eigenshot.errors import EigenshotError
from eigenshot.imaging.pipeline import reduce_shots
from eigenshot.imaging.shots import Run, Shots
from eigenshot.options import Options, checked, spelled_out, stated
from eigenshot.physics.clouds.measures import measured
from eigenshot.reading.boxes import region_of
from eigenshot.reading.labelled import axes_of
from eigenshot.reading.raw_shots import RawShots
from eigenshot.reading.source import Source, open_source
from eigenshot.workflow.saving.recipe import load_options, recorded


@one_blas_thread()
@spelled_out
def load(
    source: Source | None = None, *, recipe: str | PathLike[str] | None = None, **options: Unpack[Options]
) -> Shots:
    """Read shots, set the failed ones aside, and compute optical densities without fringes.

    Choose this to get the images and the table of shots, or to give options. The other calls also load a path.

    Args:
        source: A folder, a glob, a file, a list of files, an array of finished images, or a mapping
            of arrays with the keys "atoms", "probe" and "dark". The recipe's source by default.
        recipe: A TOML file of options. Those given in the call win.
        **options: `frames`, `camera`, `dataset`, `reader`, `table`, `roi`, `binning`; `where`, `exclude`, `keep`; `defringe`,
            `atom_mask`, `regions`, `saturation_counts`, `alpha`, `detuning` (MHz); `species`, `pixel_size` (µm),
            `magnification`, `wavelength` (nm), `linewidth` (MHz); `memory`, `scheduler`, `device`.
            docs/loading.md describes each.

    Returns:
        Shots, whose `images` are optical densities, `(shots, rows, columns)`, and whose `table` has a row a shot.

    Raises:
        EigenshotError: If an option is wrong, the frames' roles can't be told, or no shot is usable.

    Examples:
        >>> frames = es.simulate(12).frames()
        >>> es.load(frames, roi={"columns": [0, 100]}).images.shape
        (12, 64, 100)
    """
    return load_with(with_recipe(source, recipe, options))


def with_recipe(
    source: Source | None, recipe: str | PathLike[str] | None, options: Mapping[str, Any]
) -> dict[str, Any]:
    """Lay the source and the options that were given over those of the recipe."""
    given = stated({"source": source, **options})
    return given if recipe is None else load_options(Path(recipe), given)


def options_in(given: Mapping[str, Any]) -> Options:
    if given.get("source") is None:
        raise EigenshotError("there is no source: give the folder with the shots")
    return checked({name: value for name, value in given.items() if name != "source"})


def load_with(given: Mapping[str, Any], saved: Run | None = None) -> Shots:
    """Load a source with its options. With a `saved` run, its masks and probes are used and none are found."""
    options = options_in(given)
    raw, notes = open_source(given["source"], options)
    shots = measured_shots(raw, options, saved)
    axes = axes_of(given["source"], region_of(options["roi"] or {}), options["binning"])
    return shots.with_run(remarks=(*notes, *shots.run.remarks), recipe=recorded(given), axes=axes)


def measured_shots(raw: RawShots, options: Options, saved: Run | None) -> Shots:
    """Reduce raw shots and measure them, with what a `saved` run knows."""
    reduction, clouds = (saved.reduction, saved.clouds) if saved else (None, None)
    return measured(reduce_shots(raw, options, reduction), options, clouds)
