"""eigenshot inspect"""

from pathlib import Path
from typing import Annotated, Any

import typer

import eigenshot as es
from eigenshot.cli.arguments import with_load_options


@with_load_options
def inspect(
    loading: dict[str, Any],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FOLDER", help="Write the recipe and a contact sheet there."),
    ] = None,
) -> None:
    """Print what a folder holds: format, shots, frame roles and parameters."""
    from eigenshot.workflow.inspect import FILES
    from eigenshot.workflow.saving.folder import check_replaceable

    if output:
        check_replaceable(output, FILES, None)
    found = es.inspect(**loading)
    typer.echo(found)
    if output:
        found.save(output)
        typer.echo(f"Wrote recipe.toml and contact-sheet.png in {output}")
