"""eigenshot watch"""

import signal
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from eigenshot.cli.arguments import (
    EVERY,
    Components,
    Method,
    Middle,
    Output,
    Reference,
    Visibility,
    interferometer,
    with_load_options,
)
from eigenshot.cli.job import settings
from eigenshot.options import RESOURCES

TURN = 2e-4  # seconds that a round may hold the interpreter: a shot's many small steps each wait that long


@partial(with_load_options, offered=EVERY.difference(RESOURCES))
def watch(
    loading: dict[str, Any],
    output: Output = Path("eigenshot-live"),
    window: Annotated[int, typer.Option(help="How many of the last shots are analysed.")] = 200,
    basis: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="A saved analysis to measure each shot in.")
    ] = None,
    scan: Annotated[
        str | None, typer.Option(metavar="NAME", help="The pulse time's parameter, to calibrate.")
    ] = None,
    fringe: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="A saved phase, whose ports and fringe read each shot."),
    ] = None,
    visibility: Visibility = None,
    middle: Middle = None,
    reference: Reference = None,
    ports: Annotated[
        list[str] | None,
        typer.Option("--port-region", help='A port\'s region, once for each: "columns=[0,40]".'),
    ] = None,
    n_components: Components = None,
    method: Method = None,
    host: Annotated[
        str, typer.Option(help="The address to serve on. Others than this open it to the network.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 takes any free one.")] = 8765,
) -> None:
    """Analyse shots as they arrive in a folder, and serve a page that updates itself. Ctrl-C ends it."""
    from eigenshot.cli.server import serving
    from eigenshot.workflow.live.watch import Watch
    from eigenshot.workflow.load import with_recipe

    chosen = settings("analyze", loading, n_components=n_components, method=method)
    places = interferometer(reference, ports)
    timing = settings("calibrate", loading, scan=scan, **places)
    scan = timing.pop("scan", None)
    of_phase = dict.fromkeys(("scan", "period", "fit")) | {
        "basis": fringe,
        "visibility": visibility,
        "middle": middle,
    }
    readout = timing | settings("phase", loading, **of_phase, **places)
    basis = settings("apply", loading, basis=basis).get("basis")
    given = with_recipe(loading.pop("source"), loading.pop("recipe"), loading)
    running = Watch(
        given, output, typer.echo, window=window, basis=basis, scan=scan, interferometer=readout, **chosen
    )
    sys.setswitchinterval(TURN)
    for number in (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGBREAK", signal.SIGINT)):
        signal.signal(number, lambda *_: running.stopping.set())
    with serving(running, host, port) as address:
        typer.echo(f"Watching. The page is at {address} and the latest values at {address}latest")
        running.run()
