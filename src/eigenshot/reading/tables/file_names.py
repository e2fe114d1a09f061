"""Parameters that are written in file names."""

import re
from collections.abc import Sequence

from eigenshot.reading.layout.names import KNOWN_WORDS

PREFIXES = {"n": 1e-9, "u": 1e-6, "µ": 1e-6, "m": 1e-3, "k": 1e3, "M": 1e6, "G": 1e9}
COUNTERS = {"im", "img", "pic", "shot", "run", "frame", "file", "raw", "od", "no", "id", "scan", "rep"}


def parameters_in(names: Sequence[str]) -> dict[str, list[float]]:
    """Values such as tof=15, tof_15 or tof15ms that all the names have, and that vary."""
    pattern = re.compile(r"(?<![^\W_])([^\W\d_]+)([=_ ]?)([-+]?)(\d+(?:[.,p]\d+)?(?:e-?\d+)?)([^\W\d_]*)")
    found = [
        {key: rest for key, *rest in pattern.findall(re.sub(r"\.\w+(\[.*\])?$", "", name))} for name in names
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
            scales = [PREFIXES.get(part[1], 1) for part in parts if part]
            values = [value * (scale / scales[0]) for value, scale in zip(values, scales, strict=True)]
        columns[key] = values
    return {key: values for key, values in columns.items() if len(set(values)) > 1 or len(names) == 1}
