"""The imaging transition and the optics: what turns counts into optical density, and that into atoms."""

import re
from dataclasses import dataclass
from math import pi
from typing import ClassVar

from eigenshot.errors import EigenshotError, unknown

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


@dataclass(frozen=True)
class Optics:
    """OD = `log_factor` × ln(P/A) + (P − A) / `saturation_counts`.

    Attributes:
        pixel: A camera pixel's side at the atoms, in µm, if known.
        cross_section: 3λ²/2π in µm², if known.
    """

    SETTINGS: ClassVar = (
        *("alpha", "detuning", "linewidth", "saturation_counts"),
        *("pixel_size", "magnification", "species", "wavelength"),
    )

    log_factor: float = 1.0
    saturation_counts: float | None = None
    pixel: float | None = None
    cross_section: float | None = None

    @classmethod
    def of(
        cls,
        *,
        alpha: float,
        detuning: float,
        linewidth: float | None,
        saturation_counts: float | None,
        pixel_size: float | None,
        magnification: float | None,
        species: str | None,
        wavelength: float | None,
    ) -> "Optics":
        if species:
            element = re.sub(r"[\W\d_]", "", species).capitalize()
            if element not in TRANSITIONS:
                raise EigenshotError(
                    f"{unknown('species', species, TRANSITIONS)} Or give the wavelength in its place"
                )
            wavelength, linewidth = (
                wavelength or TRANSITIONS[element][0],
                linewidth or TRANSITIONS[element][1],
            )
        if detuning and not linewidth:
            raise EigenshotError(f"detuning is {detuning} MHz: give the species or the linewidth too")
        if (pixel_size is None) != (magnification is None):
            raise EigenshotError("pixel_size and magnification go together: give both")
        return cls(
            log_factor=alpha * (1 + (2 * detuning / linewidth) ** 2 if linewidth else 1),
            saturation_counts=saturation_counts,
            pixel=pixel_size / magnification if pixel_size and magnification else None,
            cross_section=3 * (wavelength / 1000) ** 2 / (2 * pi) if wavelength else None,
        )

    @property
    def atoms_per_density(self) -> float | None:
        """The atoms in one camera pixel of optical density 1."""
        return self.pixel**2 / self.cross_section if self.pixel and self.cross_section else None
