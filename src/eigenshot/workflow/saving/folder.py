"""Write into an output folder: all files or none, and never over an input or a file of someone else's."""

import json
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from typing import Any

import psutil
from imagecodecs import deflate_crc32

from eigenshot.errors import EigenshotError
from eigenshot.reading.layout.listing import list_files

SUMMARY = "summary.json"  # has the checksums of a result's files
LEDGER = ".eigenshot"  # has those of files that are part of no result, such as a contact sheet
RESULT_FILES = ("report.html", "shots.csv", SUMMARY, "recipe.toml", "result.h5")
STEMS = {Path(name).stem for name in RESULT_FILES} | {"sources", "mixing", "cleaned", "denoised"}
SCRATCH = ".writing-"
SAME_RUN = 60  # seconds: the files of one run are written far closer together than this


@contextmanager
def staged(folder: Path, names: Collection[str], recipe: Mapping[str, Any] | None) -> Iterator[Path]:
    """Give a scratch folder whose files move into `folder` if all goes well. Else nothing is left behind.

    Args:
        names: The files that will be written. If one may not be replaced, this raises before any work.
        recipe: Names the inputs. Without one they are unknown, so no part of an earlier result is removed.
    """
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    stage = folder / f"{SCRATCH}{os.getpid()}-{token_hex(4)}"
    try:
        check_replaceable(folder, names, recipe)
        stage.mkdir(parents=True)
        yield stage
        _publish(stage, recipe)
        created = []
    except OSError as error:
        raise EigenshotError(
            f"can't write to the output folder {folder} ({error.strerror or error}): "
            "choose another, free some space, or close the program that has its files open"
        ) from error
    finally:
        shutil.rmtree(stage, ignore_errors=True)
        for path in created:
            with suppress(OSError):
                path.rmdir()


def check_replaceable(folder: Path, names: Collection[str], recipe: Mapping[str, Any] | None) -> None:
    """Raise if a file of one of these names is an input, or is not as eigenshot wrote it."""
    present = [folder / name for name in names if os.path.lexists(folder / name)]
    inputs = _inputs(recipe or {}) if present else []
    for file in present:
        if _is_among(file, inputs):
            raise EigenshotError(f"{file} is an input, and would be replaced: choose another output folder")
        if not _is_ours(file):
            raise EigenshotError(
                f"{file} would be replaced, but eigenshot did not write it or it has changed since: "
                "move it, or choose another output folder"
            )


def _publish(stage: Path, recipe: Mapping[str, Any] | None) -> None:
    folder, checksums = stage.parent, {file.name: _checksum(file) for file in stage.iterdir()}
    check_replaceable(folder, checksums, recipe)  # again, since the work may have taken hours
    stale = []
    if checksums.pop(SUMMARY, None) is None:
        with (folder / LEDGER).open("a", encoding="utf-8") as ledger:
            ledger.writelines(f"{checksum} {name}\n" for name, checksum in checksums.items())
    else:
        earlier = _summary(folder).get("files", {})
        left = {name: earlier[name] for name in earlier.keys() - checksums if Path(name).stem in STEMS}
        if left and recipe is not None:
            inputs = _inputs(recipe)
            stale = [file for file in folder.iterdir() if file.name in left and not _is_among(file, inputs)]
            stale = [file for file in stale if _is_ours(file)]
        kept = {name: left[name] for name in left.keys() - {file.name for file in stale}}
        summary = _summary(stage) | {"files": dict(sorted((kept | checksums).items()))}
        (stage / SUMMARY).write_text(json.dumps(summary, indent=2, ensure_ascii=False) + "\n", "utf-8")
    # Tables first: on Windows a spreadsheet keeps them locked. The summary last: it vouches for the others.
    for file in sorted(stage.iterdir(), key=lambda file: (file.suffix != ".csv", file.name == SUMMARY)):
        file.replace(folder / file.name)
    for file in stale:
        file.unlink()
    for scratch in folder.glob(f"{SCRATCH}*/"):
        process = scratch.name.removeprefix(SCRATCH).partition("-")[0]
        running = process.isdecimal() and psutil.pid_exists(int(process))
        if not running and all(file.stem in STEMS for file in scratch.iterdir()):
            shutil.rmtree(scratch, ignore_errors=True)


def _is_ours(file: Path) -> bool:
    folder, summary = file.parent, _summary(file.parent)
    if file.is_symlink() or not file.is_file():
        return False
    if file.name == SUMMARY:
        return bool(summary)
    if summary and "files" not in summary:  # format 1 has no checksums
        age = file.stat().st_mtime - (folder / SUMMARY).stat().st_mtime
        if file.stem in STEMS and abs(age) < SAME_RUN:
            return True
    # A run that was killed while it moved its files has left its summary in its scratch folder.
    summaries = [summary, *map(_summary, folder.glob(f"{SCRATCH}*/"))]
    ledger = (folder / LEDGER).read_text("utf-8").splitlines() if (folder / LEDGER).is_file() else []
    checksum = _checksum(file)
    return f"{checksum} {file.name}" in ledger or any(
        each.get("files", {}).get(file.name) == checksum for each in summaries
    )


def _summary(folder: Path) -> dict[str, Any]:
    """Read the folder's summary. It is empty unless eigenshot wrote it."""
    with suppress(OSError, ValueError):
        summary = json.loads((folder / SUMMARY).read_bytes())
        if isinstance(summary, dict) and {"eigenshot", "findings"} <= summary.keys():
            return summary
    return {}


def _checksum(file: Path) -> str:
    crc = 0
    with file.open("rb") as stream:
        while chunk := stream.read(2**20):
            crc = deflate_crc32(chunk, crc)
    return f"{crc:08x}"


def _inputs(recipe: Mapping[str, Any]) -> list[Path]:
    """List the files that a recipe reads: shots, tables, a saved basis, a recording."""
    files: list[Path] = []
    for name, value in recipe.items():
        if isinstance(value, Mapping):
            files += _inputs(value)
        elif name in ("source", "before", "after") and value:
            files += [Path(value, "result.h5")] if name != "source" and isinstance(value, str) else []
            with suppress(EigenshotError):  # reading it will say what is wrong
                files += list_files(value, any_suffix="reader" in recipe).files
        elif name in ("table", "basis", "file") and isinstance(value, str):
            files += [Path(value), Path(value, "result.h5")]
    return files


def _is_among(file: Path, others: list[Path]) -> bool:
    return file.exists() and any(other.exists() and file.samefile(other) for other in others)
