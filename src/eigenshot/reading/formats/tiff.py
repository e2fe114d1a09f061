"""TIFF, through tifffile: Pillow silently wraps 32-bit counts."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tifffile

from eigenshot.arrays import Array
from eigenshot.compute.file_arrays import FileArray, Rows
from eigenshot.compute.shared_files import mapped, open_shared
from eigenshot.errors import EigenshotError
from eigenshot.reading.formats.contents import Contents, check_shape, grey, is_large_stack


def read(path: Path) -> Contents:
    # A stack that was written by appending holds several series. Smaller ones are previews.
    with _opened(path) as tiff:
        # Working out the series costs a third of the time, and a lone page needs none unless more frames follow it.
        page = tiff.pages.first
        simple = (
            not tiff.pages.is_multipage
            and not page.is_imagej
            and not (page.is_shaped and "trunc" in page.description)
        )
        _check_whole(tiff, page)
        if not simple and (stored := _stored(tiff, path)) is not None:
            return Contents.of([("", stored)])
        stacks = [_frames(series) for series in ([page] if simple else tiff.series)]
    shape = max((stack.shape[1:] for stack in stacks), key=np.prod)
    stacks = [stack for stack in stacks if stack.shape[1:] == shape]
    return Contents.of([("", stacks[0] if len(stacks) == 1 else np.concatenate(stacks))])


@contextmanager
def _opened(path: Path) -> Iterator[tifffile.TiffFile]:
    """OME and Micro-Manager describe a whole run in each of its files, so those descriptions are passed over."""
    with (
        open_shared(path) as stream,
        tifffile.TiffFile(stream, is_ome=False, is_mmstack=False, is_ndtiff=False) as tiff,
    ):
        yield tiff


def _check_whole(tiff: tifffile.TiffFile, page: tifffile.TiffPage) -> None:
    """tifffile gives just the pages before a cut. Some cameras end a lone page with junk, which is no cut."""
    if tiff.pages.is_multipage or page.is_shaped or page.is_imagej:
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        if tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
            raise EigenshotError(f"it is cut short after page {len(tiff.pages)}")


def _stored(tiff: tifffile.TiffFile, path: Path) -> FileArray | None:
    """A large stack of like frames, unread."""
    page, series = tiff.pages.first, tiff.series
    if page.dtype is None or any(s.shape[-2:] != page.shape or s.dtype != page.dtype for s in series):
        return None
    shape = sum(s.size for s in series) // page.size, *page.shape
    if not is_large_stack(shape, page.dtype):
        return None
    if len(series) == 1 and (offset := series[0].dataoffset) is not None:
        return FileArray.mapped(mapped(path, page.dtype.newbyteorder(tiff.byteorder), offset, shape))

    def read_pages(rows: Rows, band: slice) -> Array:
        with _opened(path) as file:
            pages = [file.pages.get(number) for number in np.arange(shape[0])[rows].tolist()]
            return np.array([page.asarray(maxworkers=1)[band] for page in pages])

    return FileArray(shape, page.dtype, read_pages) if len(tiff.pages) == shape[0] else None


def _frames(series: tifffile.TiffPageSeries | tifffile.TiffPage) -> Array:
    check_shape(series.shape)
    pixels = series.asarray(maxworkers=1)
    if series.axes.endswith("YXS"):
        pixels = grey(pixels)
    return pixels.reshape(-1, *pixels.shape[-2:])
