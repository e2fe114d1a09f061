"""A run of finished images, and all that is known about them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.axes import Axes
from eigenshot.compute.blocks import Blocks
from eigenshot.imaging.noise import NoiseModel
from eigenshot.imaging.reduction import Reduction
from eigenshot.result import Labelled, Result, along


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Run(Result):
    """Everything about a set of shots but their images. Results keep it.

    Attributes:
        table: A row a shot: `file`, the parameters, `set_aside` (empty or the reason), and the measures.
        parameters: The columns of the table that were logged by the experiment.
        mask: The pixels that have light. The others hold 0.
        atom_mask: The pixels that have atoms in any shot.
        pixel: An image pixel's side at the atoms in µm, if the optics were given.
        units: That of each measured column, and of each parameter whose unit is known.
        kept: The shots that the user vouched for, by `keep`.
        remarks: What was guessed and done, in words.
        cautions: What may make the results wrong, in words.
        recipe: The source and the options that were given.
        reduction: What it takes to treat further frames in the same way.
        noise: The variance of the images' pixels. None in a result of format 1.
        clouds: The clouds' regions and shapes, for measuring further shots.
        axes: The names and coordinates of a labelled source.
    """

    table: pd.DataFrame
    parameters: tuple[str, ...] = ()
    mask: Array = along("*")
    atom_mask: Array = along("*")
    pixel: float | None = None
    units: dict[str, str] = field(default_factory=dict)
    kept: tuple[int, ...] = ()
    remarks: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    recipe: dict[str, Any] = field(default_factory=dict)
    reduction: Reduction | None = None
    noise: NoiseModel | None = None
    clouds: Any = None
    axes: Axes | None = None

    @property
    def used(self) -> Array:
        """The shots that were not set aside."""
        return np.asarray(self.table["set_aside"] == "")

    @property
    def notes(self) -> tuple[str, ...]:
        """The remarks, and then the cautions."""
        return (*self.remarks, *(f"Caution: {caution}" for caution in self.cautions))

    def empty_variance(self) -> Array:
        """The variance of each pixel where there are no atoms. It is 0 without light."""
        return self.noise.variance(0.0) * self.mask if self.noise else self.mask.astype(np.float32)

    def rows(self) -> list[dict[str, Any]]:
        """The table, as a dict for each shot."""
        return [{str(name): value for name, value in row.items()} for row in self.table.to_dict("records")]

    def labelled(self) -> Axes:
        """The images' axes, with the files and the parameters along that of the shots."""
        return replace(
            self.axes or Axes(("shot", "row", "column")), samples=self.table[["file", *self.parameters]]
        )


@dataclass(frozen=True, eq=False, repr=False)
class Shots(Labelled):
    """What `eigenshot.load` returns: the images as a block source, and their `run`."""

    blocks: Blocks
    run: Run

    @property
    def images(self) -> Array:
        """`(shots, rows, columns)` in float32. Finite, but for NaN where a shot gave no image at all.

        For a run that is streamed, this reads it all into memory.
        """
        return self.blocks.gather()

    @property
    def variance(self) -> Array:
        """The noise variance of each pixel of `images`, and 0 without light. It is computed when asked for."""
        assert self.run.noise
        assert self.run.reduction
        factors = self.run.reduction.optics.factors(self.table)[:, None, None]
        return np.asarray(self.run.noise.variance(self.images / factors) * self.mask * factors**2)

    @property
    def table(self) -> pd.DataFrame:
        """A row a shot: `file`, the parameters, `set_aside` (empty or the reason), and the measures."""
        return self.run.table

    @property
    def mask(self) -> Array:
        """True for the pixels that have light. The others hold 0."""
        return self.run.mask

    @property
    def atom_mask(self) -> Array:
        """True for the pixels that have atoms in any shot."""
        return self.run.atom_mask

    @property
    def notes(self) -> tuple[str, ...]:
        """What was guessed and done, in words."""
        return self.run.notes

    def with_run(self, **changes: Any) -> Shots:
        """Copy the shots, with these fields of their `run` replaced."""
        return replace(self, run=replace(self.run, **changes))

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        rows, columns = self.mask.shape
        aside = len(self) - self.run.used.sum()
        return "\n  ".join(
            [f"{len(self)} shots of {rows} × {columns} pixels, {aside} set aside", *self.notes]
        )
