"""eigenshot apply"""

from pathlib import Path
from typing import Annotated, Any

import typer

import eigenshot as es
from eigenshot.cli.arguments import Output, parsed, with_load_options
from eigenshot.cli.job import write_report
from eigenshot.errors import EigenshotError


@with_load_options
def apply(
    loading: dict[str, Any],
    result: Annotated[
        Path, typer.Argument(metavar="RESULT", help="The output folder of an earlier analyze.")
    ],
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
    source = loading.pop("source")
    if source is None:
        raise EigenshotError("there is no SOURCE: give the new shots after the saved result")
    if output.resolve() in (result.resolve(), result.resolve().parent if result.is_file() else None):
        raise EigenshotError(f"the output would replace the saved result in {output}: choose another folder")

    def work(folder: Path) -> "es.Measurement":
        measured = es.apply(result, source, **loading)
        if (denoise or remove) and measured.shots:
            blocks = measured.shots.blocks
            blocks.resources.require(
                3 * 4 * len(measured.shots) * blocks.features, "the images", "split the run with --where"
            )
        if denoise:
            es.save_images(measured.denoised(), folder / f"denoised.{images}")
        if remove:
            es.save_images(measured.without(*parsed("remove", remove, list)), folder / f"cleaned.{images}")
        return measured

    write_report(output, work)
