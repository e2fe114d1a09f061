"""eigenshot separate"""

from pathlib import Path
from typing import Annotated

import typer

from eigenshot.cli.arguments import Method, Output, Recipe, parsed
from eigenshot.cli.job import settings, write_report
from eigenshot.errors import EigenshotError


def separate(
    file: Annotated[str | None, typer.Argument(help="WAV, FLAC, EDF, BDF, NPY or columns of text.")] = None,
    output: Output = Path("eigenshot-out"),
    n_components: Annotated[
        int | None, typer.Option(help="By default all, but for an evident noise floor.")
    ] = None,
    method: Method = None,
    convolutive: Annotated[bool | None, typer.Option(help="For mixtures with delays and echoes.")] = None,
    drop: Annotated[
        list[str] | None, typer.Option(help="Also write the recording without these sources: 0,3.")
    ] = None,
    channels: Annotated[
        str | None, typer.Option(help="Those to separate, by name or index. By default all signals.")
    ] = None,
    recipe: Recipe = None,
) -> None:
    """Separate the sources of any multichannel recording."""
    from eigenshot.workflow.separate import separate_file

    given = {"n_components": n_components, "method": method, "convolutive": convolutive}
    chosen = settings(
        "separate",
        {"recipe": recipe},
        source=file,
        drop=parsed("drop", ",".join(drop) if drop else None, list),
        channels=parsed("channels", channels, list),
        **given,
    )
    if "source" not in chosen:
        raise EigenshotError("there is no FILE: give the recording to separate")
    suffix = Path(chosen["source"]).suffix
    extra = [f"sources{suffix}", "mixing.npy" if chosen.get("convolutive") else "mixing.csv"]
    extra += [f"cleaned{suffix}"] if chosen.get("drop") else []
    write_report(output, {"source": chosen["source"]}, lambda folder: separate_file(folder, **chosen), extra)
