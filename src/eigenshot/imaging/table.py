"""From finished images to the table of shots, in the user's regions, binning and units."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.compute.binning import binned
from eigenshot.errors import EigenshotError
from eigenshot.imaging.moments import measure
from eigenshot.imaging.reduction import Reduction
from eigenshot.imaging.shots import Run
from eigenshot.options import Options
from eigenshot.reading.boxes import cropped, cropping, region_of
from eigenshot.reading.tables.selection import logged_as


class TableMaker:
    """Measures images of the cropped frame. `whole` is the frame's shape before cropping."""

    def __init__(self, options: Options, shape: tuple[int, ...], whole: tuple[int, ...]) -> None:
        self._factor = options["binning"]
        if self._factor > max(1, min(shape) // 2):
            raise EigenshotError(
                f"binning is {self._factor}: give at most half the shorter side, {min(shape) // 2}"
            )
        self._corner = [span.start or 0 for span in region_of(options["roi"] or {})]
        self._regions: dict[str, tuple[slice, slice]] = {}
        for name, box in (options["regions"] or {}).items():
            rows, columns = (
                slice(
                    max(0, (span.start or 0) - start),
                    None if span.stop is None else max(0, span.stop - start),
                )
                for span, start in zip(cropping(box, whole, f"region {name}"), self._corner, strict=True)
            )
            self._regions[name] = rows, columns
            if 0 in cropped(shape, (rows, columns)):
                raise EigenshotError(f"region {name} is {box}: keep it within the roi")

    def binned(self, images: Array) -> Array:
        return binned(images, self._factor) if self._factor > 1 else images

    def measure(self, images: Array, opaque: Array | None, reduction: Reduction) -> dict[str, Array]:
        """Columns, with a value for each of these unbinned images."""
        found = measure(images, reduction.atoms if reduction.atoms.any() else reduction.lit, self._regions)
        found["centre_row"] += self._corner[0]
        found["centre_column"] += self._corner[1]
        if atoms_per_density := reduction.optics.atoms_per_density:
            found = {"atom_number": found["summed_density"] * atoms_per_density} | found
        return found if opaque is None else found | {"opaque_pixels": opaque.astype(float)}

    def run(
        self,
        names: Array,
        parameters: pd.DataFrame,
        reasons: Array,
        measured: Mapping[str, Array],
        reduction: Reduction,
    ) -> Run:
        own = pd.DataFrame(
            {"set_aside": reasons}
            | {name: np.where(reasons == "", v, np.nan) for name, v in measured.items()}
        )
        parameters = parameters.rename(columns=lambda name: logged_as(name, ["file", *own]))
        cloudless = "No cloud stands out from the background, so sums are over the whole image."
        return Run(
            table=pd.concat([pd.DataFrame({"file": names}), parameters, own], axis=1),
            parameters=tuple(parameters.columns),
            mask=self.binned(reduction.lit) > 0,
            atom_mask=self.binned(reduction.atoms) > 0,
            pixel=reduction.optics.pixel and reduction.optics.pixel * self._factor,
            remarks=() if reduction.atoms.any() else (cloudless,),
            reduction=reduction,
        )
