"""One small reader a format. A file's first bytes choose the reader, since extensions lie."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from numpy.typing import ArrayLike

from eigenshot.errors import EigenshotError
from eigenshot.reading.contents import Contents


class Format(NamedTuple):
    module: str
    suffixes: tuple[str, ...]
    signatures: tuple[bytes, ...]


FORMATS = {
    "TIFF": Format("tiff", (".tif", ".tiff"), (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")),
    "PNG": Format("picture", (".png",), (b"\x89PNG",)),
    "NumPy": Format("npy", (".npy", ".npz"), (b"\x93NUMPY", b"PK\3\4")),
}
SUFFIXES = {suffix for kind in FORMATS.values() for suffix in kind.suffixes}


def format_of(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(32)
    if not start:
        raise EigenshotError("it is empty")
    for name, kind in FORMATS.items():
        if start.startswith(kind.signatures):
            return name
    raise EigenshotError(f"it is none of {', '.join(FORMATS)}: pass a reader for it")


def read_file(path: Path, reader: Callable[[Path], ArrayLike] | None = None) -> Contents:
    """A file's contents. Whatever goes wrong is an EigenshotError that names the file."""
    try:
        if reader:
            contents = Contents.of([("", reader(path))])
        else:
            contents = import_module(f"{__name__}.{FORMATS[format_of(path)].module}").read(path)
        if not contents.images:
            raise EigenshotError("it holds no image")
    except Exception as error:  # libraries answer a damaged file with every kind of exception
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise EigenshotError(f"{path.name} can't be read: {cause}") from error
    return contents
