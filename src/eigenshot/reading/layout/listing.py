"""From what the user pointed at to a list of image files in natural order."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from eigenshot.errors import EigenshotError
from eigenshot.reading.formats import SUFFIXES, format_of, is_zarr
from eigenshot.reading.formats.text import ROW
from eigenshot.reading.layout.order import chronological, natural
from eigenshot.reading.text import read_text

PREVIEW = re.compile(r"thumb|preview|screenshot|contact.sheet", re.IGNORECASE)
TEXT_START = 20_000  # bytes, within which a matrix starts
OWN_OUTPUT = {"result.h5", "shots.csv", "contact-sheet.png"}


@dataclass(frozen=True)
class Listing:
    root: Path
    files: list[Path]
    skipped: list[Path]
    growing: bool = False  # files are still being added, so the last shot may be incomplete

    def name(self, path: Path) -> str:
        return path.as_posix()[len(self.root.as_posix()) :].lstrip("/")


def list_files(
    source: str | PathLike[str] | Sequence[str | PathLike[str]], *, any_suffix: bool = False
) -> Listing:
    """The image files of a folder, a glob, a file or a list of files."""
    if isinstance(source, str | PathLike):
        path = Path(source).expanduser().absolute()
        if path.is_dir() and not is_zarr(path):
            return _folder(path, any_suffix)
        matches = [path] if path.exists() else [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        files = [match for match in matches if match.is_file() or is_zarr(match)]
        if not files:
            raise EigenshotError(f"{source} is no file or folder, and matches none: check the path")
    else:
        files = [Path(file).expanduser().absolute() for file in source]
        if missing := [file for file in files if not (file.is_file() or is_zarr(file))]:
            raise EigenshotError(f"{missing[0]} is not a file: check the list")
    return Listing(Path(os.path.commonpath([file.parent for file in files])), _ordered(set(files)), [])


def _folder(root: Path, any_suffix: bool) -> Listing:
    """The files of the commonest image format: in the folder itself, or else in its subfolders."""

    own, folders = _entries(root)
    files = listing_of(root, own, any_suffix).files
    if len(files) <= 1:  # at most a dark frame for the whole run
        own += [file for folder in folders for file in _entries(folder)[0]]
        files = listing_of(root, own, any_suffix).files
    if not any_suffix and all(SUFFIXES[_kind(file)] == "text" for file in files):
        unlisted = [file for file in own if _kind(file) not in SUFFIXES]
        files = listing_of(root, filter(_has_signature, unlisted), any_suffix=True).files or files
    if not files:
        raise EigenshotError(
            f"{root} holds no image files: point at the folder with the shots, "
            "or pass a reader for another format"
        )
    return Listing(root, files, _ordered(set(own) - set(files)))


def _entries(folder: Path) -> tuple[list[Path], list[Path]]:
    """Files and subfolders, without hidden ones and our own output."""
    try:
        entries = [e for e in os.scandir(folder) if not e.name.startswith(".") and e.name not in OWN_OUTPUT]
    except OSError as error:
        raise EigenshotError(f"{folder} can't be listed: {error.strerror}") from error
    folders = [entry for entry in entries if entry.is_dir() and not entry.name.lower().endswith(".zarr")]
    files = [entry for entry in entries if entry.is_file() or entry.name.lower().endswith(".zarr")]
    return list(map(Path, files)), list(map(Path, folders))


def is_shot_file(relative: Path, any_suffix: bool) -> bool:
    """Judge by its name alone whether a file may hold frames."""
    hidden = any(part.startswith(".") for part in relative.parts) or relative.name in OWN_OUTPUT
    return (
        not hidden
        and not PREVIEW.search(str(relative))
        and (any_suffix or relative.suffix.lower() in SUFFIXES)
    )


def listing_of(root: Path, files: Iterable[Path], any_suffix: bool) -> Listing:
    """List the files of the commonest image format. Text files are notes and tables, unless they are all there is."""
    files = [file for file in files if is_shot_file(Path(*file.parts[len(root.parts) :]), any_suffix)]
    kinds = Counter(map(_kind, files))
    commonest = max(sorted(kinds), key=lambda kind: (SUFFIXES.get(kind) != "text", kinds[kind]), default="")
    text = SUFFIXES.get(commonest) == "text" and not any_suffix
    return Listing(
        root, _ordered({f for f in files if _kind(f) == commonest and (not text or _holds_matrix(f))}), []
    )


def stamp(path: Path) -> tuple[int, int] | None:
    """A file's size and time of change, or None if it is gone."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _holds_matrix(file: Path) -> bool:
    with suppress(EigenshotError):
        return bool(ROW.search(read_text(file, TEXT_START)))
    return True  # reading it will say what is wrong


def _has_signature(file: Path) -> bool:
    with suppress(OSError, EigenshotError):
        return format_of(file) != "text"
    return False


def _kind(file: Path) -> str:
    """Some cameras count their files in the extension."""
    return re.sub(r"^\.\d+$", ".0", file.suffix.lower().replace(".tiff", ".tif"))


def _ordered(files: set[Path]) -> list[Path]:
    listed = sorted(files)
    keys = map(natural, chronological(list(map(str, listed))))
    return [file for _, file in sorted(zip(keys, listed, strict=True))]
