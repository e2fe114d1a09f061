"""The imaging transition and the optics: what turns counts into optical density, and that into atoms."""

import re
from dataclasses import dataclass
from math import pi
from typing import Any

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError, unknown
from eigenshot.options import Options
from eigenshot.reading.tables.selection import column_name

# Vacuum wavelength in nm and linewidth Γ/2π in MHz of the usual imaging line. Isotopes share them.
TRANSITIONS = {
    "He": (1083.3, 1.62),
    "Li": (670.97, 5.87),
    "Na": (589.16, 9.79),
    "K": (766.70, 6.04),
    "Rb": (780.24, 6.07),
    "Cs": (852.35, 5.23),
    "Sr": (460.86, 30.5),
    "Dy": (421.29, 32.2),
    "Yb": (398.91, 29.1),
}
ONLY_ISOTOPES = {"Na": 23.0, "Cs": 133.0}
SAME_LINE = 0.3  # nm: more than air and vacuum differ by, and less than the D lines of sodium


@dataclass(frozen=True)
class Optics:
    """The constants in OD = `log_factor` × ln(P/A) + (P − A) / `saturation_counts`.

    Attributes:
        pixel: A camera pixel's side at the atoms, in µm, if known.
        cross_section: 3λ²/2π in µm², if known.
        mass: The atom's in daltons, to 0.1%, if the isotope is known.
        detuning: The parameter that has each shot's detuning in MHz, if it is not in `log_factor`.
        linewidth: Γ/2π in MHz.
    """

    log_factor: float = 1.0
    saturation_counts: float | None = None
    pixel: float | None = None
    cross_section: float | None = None
    mass: float | None = None
    detuning: str = ""
    linewidth: float | None = None

    @classmethod
    def of(cls, options: Options) -> "Optics":
        species, wavelength, linewidth = options["species"], options["wavelength"], options["linewidth"]
        pixel_size, magnification, detuning = (
            options["pixel_size"],
            options["magnification"],
            options["detuning"],
        )
        mass = None
        if species:
            element = re.sub(r"[\W\d_]", "", species).capitalize()
            if element not in TRANSITIONS:
                raise EigenshotError(
                    f"{unknown('species', species, TRANSITIONS)} Or give the wavelength in its place"
                )
            isotope = re.search(r"\d+", species)
            mass = float(isotope[0]) if isotope else ONLY_ISOTOPES.get(element)
            line, natural_width = TRANSITIONS[element]
            wavelength = wavelength or line
            linewidth = linewidth or (natural_width if abs(wavelength - line) < SAME_LINE else None)
        if detuning and not linewidth:
            raise EigenshotError(
                f"detuning is {detuning}: give the linewidth too, or a species on its usual line"
            )
        if (pixel_size is None) != (magnification is None):
            raise EigenshotError("pixel_size and magnification go together: give both")
        return cls(
            log_factor=options["alpha"]
            * (1 if isinstance(detuning, str) else lorentzian_factor(detuning, linewidth)),
            saturation_counts=options["saturation_counts"],
            pixel=pixel_size / magnification if pixel_size and magnification else None,
            cross_section=3 * (wavelength / 1000) ** 2 / (2 * pi) if wavelength else None,
            mass=mass,
            detuning=detuning if isinstance(detuning, str) else "",
            linewidth=linewidth,
        )

    def factors(self, parameters: pd.DataFrame) -> Array:
        """Give what each shot's own detuning multiplies `log_factor` by."""
        if not self.detuning:
            return np.ones(len(parameters), np.float32)
        name = column_name(parameters, self.detuning)
        return np.asarray(
            lorentzian_factor(
                pd.to_numeric(parameters[name], errors="coerce").to_numpy(float), self.linewidth
            ),
            np.float32,
        )

    def transmission(self, density: Array, probe: Array) -> Array:
        """Invert the formula for A / P."""
        depth = density / np.float32(self.log_factor)
        if self.saturation_counts:
            saturation, target = probe / np.float32(self.saturation_counts * self.log_factor), depth
            depth = target / (1 + saturation)
            for _ in range(4):  # Newton's steps, which rise to the root
                passed = saturation * np.exp(-depth)
                depth = depth + (target - depth - saturation + passed) / (1 + passed)
        return np.asarray(np.exp(-depth))

    @property
    def atoms_per_density(self) -> float | None:
        """The atoms in one camera pixel of optical density 1."""
        return self.pixel**2 / self.cross_section if self.pixel and self.cross_section else None


def lorentzian_factor(detuning: Any, linewidth: float | None) -> Any:
    """By how much a detuning lowers the cross-section."""
    return 1 + (2 * detuning / linewidth) ** 2 if linewidth else 1
