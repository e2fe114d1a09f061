"""The arguments that commands share. Those of `load` are made from its declared options."""

import inspect
import tomllib
from collections.abc import Callable, Container
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from eigenshot.errors import EigenshotError
from eigenshot.options import Options, declared

EVERY = frozenset(declared(Options))

Output = Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where to write the results.")]
Sources = Annotated[list[str] | None, typer.Argument(metavar="SOURCE", help="A folder, a glob or files.")]
Recipe = Annotated[Path | None, typer.Option(metavar="FILE", help="A recipe.toml. Options given here win.")]
Components = Annotated[int | None, typer.Option(help="By default, those above the noise.")]
Method = Annotated[
    str | None, typer.Option(help="Of the ICA: auto, fastica, likelihood, pursuit or spectral.")
]
Scan = Annotated[str | None, typer.Option(metavar="NAME", help="The parameter that was scanned.")]
Visibility = Annotated[float | None, typer.Option(help="If the shots don't reach the fringe's ends.")]
Middle = Annotated[float | None, typer.Option(help="The fraction at mid-fringe, if known too.")]
Reference = Annotated[str | None, typer.Option(help="The reference port: its index, or ROW,COLUMN near it.")]
Ports = Annotated[
    list[str] | None,
    typer.Option("--port", help='A port\'s region, once for each: "columns=[0,40]". Found by default.'),
]


def with_load_options(command: Callable[..., None], offered: Container[str] = EVERY) -> Callable[..., None]:
    """Give a command a source, a recipe and these options of `load`, gathered in its argument `loading`."""
    options = {name: option for name, option in declared(Options).items() if name in offered}
    shared: dict[str, Any] = {"source": Sources, "recipe": Recipe}
    for name, option in options.items():
        kind = option.rule.typed_as
        flag = name.replace("_", "-")
        flags = f"--{flag}/--no-{flag}" if kind is bool else f"--{flag}"
        hint: Any = (str if kind in (dict, list) else kind) | None
        shared[name] = Annotated[hint, typer.Option(flags, help=option.help, show_default=False)]

    @wraps(command)
    def run(**arguments: Any) -> None:
        loading = {name: arguments.pop(name) for name in shared}
        sources = loading["source"] or [None]
        loading["source"] = sources[0] if len(sources) == 1 else sources
        for name, option in options.items():
            loading[name] = parsed(name, loading[name], option.rule.typed_as)
        command(loading=loading, **arguments)

    own = [
        p.replace(kind=p.KEYWORD_ONLY)
        for name, p in inspect.signature(command).parameters.items()
        if name != "loading"
    ]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint)
        for name, hint in shared.items()
    ]
    run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
    return run


def parsed(name: str, text: Any, kind: type) -> Any:
    """A list is typed with commas, and a table as in the recipe."""
    if name == "detuning" and text is not None:  # a number or a name
        with suppress(ValueError):
            return float(text)
    if text is None or kind not in (dict, list):
        return text
    if kind is list:
        return [int(item) if item.isdecimal() else item for item in map(str.strip, text.split(","))]
    try:
        return tomllib.loads(f"value = {text if text.lstrip().startswith('{') else '{' + text + '}'}")[
            "value"
        ]
    except tomllib.TOMLDecodeError as error:
        raise EigenshotError(
            f"--{name.replace('_', '-')} {text} can't be read: write it like \"a=1, b='text', c=[0,10]\""
        ) from error


def interferometer(reference: str | None, ports: list[str] | None) -> dict[str, Any]:
    """The options that say where the ports are, in the types that Python takes."""
    place = parsed("reference", reference, list)
    return {
        "reference": place[0] if place and len(place) == 1 else place,
        "ports": [parsed("port", port, dict) for port in ports] if ports else None,
    }
