"""`inspect`: what a source holds, from a few of its files."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from eigenshot.options import Options, spelled_out
from eigenshot.reading.formats import format_of
from eigenshot.reading.layout.grouping import Address
from eigenshot.reading.source import Source, plan_of
from eigenshot.reading.stacks import Stacks, read_stacks
from eigenshot.reading.tables.join import joined_table
from eigenshot.report.page import counted
from eigenshot.workflow.load import options_in, with_recipe
from eigenshot.workflow.saving.folder import staged
from eigenshot.workflow.saving.recipe import recipe_text, recorded

SHOTS_READ = 16
SHOTS_SHOWN = 6
FILES = ("recipe.toml", "contact-sheet.png")


@dataclass(frozen=True)
class Inspection:
    """What a source holds. `parameters` come from the table and from `sample`, a few shots from all over the run."""

    format: str
    shots: int
    incomplete: int
    notes: list[str]
    parameters: dict[str, "pd.Series[Any]"]
    skipped: list[str]
    sample: Stacks
    files: list[dict[str, str]]  # of each shot in the sample, by role
    recipe: dict[str, Any]

    def __str__(self) -> str:
        stack = self.sample.frames["atoms"]
        lines = [f"Format: {self.format}, {stack.shape[1]} × {stack.shape[2]} pixels of {stack.dtype.name}."]
        lines += [
            f"Shots: {self.shots}"
            + f", of which {self.incomplete} {'lacks' if self.incomplete == 1 else 'lack'} a frame"
            * bool(self.incomplete)
            + ".",
            *self.notes,
        ]
        lines += [
            f"Set aside {name}: {problem}"
            for name, problem in zip(self.sample.names, self.sample.problems, strict=True)
            if problem
        ]
        varying = {name: column.dropna() for name, column in self.parameters.items() if column.nunique() > 1}
        lines.append(
            f"Parameters: {len(self.parameters)}, of which {len(varying)} {'varies' if len(varying) == 1 else 'vary'} "
            f"in the {counted(len(stack), 'shot')} read."
        )
        lines += [f"  {name}: {_span(column)}" for name, column in list(varying.items())[:30]]
        if constant := [name for name in self.parameters if name not in varying]:
            lines.append(f"  Constant: {_some(constant)}")
        return "\n".join(lines + [f"Files skipped: {_some(self.skipped)}"] * bool(self.skipped))

    __repr__ = __str__

    def save(self, folder: str | PathLike[str]) -> None:
        """Write recipe.toml, and contact-sheet.png with the frames of the first shots."""
        from matplotlib.figure import Figure

        count, roles = min(SHOTS_SHOWN, self.shots), self.sample.frames
        tall = np.clip(np.divide(*roles["atoms"].shape[1:]), 0.2, 2)
        figure = Figure(
            figsize=(2.6 * count + 0.5, (0.6 + 2.3 * tall) * len(roles) + 0.4), layout="constrained"
        )
        figure.supxlabel("column", fontsize=8)
        figure.supylabel("row", fontsize=8)
        for row, (role, stack) in zip(
            figure.subplots(len(roles), count, squeeze=False), roles.items(), strict=True
        ):
            low, high = np.nanquantile(
                roles["atoms" if "dark" in role else role][:count, ::4, ::4], [0.001, 0.999]
            )
            for axes, frame, files in zip(row, stack, self.files, strict=False):
                axes.imshow(frame, cmap="gray", vmin=min(low, np.nanmedian(frame)), vmax=high)
                axes.set_title(f"{files.get(role, 'missing')[-30:]}\n{role}", fontsize=7, parse_math=False)
                axes.tick_params(labelsize=7)
        with staged(Path(folder).expanduser(), FILES, self.recipe) as stage:
            figure.savefig(stage / "contact-sheet.png")
            (stage / "recipe.toml").write_text(recipe_text(self.recipe), encoding="utf-8")


@spelled_out
def inspect(
    source: Source | None = None, *, recipe: str | PathLike[str] | None = None, **options: Unpack[Options]
) -> Inspection:
    """Find the format, shots, frame roles and parameters of a source from a few of its files.

    Choose this first for a new folder: it is quick at any size, and shows how `load` will read it.

    Args:
        source: A folder, a glob, a file or a list of files.
        recipe: A TOML file of options.
        **options: Those of `load`.

    Returns:
        An object to print. Its `.save(folder)` writes the recipe and a contact sheet.

    Raises:
        EigenshotError: If there is no image file, or the frames' roles can't be told.

    Examples:
        >>> path = es.save_images(es.simulate(12).images, "run.npy")
        >>> es.inspect(path).shots
        12
    """
    given = with_recipe(source, recipe, options)
    chosen = options_in(given)
    plan = plan_of(given["source"], chosen)
    count = len(plan.shots)
    picked = np.unique(
        np.r_[: min(count, SHOTS_SHOWN), np.linspace(0, count - 1, SHOTS_READ - SHOTS_SHOWN).astype(int)]
    )
    sample = read_stacks(plan, rows=picked)
    notes, parameters = list(plan.notes), {str(name): column for name, column in sample.parameters.items()}
    if chosen["table"] is not None:
        table, note = joined_table(chosen["table"], list(plan.names))
        notes.append(note)
        parameters |= {str(name): column for name, column in table.items()}
    first = next(
        shot["atoms"].path
        for shot, problem in zip((plan.shots[i] for i in picked), sample.problems, strict=True)
        if not problem
    )
    return Inspection(
        format="your reader's" if chosen["reader"] else format_of(first),
        shots=count,
        incomplete=sum(len(shot) < len(plan.dtypes) for shot in plan.shots),
        notes=notes,
        parameters=parameters,
        skipped=[plan.listing.name(path) for path in plan.listing.skipped],
        sample=sample,
        files=[{role: _file_of(frame) for role, frame in plan.shots[i].items()} for i in picked],
        recipe=recorded(given),
    )


def _file_of(frame: Address) -> str:
    return frame.path.name + f"[{frame.page}]" * (frame.page is not None)


def _span(column: "pd.Series[Any]") -> str:
    if column.dtype.kind not in "iufM":
        return ", ".join(map(str, column.unique()[:4]))
    low, high = column.min(), column.max()
    if column.dtype.kind != "f":
        return f"{low} to {high}"
    # A narrow scan about a large value needs more digits than a wide one.
    size = max(abs(low), abs(high))
    digits = 4 + int(np.log10(max(1, size / (high - low)))) if np.isfinite(size) else 4
    return " to ".join(f"{float(f'{end:.{digits}g}'):.15g}" for end in (low, high))


def _some(names: list[str]) -> str:
    return ", ".join(names[:12]) + f" and {len(names) - 12} more" * (len(names) > 12)
