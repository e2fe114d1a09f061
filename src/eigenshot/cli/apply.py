"""eigenshot apply"""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import eigenshot as es
from eigenshot.cli.arguments import Output, parsed, with_load_options
from eigenshot.cli.job import settings, write_report
from eigenshot.errors import EigenshotError
from eigenshot.options import OF_NEW_SHOTS


@partial(with_load_options, offered=OF_NEW_SHOTS)
def apply(
    loading: dict[str, Any],
    result: Annotated[
        Path | None, typer.Argument(metavar="RESULT", help="The output folder of an earlier analyze.")
    ] = None,
    output: Output = Path("eigenshot-applied"),
    denoise: Annotated[
        bool, typer.Option("--denoise", help="Also write the shots as rebuilt from the modes.")
    ] = False,
    remove: Annotated[
        str | None, typer.Option(help="Also write the shots without these modes: fringe,3.")
    ] = None,
    images: Annotated[str, typer.Option(help="The format of those: tif, h5 or npy.")] = "tif",
) -> None:
    """Measure new shots in a saved basis, with the saved masks and probes."""
    from eigenshot.workflow.load import with_recipe
    from eigenshot.workflow.saving.images import write_images

    if (named := settings("apply", loading, basis=result).get("basis")) is None:
        raise EigenshotError("there is no RESULT: give the output folder of an earlier analyze")
    basis, given = Path(named), with_recipe(loading.pop("source"), loading.pop("recipe"), loading)
    if (source := given.pop("source", None)) is None:
        raise EigenshotError("there is no SOURCE: give the new shots after the saved result")

    def work(folder: Path) -> "es.Measurement":
        measured = es.apply(basis, source, **given)
        if (denoise or remove) and measured.shots:
            blocks = measured.shots.blocks
            blocks.resources.require(
                3 * 4 * len(measured.shots) * blocks.features, "the images", "split the run with --where"
            )
        if denoise:
            write_images(measured.denoised(), folder / f"denoised.{images}")
        if remove:
            write_images(measured.without(*parsed("remove", remove, list)), folder / f"cleaned.{images}")
        return measured

    extra = [f"{stem}.{images}" for stem, wanted in (("denoised", denoise), ("cleaned", remove)) if wanted]
    write_report(output, given | {"source": source, "basis": basis}, work, extra)
