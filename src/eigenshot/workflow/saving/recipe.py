"""The recipe: a TOML file of the options that made a result, which makes it again."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from eigenshot.errors import EigenshotError, unknown
from eigenshot.options import RESOURCES
from eigenshot.reading.text import read_text
from eigenshot.workflow.saving.plain import toml_ready

FORMAT_VERSION = 1
COMMANDS = (
    "analyze",
    "apply",
    "compare",
    "phase",
    "calibrate",
    "separate",
)  # each may have a table of its own settings
PATHS = ("source", "table", "basis", "before", "after")
IN_MEMORY = "in_memory"  # lists the options that were Python objects, which a file can't hold


def recorded(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options in plain types, with absolute paths."""
    recipe: dict[str, Any] = {}
    for name, value in options.items():
        if name in RESOURCES:
            continue
        try:
            if name in PATHS:
                paths = [
                    str(Path(p).expanduser().absolute())
                    for p in (value if isinstance(value, list | tuple) else [value])
                ]
                recipe[name] = paths if isinstance(value, list | tuple) else paths[0]
            else:
                recipe[name] = toml_ready(value)
        except TypeError:
            if name != "source":
                recipe.setdefault(IN_MEMORY, []).append(name)
    return recipe


def recipe_text(recipe: Mapping[str, Any]) -> str:
    return tomli_w.dumps({"format_version": FORMAT_VERSION, **recipe})


def load_options(path: Path, given: Mapping[str, Any]) -> dict[str, Any]:
    """The source and options of `load`: those given, over those in the recipe."""
    saved = {name: value for name, value in _read(path).items() if name not in COMMANDS}
    return _completed(path, saved, given) | dict(given)


def command_settings(path: Path, command: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """A command's own settings in the recipe. `given` has all that the command knows, as None if not set."""
    saved = _completed(path, _read(path).get(command, {}), given)
    for name in saved.keys() - given.keys():
        raise unknown(f"setting of {command}", name, given)
    return saved


def _completed(path: Path, saved: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    for name in saved.pop(IN_MEMORY, []):
        if given.get(name) is None:
            raise EigenshotError(f"{path} was made with {name} as a Python object: pass {name} again")
    for name in set(PATHS) & set(saved):  # relative to the recipe, so that it can move with its data
        paths = [str(path.parent / Path(str(entry)).expanduser()) for entry in np.ravel(saved[name])]
        saved[name] = paths if isinstance(saved[name], list) else paths[0]
    return saved


def _read(path: Path) -> dict[str, Any]:
    try:
        entries = {
            name.strip().casefold().replace("-", "_"): value
            for name, value in tomllib.loads(read_text(path)).items()
        }
    except tomllib.TOMLDecodeError as error:
        raise EigenshotError(
            f"{path} is not valid TOML, {error}: write decimals with a point, and paths in 'single quotes'"
        ) from error
    if (version := str(entries.pop("format_version", FORMAT_VERSION))) != str(FORMAT_VERSION):
        raise EigenshotError(
            f"{path} has format {version}, and this eigenshot reads {FORMAT_VERSION}: upgrade it"
        )
    return entries
