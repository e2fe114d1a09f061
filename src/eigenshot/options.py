"""The options of `load`, each declared once for Python, the command line and the recipe."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import Parameter, signature
from math import isfinite
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeAlias, TypedDict, TypeVar, cast, get_args

from eigenshot.errors import EigenshotError, unknown

Call = TypeVar("Call", bound=Callable[..., Any])

ROLES = ("atoms", "probe", "dark", "atoms_dark", "probe_dark")


class Rule(NamedTuple):
    """What an option accepts, and the type in which the command line takes it."""

    wanted: str
    accepts: Callable[[Any], bool]
    typed_as: type

    def check(self, name: str, value: Any) -> None:
        """Raise unless the value is accepted. None stands for the default, and always passes."""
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
    """Drop the options that are None, which stands for the default."""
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
UNITS = Rule(
    "parameter = unit", lambda v: isinstance(v, Mapping) and all(isinstance(u, str) for u in v.values()), dict
)
SWITCH = Rule("true or false", lambda v: isinstance(v, bool), bool)
NAMES = Rule("a name or a list of names", lambda v: isinstance(v, str | list | tuple), list)
TEXT = Rule("text", lambda v: isinstance(v, str), str)
RESOURCE = Rule("", lambda _: True, str)  # checked when it is taken
DETUNING = Rule(
    "a number from -10000 to 10000 in MHz, or a parameter's name",
    lambda v: isinstance(v, str) or number(-1e4, 1e4).accepts(v),
    str,
)
COUNT = Rule("a whole number from 1", lambda v: isinstance(v, Integral) and int(v) >= 1, int)


class Option(NamedTuple):
    """The rule, the help text and the default of one option."""

    rule: Rule
    help: str
    default: Any = None


Box: TypeAlias = Mapping[str, Sequence[int]]


class ShotOptions(TypedDict, total=False):
    """The options that say which shots to read, and how. Indices count from 0, and a span leaves out its end."""

    frames: Annotated[
        Mapping[str, Any] | None,
        Option(FRAMES, "Where each role is, if the guess is wrong: \"atoms=0, probe='*_ref.tif'\"."),
    ]
    reader: Annotated[
        Callable[[Path], Any] | str | None,
        Option(READER, "A function from a path to an array, as module:function."),
    ]
    table: Annotated[Any, Option(TABLE, "A table of parameters, with a row a shot.")]
    where: Annotated[Mapping[str, Any] | None, Option(VALUES, 'Only shots with these parameters: "tof=15".')]
    exclude: Annotated[
        Iterable[int | str] | None, Option(SHOTS, "Shots to set aside, by index, name or glob: 3,7.")
    ]
    keep: Annotated[
        Iterable[int | str] | None, Option(SHOTS, "Shots to use although screening rejects them.")
    ]
    units: Annotated[Mapping[str, str] | None, Option(UNITS, "The parameters' units: \"tof='ms'\".")]
    regions: Annotated[Mapping[str, Box] | None, Option(BOXES, 'Boxes to sum over: "left={columns=[0,80]}".')]


class ImagingOptions(ShotOptions, total=False):
    """The options of `Live`: those of the shots, and how their frames become densities and atom numbers."""

    dataset: Annotated[
        str | Sequence[str] | None,
        Option(NAMES, "Which exposure, species or datasets of a file, if it has several."),
    ]
    camera: Annotated[str | None, Option(TEXT, "Which camera of a labscript shot, if it has several.")]
    roi: Annotated[Box | None, Option(BOX, 'Crop the frames: "rows=[100,300], columns=[0,256]".')]
    binning: Annotated[int, Option(COUNT, "Average squares of this many pixels a side.", 1)]
    defringe: Annotated[bool, Option(SWITCH, "Rebuild each probe from all probe frames.", True)]
    atom_mask: Annotated[Any, Option(MASK, "Where the atoms are, if not found rightly. Written like roi.")]
    saturation_counts: Annotated[
        float | None, Option(number(1e-9, 1e12), "Counts a pixel at saturation intensity.")
    ]
    alpha: Annotated[float, Option(number(0.01, 100), "The ideal cross-section over the real one.", 1.0)]
    detuning: Annotated[
        float | str, Option(DETUNING, "The probe's detuning in MHz, or the parameter that has it.", 0.0)
    ]
    species: Annotated[str | None, Option(TEXT, "Such as Rb87. Sets the wavelength and the linewidth.")]
    pixel_size: Annotated[
        float | None,
        Option(number(0.01, 1000, "µm"), "A pixel's pitch in µm, with the camera's own binning."),
    ]
    magnification: Annotated[float | None, Option(number(0.001, 1e4), "From the atoms to the camera.")]
    wavelength: Annotated[float | None, Option(number(100, 1e4, "nm"), "The probe's wavelength in nm.")]
    linewidth: Annotated[float | None, Option(number(1e-6, 1000, "MHz"), "Γ/2π in MHz.")]


class ResourceOptions(TypedDict, total=False):
    """The options that belong to the machine, and not to the result."""

    memory: Annotated[
        str | int | None, Option(RESOURCE, "The most the process may take: 1GB. By default what is free.")
    ]
    scheduler: Annotated[Any, Option(RESOURCE, "The address of a Dask scheduler: tcp://host:8786.")]
    device: Annotated[Any, Option(RESOURCE, "A GPU for the principal components: cuda.")]


class ApplyOptions(ShotOptions, ResourceOptions):
    """The options of `apply`. A saved basis fixes the others."""


class Options(ImagingOptions, ResourceOptions):
    """All options of `load`."""


def declared(options: Any) -> dict[str, Option]:
    """Look up the declarations in one of the classes above."""
    return {name: hint.__metadata__[0] for name, hint in options.__annotations__.items()}


RESOURCES, OF_NEW_SHOTS = tuple(declared(ResourceOptions)), tuple(declared(ApplyOptions))


def checked(given: Mapping[str, Any]) -> Options:
    """Check the options that a user gave, and fill in the defaults, for which None stands too."""
    known = declared(Options)
    for name, value in given.items():
        if name not in known:
            raise unknown("option", name, known)
        known[name].rule.check(name, value)
    return cast(Options, {name: option.default for name, option in known.items()} | stated(given))


def spelled_out(call: Call) -> Call:
    """Show `**options` by name in a call's signature, for `help` and for completion in a notebook."""
    *own, rest = (whole := signature(call)).parameters.values()
    named = [
        Parameter(
            name, Parameter.KEYWORD_ONLY, default=hint.__metadata__[0].default, annotation=hint.__origin__
        )
        for name, hint in get_args(rest.annotation)[0].__annotations__.items()
    ]
    call.__signature__ = whole.replace(parameters=[*own, *named])  # type: ignore[attr-defined]
    return call
