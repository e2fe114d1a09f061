"""The five files of a result."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

from eigenshot.progress import announce
from eigenshot.reading.tables.text_files import write_table
from eigenshot.report.html import render
from eigenshot.report.page import Page
from eigenshot.report.pages import page_of
from eigenshot.result import Result
from eigenshot.workflow.saving.folder import RESULT_FILES, staged
from eigenshot.workflow.saving.hdf5 import write_result
from eigenshot.workflow.saving.plain import json_ready
from eigenshot.workflow.saving.recipe import recipe_text


def save(result: Result, folder: str | PathLike[str]) -> Path:
    with staged(Path(folder).expanduser(), RESULT_FILES, _recipe_of(result)) as stage:
        write_all(result, stage)
    return Path(folder).expanduser()


def _recipe_of(result: Result) -> dict[str, Any] | None:
    return getattr(getattr(result, "run", result), "recipe", None)


def write_all(result: Result, folder: Path) -> Page:
    announce("Writing the report")
    with ThreadPoolExecutor(1) as beside:  # the arrays are written while the page is made
        stored = beside.submit(write_result, result, folder / "result.h5")
        page = _write_texts(result, folder)
        stored.result()
    return page


def _write_texts(result: Result, folder: Path) -> Page:
    page = page_of(result)
    summary = {
        "eigenshot": version("eigenshot"),
        "findings": list(map(str, page.findings)),
        "headlines": list(map(asdict, page.headlines)),
        "statements": list(map(asdict, page.findings)),
    }
    texts = {
        "summary.json": json.dumps(json_ready(summary | page.numbers), indent=2, ensure_ascii=False) + "\n",
        "recipe.toml": recipe_text(_recipe_of(result) or {}),
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    (folder / "report.html").write_bytes(render(page))
    write_table(page.table, folder / "shots.csv")
    return page
