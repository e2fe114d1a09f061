"""The output folder: five files, all written in full before any takes its place."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib.metadata import version
from os import PathLike
from pathlib import Path

from eigenshot.errors import EigenshotError
from eigenshot.progress import announce
from eigenshot.reading.tables import write_table
from eigenshot.report.html import render
from eigenshot.report.page import Page
from eigenshot.report.pages import page_of
from eigenshot.result import Result
from eigenshot.workflow.plain import json_ready
from eigenshot.workflow.recipe import recipe_text
from eigenshot.workflow.storage import write_result


def save(result: Result, folder: str | PathLike[str]) -> Path:
    with staged(Path(folder).expanduser()) as stage:
        write_all(result, stage)
    return Path(folder).expanduser()


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` if all goes well. Else nothing is left behind."""
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    stage = None
    try:
        folder.mkdir(parents=True, exist_ok=True)
        stage = Path(tempfile.mkdtemp(prefix=".writing-", dir=folder))
        yield stage
        files = sorted(stage.iterdir(), key=lambda file: file.suffix != ".csv")
        for file in files:  # the table first: on Windows it is the one that a spreadsheet keeps locked
            file.replace(folder / file.name)
        created = []
    except OSError as error:
        raise EigenshotError(
            f"can't write to the output folder {folder} ({error.strerror or error}): "
            "choose another, free some space, or close the program that has its files open"
        ) from error
    finally:
        if stage:
            shutil.rmtree(stage, ignore_errors=True)
        for path in created:
            with suppress(OSError):
                path.rmdir()


def write_all(result: Result, folder: Path) -> Page:
    announce("Writing the report")
    with ThreadPoolExecutor(1) as beside:  # the arrays are written while the page is made
        stored = beside.submit(write_result, result, folder / "result.h5")
        page = _write_texts(result, folder)
        stored.result()
    return page


def _write_texts(result: Result, folder: Path) -> Page:
    page = page_of(result)
    summary = {"eigenshot": version("eigenshot"), "findings": [finding.text for finding in page.findings]}
    texts = {
        "report.html": render(page),
        "summary.json": json.dumps(json_ready(summary | page.numbers), indent=2, ensure_ascii=False) + "\n",
        "recipe.toml": recipe_text(getattr(getattr(result, "run", result), "recipe", {})),
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    write_table(page.table, folder / "shots.csv")
    return page
