"""eigenshot phase"""

from pathlib import Path
from typing import Annotated, Any

import typer

import eigenshot as es
from eigenshot.cli.arguments import Output, Ports, Reference, Scan, interferometer, with_load_options
from eigenshot.cli.job import loaded, settings, write_report


@with_load_options
def phase(
    loading: dict[str, Any],
    output: Output = Path("eigenshot-out"),
    scan: Scan = None,
    period: Annotated[
        float | None, typer.Option(help="The fringe's period in the scan's unit, if known.")
    ] = None,
    visibility: Annotated[
        float | None, typer.Option(help="If the shots don't reach the fringe's ends.")
    ] = None,
    reference: Reference = None,
    ports: Ports = None,
    fit: Annotated[str | None, typer.Option(help="Compare with a fit: gaussian or thomas-fermi.")] = None,
) -> None:
    """Read the interferometer's phase in every shot, with no model of the clouds."""
    given = {"scan": scan, "period": period, "visibility": visibility, "fit": fit}
    chosen = settings("phase", loading, **given, **interferometer(reference, ports))
    write_report(output, loading, lambda _: es.phase(loaded(loading), **chosen))
