"""eigenshot phase"""

from pathlib import Path
from typing import Annotated, Any

import typer

import eigenshot as es
from eigenshot.cli.arguments import (
    Middle,
    Output,
    Ports,
    Reference,
    Scan,
    Visibility,
    interferometer,
    with_load_options,
)
from eigenshot.cli.job import loaded, settings, told, write_report


@with_load_options
def phase(
    loading: dict[str, Any],
    output: Output = Path("eigenshot-out"),
    scan: Scan = None,
    period: Annotated[
        float | None, typer.Option(help="The fringe's period in the scan's unit, if known.")
    ] = None,
    visibility: Visibility = None,
    middle: Middle = None,
    basis: Annotated[
        Path | None,
        typer.Option(metavar="RESULT", help="Read the shots with an earlier result's ports and fringe."),
    ] = None,
    reference: Reference = None,
    ports: Ports = None,
    fit: Annotated[str | None, typer.Option(help="Compare with a fit: gaussian or thomas-fermi.")] = None,
) -> None:
    """Read the interferometer's phase in every shot, with no model of the clouds."""
    given = {
        "scan": scan,
        "period": period,
        "visibility": visibility,
        "middle": middle,
        "basis": basis,
        "fit": fit,
    }
    chosen = settings("phase", loading, **given, **interferometer(reference, ports))
    if "basis" not in chosen:
        write_report(output, loading, lambda _: es.phase(loaded(loading), **chosen))
        return
    from eigenshot.workflow.apply import loaded_like, saved_result
    from eigenshot.workflow.load import with_recipe

    def work(_: Path) -> "es.Phase":
        options = with_recipe(loading["source"], loading["recipe"], loading | {"recipe": None})
        earlier = saved_result(chosen["basis"], es.Phase, "phase")
        return es.phase(told(loaded_like(earlier.run, options.pop("source", None), options)), **chosen)

    write_report(output, loading | {"basis": chosen["basis"]}, work)
