"""A page as one HTML file that needs no network."""

from base64 import b64encode
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from eigenshot.arrays import Array
from eigenshot.compute.binning import binned
from eigenshot.report.page import COLOURS, Chart, Explorer, Page, Picture
from eigenshot.report.pages import page_of
from eigenshot.result import Result

PICTURE_PIXELS = 260**2  # about as many as a panel has on the screen


@cache
def templates() -> Environment:
    loader = PackageLoader("eigenshot.report", "assets")
    return Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )


def plotly_script() -> str:
    """plotly.js, without the slow import of the package that ships it."""
    spec = find_spec("plotly")
    assert spec and spec.origin
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")


def render(page: Page, *, live: bool = False) -> bytes:
    """A live page asks its server for `page_parts` again and again."""
    template = templates().get_template("report.html")
    # Piece by piece, since one rare letter would make the whole text take four bytes a character.
    return b"".join(
        map(str.encode, template.generate(page=page, data=_data(page), plotly=plotly_script(), live=live))
    )


def page_parts(page: Page) -> dict[str, Any]:
    return {"body": templates().get_template("body.html").render(page=page), "data": _data(page)}


def _data(page: Page) -> dict[str, Any]:
    return {
        "figures": [_picture(each) if isinstance(each, Picture) else _chart(each) for each in page.figures()],
        "name": page.origin.name,
        "command": page.origin.command,
        "files": [str(name) for name in page.table.get("file", [])],
        "colours": COLOURS,
        "explorer": page.explorer and _explorer(page.explorer),
    }


def notebook_view(result: Result) -> str:
    return templates().get_template("notebook.html").render(page=page_of(result), fields=repr(result))


def _picture(picture: Picture) -> dict[str, Any]:
    """The image at screen resolution, a byte a pixel. 255 stands for NaN."""
    shown = picture.values[picture.box]
    factor = min(int(np.ceil(np.sqrt(shown.size / PICTURE_PIXELS))), *shown.shape)
    values = binned(shown, factor)
    low, high = picture.scale()
    levels = np.nan_to_num(((values - low) * (254 / (high - low))).round().clip(0, 254), nan=255)
    return {
        "title": picture.title,
        "bytes": _encoded(levels, "u1"),
        "shape": values.shape,
        "step": factor,
        "corner": [int(span.start) for span in picture.box],
        "pixel": picture.pixel,
        "unit": picture.unit,
        "limits": (low, high),
        "signed": picture.signed,
        "marks": [(float(row), float(column), text) for row, column, text in picture.marks],
        "outlines": [
            {
                "points": list(map(_values, each.lines(factor).round(1).T)),
                "label": each.label,
                "colour": each.colour,
                "dashed": each.dashed,
            }
            for each in picture.outlines
        ],
    }


def _chart(chart: Chart) -> dict[str, Any]:
    series = [
        {"kind": each.kind, "name": each.name}
        | {key: _values(getattr(each, key)) for key in ("x", "y", "error", "shots")}
        for each in chart.series
    ]
    return {
        "title": chart.title,
        "labels": (chart.x_label, chart.y_label),
        "log": chart.log,
        "logX": chart.log_x,
        "marks": [(float(place), text) for place, text in chart.marks],
        "rows": list(chart.rows),
        "series": series,
    }


def _explorer(explorer: Explorer) -> dict[str, Any]:
    def column(values: Array) -> dict[str, Any]:
        if values.dtype.kind != "f":
            return {"list": _values(values)}
        base = float(values[np.isfinite(values).argmax()])  # so that single precision holds a large offset
        return (
            {"floats": _encoded(values - base, "<f4"), "base": base}
            if np.isfinite(base)
            else {"list": _values(values)}
        )

    images = None
    if explorer.residuals is not None:
        scales = abs(explorer.residuals).max(axis=(1, 2)) + 1e-30
        images = {
            name: _encoded(getattr(explorer, name), "<f4") for name in ("mean", "components", "weights")
        } | {
            "residuals": _encoded(
                np.nan_to_num(127.5 + 127 * explorer.residuals / scales[:, None, None]), "u1"
            ),
            "scales": _values(scales),
            "shape": explorer.residuals.shape[1:],
            "step": explorer.step,
        }
    return {
        "columns": [(name, column(values)) for name, values in explorer.columns.items()],
        "images": images,
    }


def _encoded(array: Array, dtype: str) -> str:
    return b64encode(array.astype(dtype).tobytes()).decode()


def _values(array: Array | None) -> list[Any] | None:
    """A list for JSON, which has no NaN."""
    if array is None:
        return None
    if array.dtype.kind == "f":
        finite = array[np.isfinite(array)]
        # A narrow scan about a large value needs more digits than a wide one.
        digits = (
            6 + int(np.log10(1 + abs(finite).max() / np.ptp(finite)))
            if len(finite) and np.ptp(finite)
            else 17
        )
        return [float(f"{value:.{digits}g}") if np.isfinite(value) else None for value in array.tolist()]
    return list(array.tolist() if array.dtype.kind in "iub" else array.astype(str).tolist())
