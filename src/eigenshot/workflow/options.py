"""The options of `load`, each declared once for Python, the command line and the recipe."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from math import isfinite
from numbers import Integral, Real
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

from eigenshot.errors import EigenshotError, unknown

if TYPE_CHECKING:
    from eigenshot.separation.resources import Resources

RESOURCES = ("memory", "scheduler", "device")  # they belong to the machine, and not to the result
# Those that belong to new shots. A saved basis fixes the others.
OF_NEW_SHOTS = ("frames", "reader", "regions", "table", "where", "exclude", "keep", *RESOURCES)
ROLES = ("atoms", "probe", "dark", "atoms_dark", "probe_dark")


class Rule(NamedTuple):
    """What an option accepts, and the type in which the command line takes it."""

    wanted: str
    accepts: Callable[[Any], bool]
    typed_as: type

    def check(self, name: str, value: Any) -> None:
        """None stands for the default, and always passes."""
        if value is not None and not self.accepts(value):
            raise EigenshotError(f"{name} is {value!r}: give {self.wanted}")


def number(low: float, high: float, unit: str = "") -> Rule:
    def accepts(value: Any) -> bool:
        return (
            isinstance(value, Real)
            and not isinstance(value, bool)
            and isfinite(value)
            and low <= float(value) <= high
        )

    return Rule(f"a number from {low:g} to {high:g}{unit and ' in ' + unit}", accepts, float)


def _is_span(span: Any) -> bool:
    pair = isinstance(span, Sequence) and len(span) == 2 and all(isinstance(end, Integral) for end in span)
    return pair and bool(0 <= span[0] < span[1])


def _is_box(box: Any) -> bool:
    return (
        isinstance(box, Mapping)
        and bool(box)
        and all(k in ("rows", "columns") and _is_span(v) for k, v in box.items())
    )


def _is_place(place: Any) -> bool:
    file = (
        isinstance(place, Mapping) and list(place) == ["file"] and isinstance(place["file"], str | PathLike)
    )
    return (
        file
        or _is_box(place)
        or (isinstance(place, str) and bool(place))
        or (type(place) is int and place >= 0)
    )


def _are_frames(frames: Any) -> bool:
    if not isinstance(frames, Mapping):
        return False
    check_roles(frames)
    whole = "atoms" in frames or all(
        isinstance(place, Mapping) and "file" in place for place in frames.values()
    )
    return whole and all(map(_is_place, frames.values()))


def stated(options: Mapping[str, Any]) -> dict[str, Any]:
    """Without those that are None, which stands for the default."""
    return {name: value for name, value in options.items() if value is not None}


def check_roles(roles: Mapping[str, object]) -> None:
    for role in roles:
        if role not in ROLES:
            raise unknown("frame role", role, ROLES)


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__")


BOX = Rule("rows = [first, end], columns = [first, end]", _is_box, dict)
BOXES = Rule(
    f"name = {{{BOX.wanted}}}", lambda v: isinstance(v, Mapping) and all(map(_is_box, v.values())), dict
)
MASK = Rule(f"a boolean image, or {BOX.wanted}", lambda v: _is_box(v) or _is_array(v), dict)
FRAMES = Rule(
    "for atoms and the other roles a position, a name or glob, a strip or {file = name}", _are_frames, dict
)
SHOTS = Rule(
    "a list of shot indices, file names or globs",
    lambda v: (
        (isinstance(v, list | tuple | range) or _is_array(v))
        and all(isinstance(s, Integral | str) for s in v)
    ),
    list,
)
TABLE = Rule(
    "a file, a DataFrame or a mapping", lambda v: isinstance(v, str | PathLike | Mapping) or _is_array(v), str
)
READER = Rule(
    "a function, or module:function", lambda v: callable(v) or (isinstance(v, str) and ":" in v), str
)
VALUES = Rule("parameter = value", lambda v: isinstance(v, Mapping), dict)
SWITCH = Rule("true or false", lambda v: isinstance(v, bool), bool)
TEXT = Rule("text", lambda v: isinstance(v, str), str)
RESOURCE = Rule("", lambda _: True, str)  # checked when it is taken
COUNT = Rule("a whole number from 1", lambda v: isinstance(v, Integral) and int(v) >= 1, int)


def option(group: str, rule: Rule, text: str, default: Any = None) -> Any:
    return field(default=default, metadata={"group": group, "rule": rule, "help": text})


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to turn a source into shots. Indices count from 0, and a span leaves out its end."""

    frames: Mapping[str, Any] | None = option(
        "Reading", FRAMES, "Where each role is, if the guess is wrong: \"atoms=0, probe='*_ref.tif'\"."
    )
    camera: str | None = option("Reading", TEXT, "Which camera of a labscript shot, if it has several.")
    reader: Any = option("Reading", READER, "A function from a path to an array, as module:function.")
    table: Any = option("Reading", TABLE, "A table of parameters, with a row a shot.")
    roi: Mapping[str, Any] | None = option(
        "Reading", BOX, 'Crop the frames: "rows=[100,300], columns=[0,256]".'
    )
    binning: int = option("Reading", COUNT, "Average squares of this many pixels a side.", 1)

    where: Mapping[str, Any] | None = option(
        "Choosing shots", VALUES, 'Only shots with these parameters: "tof=15".'
    )
    exclude: Any = option("Choosing shots", SHOTS, "Shots to set aside, by index, name or glob: 3,7.")
    keep: Any = option("Choosing shots", SHOTS, "Shots to use although screening would set them aside.")

    defringe: bool = option("Imaging", SWITCH, "Rebuild each probe from all probe frames.", True)
    atom_mask: Any = option("Imaging", MASK, "Where the atoms are, if not found rightly. Written like roi.")
    regions: Mapping[str, Any] | None = option(
        "Imaging", BOXES, 'Boxes to sum over: "left={columns=[0,80]}".'
    )
    saturation_counts: float | None = option(
        "Imaging", number(1e-9, 1e12), "Counts a pixel at saturation intensity."
    )
    alpha: float = option(
        "Imaging", number(0.01, 100), "Factor by which the cross-section is below the ideal.", 1.0
    )
    detuning: float = option("Imaging", number(-1e4, 1e4, "MHz"), "The probe's detuning in MHz.", 0.0)

    species: str | None = option("Atom numbers", TEXT, "Such as Rb87. Sets the wavelength and the linewidth.")
    pixel_size: float | None = option(
        "Atom numbers", number(0.01, 1000, "µm"), "A camera pixel's side in µm."
    )
    magnification: float | None = option("Atom numbers", number(0.001, 1e4), "From the atoms to the camera.")
    wavelength: float | None = option("Atom numbers", number(100, 1e4, "nm"), "The probe's wavelength in nm.")
    linewidth: float | None = option("Atom numbers", number(1e-6, 1000, "MHz"), "Γ/2π in MHz.")

    memory: Any = option(
        "Resources", RESOURCE, "The most that the process may take: 1GB. By default what is free."
    )
    scheduler: Any = option("Resources", RESOURCE, "The address of a Dask scheduler: tcp://host:8786.")
    device: Any = option("Resources", RESOURCE, "A GPU for the principal components: cuda.")

    @cached_property
    def resources(self) -> "Resources":
        from eigenshot.separation.resources import Resources  # late, so that --help need not wait for NumPy

        return Resources.of(self.memory, self.scheduler, self.device)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        """Check the options that a user gave. None stands for the default."""
        rules = {each.name: each.metadata["rule"] for each in fields(cls)}
        for name, value in given.items():
            if name not in rules:
                raise unknown("option", name, rules)
            rules[name].check(name, value)
        return cls(**stated(given))
