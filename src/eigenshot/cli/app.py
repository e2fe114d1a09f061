"""The `eigenshot` command."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from eigenshot.cli import analyze, apply, calibrate, compare, demo, inspect, phase, separate, watch
from eigenshot.errors import EigenshotError

app = typer.Typer(
    help="Find what varied between cold-atom images, what drove it, and the interferometer's phase.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo.demo,
    inspect.inspect,
    analyze.analyze,
    phase.phase,
    calibrate.calibrate,
    apply.apply,
    compare.compare,
    watch.watch,
    separate.separate,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"eigenshot {version('eigenshot')}")
        raise typer.Exit


@app.callback()
def _shared(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a Windows pipe has no Greek letters
    # Importing pandas and SciPy makes many objects and no garbage: sweeping them costs a tenth of a run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="eigenshot")
    except EigenshotError as error:
        typer.echo(f"eigenshot: {' '.join(str(error).splitlines())}", err=True)
        sys.exit(2)
