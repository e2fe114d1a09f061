"""One small reader a format. A file's first bytes choose the reader, since extensions lie."""

from collections.abc import Callable, Mapping
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import NamedTuple

from numpy.typing import ArrayLike

from eigenshot.compute.shared_files import open_shared
from eigenshot.errors import EigenshotError
from eigenshot.reading.formats.contents import Contents


class Format(NamedTuple):
    module: str
    suffixes: tuple[str, ...]
    signatures: tuple[bytes, ...]


FORMATS = {
    "TIFF": Format("tiff", (".tif", ".tiff"), (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")),
    "PNG": Format("picture", (".png",), (b"\x89PNG",)),
    "BMP": Format("picture", (".bmp",), (b"BM",)),
    "PGM": Format(
        "netpbm", (".pgm", ".ppm", ".pnm"), tuple(b"P%c%c" % pair for pair in product(b"2356", b" \t\r\n"))
    ),
    "FITS": Format("fits", (".fits", ".fit", ".fts"), (b"SIMPLE  =",)),
    "NumPy": Format("npy", (".npy", ".npz"), (b"\x93NUMPY", b"PK\3\4")),
    "MATLAB": Format("matlab", (".mat",), (b"MATLAB ",)),
    "HDF5": Format("hdf5", (".h5", ".hdf5", ".hdf", ".nc"), (b"\x89HDF",)),
    "Zarr": Format("zarr_store", (".zarr",), ()),
    "Andor SIF": Format("sif", (".sif",), (b"Andor Technology", b"Oriel Instruments")),
    "Igor": Format("igor", (".ibw",), (b"\0\5", b"\5\0")),
    "Princeton SPE": Format("spe", (".spe",), ()),
    "text": Format("text", (".txt", ".csv", ".tsv", ".dat", ".asc"), ()),
}
SUFFIXES = {suffix: name for name, kind in FORMATS.items() for suffix in kind.suffixes}
READ_IN_PARTS = (".npy", ".zarr", *(s for name in ("TIFF", "FITS", "HDF5") for s in FORMATS[name].suffixes))
SPE_MARK = 4098, b"\x55\x55"  # the last word of its header


def is_zarr(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def format_of(path: Path) -> str:
    if path.is_dir():
        return "Zarr"
    with open_shared(path) as file:
        start = file.read(4100)
    if not start:
        raise EigenshotError("it is empty")
    if start[SPE_MARK[0] :] == SPE_MARK[1] and b"\0" * 200 in start:
        return "Princeton SPE"
    by_content = (name for name, kind in FORMATS.items() if start.startswith(kind.signatures))
    return next(by_content, SUFFIXES.get(path.suffix.lower(), "text"))


def read_file(
    path: Path, reader: Callable[[Path], ArrayLike] | None = None, camera: str | None = None
) -> Contents:
    """A file's contents. Whatever goes wrong is an EigenshotError that names the file."""
    try:
        if reader:
            found = reader(path)
            contents = Contents.of(found.items() if isinstance(found, Mapping) else [("", found)])
        else:
            contents = import_module(f"{__name__}.{FORMATS[format_of(path)].module}").read(path)
        contents = contents.of_camera(camera)
        if not contents.images:
            raise EigenshotError("it holds no image")
    except Exception as error:  # libraries answer a damaged file with every kind of exception
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        kind = type(error) if isinstance(error, EigenshotError) else EigenshotError
        raise kind(f"{path.name} can't be read: {cause}") from error
    return contents
