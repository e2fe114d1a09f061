"""What the commands that write a report share: progress, the staged output folder, and the printout."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from eigenshot import progress
from eigenshot.options import stated

if TYPE_CHECKING:
    from eigenshot.imaging.shots import Shots
    from eigenshot.result import Result


def write_report(
    output: Path, given: Mapping[str, Any], work: Callable[[Path], Result], extra: Sequence[str] = ()
) -> None:
    """Do the work and write its files, unless one of them may not be replaced.

    Args:
        given: The options, which name the inputs.
        work: Takes the scratch folder, into which it writes the `extra` files.
    """
    from eigenshot.workflow.load import with_recipe
    from eigenshot.workflow.saving.files import write_all
    from eigenshot.workflow.saving.folder import RESULT_FILES, staged
    from eigenshot.workflow.saving.recipe import recorded

    options = dict(given)
    inputs = recorded(with_recipe(options.pop("source", None), options.pop("recipe", None), options))
    with staged(output, [*RESULT_FILES, *extra], inputs) as stage, progress_bar():
        page = write_all(work(stage), stage)
    for finding in page.findings:
        typer.secho(str(finding), fg={"doubt": "red", "caution": "yellow"}.get(finding.severity))
    typer.echo(f"Report: {output / 'report.html'}")


def loaded(loading: dict[str, Any]) -> Shots:
    """Load the shots, and print what was guessed."""
    from eigenshot.workflow.load import load

    return told(load(**loading))


def told(shots: Shots) -> Shots:
    """Print what was guessed, and which shots were set aside."""
    aside = shots.table[~shots.run.used]
    lines = [
        f"Set aside {file}: {reason}" for file, reason in zip(aside["file"], aside["set_aside"], strict=True)
    ]
    for line in (
        *shots.run.remarks,
        *lines[:10],
        *[f"And {len(lines) - 10} more: see shots.csv."] * (len(lines) > 10),
    ):
        print(line)  # not echo, which would write past the progress bar
    return shots


def settings(command: str, loading: dict[str, Any], **given: Any) -> dict[str, Any]:
    """The command's own settings: those typed, over those in the recipe."""
    from eigenshot.workflow.saving.recipe import command_settings

    saved = command_settings(loading["recipe"], command, given) if loading["recipe"] else {}
    return saved | stated(given)


@contextmanager
def progress_bar() -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), TimeElapsedColumn())
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task("", total=None)

        def show(stage: str, done: int, total: int | None) -> None:
            nonlocal task
            if stage not in ("", bar.tasks[0].description):
                bar.remove_task(task)
                task = bar.add_task(stage, total=total)
            bar.update(task, completed=done, total=total)

        token = progress.listener.set(show)
        try:
            yield
        finally:
            progress.listener.reset(token)
