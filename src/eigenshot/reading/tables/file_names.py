"""Parameters that are written in file names."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from eigenshot.reading.layout.names import DIMENSIONS, KNOWN_WORDS, MAGNITUDE, PREFIXES, ROLE_WORDS, UNIT

COUNTERS = {"im", "img", "pic", "shot", "run", "frame", "file", "raw", "od", "no", "id", "scan", "rep"}


class Column(NamedTuple):
    values: list[float]
    unit: str


def unit_in(name: str) -> str:
    """Find the unit at the end of a parameter's name, as in tof_ms, "tof (ms)" or "tof [ms]". "" if there is none."""
    found = re.search(rf"[(\[]\s*(\S+?)\s*[)\]]$|[_ /]({UNIT})$", name)
    return found[1] or found[2] if found else ""


def scale_of(unit: str) -> float:
    """What its prefix stands for."""
    return PREFIXES.get(unit[0], 1) if unit[1:] in DIMENSIONS else 1


def parameters_in(names: Sequence[str], *, growing: bool = False) -> dict[str, Column]:
    """Find values such as tof=15, tof_15, tof15ms or just 15ms that all the names have, and that vary or still may."""
    pattern = re.compile(rf"(?<![^\W_])((?:[^\W\d_]+_)*[^\W\d_]+)([=_ ]?)([-+]?)({MAGNITUDE})([^\W\d_]*)")
    found = [
        {
            _own_name(key, rest[0]): rest
            for key, *rest in pattern.findall(_with_dimension(re.sub(r"\.\w+(\[.*\])?$", "", name)))
        }
        for name in names
    ]
    columns = {}
    for key in [
        key
        for key in found[0]
        if key.casefold() not in KNOWN_WORDS | COUNTERS and all(key in each for each in found)
    ]:
        links, signs, numbers, units = zip(*(each[key] for each in found), strict=True)
        dashed = set(signs) == {"-"} and not any(links)  # then it only parts the name from the number
        values = [
            float(sign * (not dashed) + re.sub("[p,]", ".", number))
            for sign, number in zip(signs, numbers, strict=True)
        ]
        if len(set(units)) > 1:  # 900us and 1ms, in the first one's unit
            parts = [re.fullmatch(f"([{''.join(PREFIXES)}]?)(s|Hz|[VAWG])", unit) for unit in units]
            if not all(parts) or len({part[2] for part in parts if part}) > 1:
                continue
            scales = list(map(scale_of, units))
            values = [value * (scale / scales[0]) for value, scale in zip(values, scales, strict=True)]
        columns[key] = Column(values, units[0] * bool(re.fullmatch(UNIT, units[0])))
    return {
        key: column
        for key, column in columns.items()
        if len(set(column.values)) > 1 or len(names) == 1 or growing
    }


def _own_name(key: str, link: str) -> str:
    """Before "=" all words are the parameter's, but for a counter's or the atoms frame's. Else only the last is sure to be."""
    parts = key.split("_")
    while len(parts) > 1 and (
        link != "=" or parts[0].casefold() in ROLE_WORDS["atoms"] - {"atom"} | COUNTERS
    ):
        parts.pop(0)
    return "_".join(parts)


def _with_dimension(name: str) -> str:
    """Name a value that has only a unit after that unit's dimension: 04ms becomes time=04ms."""
    bare = rf"(?:^|(?<=/)|(?<=\d_))(\d+(?:[.,p]\d+)?[{''.join(PREFIXES)}]?(s|Hz|V|W))(?![^\W_])"
    return re.sub(bare, lambda found: f"{DIMENSIONS[found[2]]}={found[1]}", name)
