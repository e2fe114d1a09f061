"""The interferometer's phase in every shot, and how far it can be trusted."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.imaging.shots import Run, Shots
from eigenshot.physics.interference.counter import Counter
from eigenshot.physics.interference.fringe import Fringe
from eigenshot.physics.interference.peaks import PeakFit
from eigenshot.physics.interference.spatial.pattern import FringePattern
from eigenshot.result import Result, along

FEWEST_SHOTS = 10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Phase(Result):
    """The read-out of an interferometer. Per-shot values are NaN where a shot was set aside or is empty.

    Attributes:
        detected: There are fringes on a cloud, or atoms move between the ports by clearly more than the noise.
            If not, `phase` is NaN.
        full_circle: The phase covers [0, 2π). Otherwise it is folded into [0, π].
        doubts: The consistency checks that failed, each with what to do. `trusted` is True only without any.
        fraction: The reference port's share of the coherent atoms, as counted. NaN for a single cloud.
        phase: In radians, 0 where the fraction peaks or a crest lies on the reference port's centre. Its overall
            sign can't be known. NaN where `outside`.
        phase_error: It includes the projection noise if `noise["projection"]` is known, or the fringes are `spatial`.
        visibility: The fraction's full swing, about `middle`. For spatial fringes, the mean `contrast`.
        contrast: That of each shot's spatial fringes, as the optics show it.
        gradient: `(shots, 2)`: their wavevector, in radians a pixel along the rows and the columns.
        shares: `(shots, ports)`.
        number: The summed density of the coherent atoms.
        reference: The index of the reference port.
        port_centres: `(ports, 2)`, as row and column. `parasitic_centres` has the clouds that don't interfere.
        overlap: The most that a port has of its atoms in the regions of others, if the ports were unmixed.
        regions: An image with each port's index on its region, and −1 elsewhere.
        background: The mean image of what was subtracted: halo, fringes and offset.
        phase_map: With `full_circle`, the phase across the clouds, relative to `phase`.
        unwrapped_map: For spatial fringes, the same without jumps of 2π. `wavefront` is that without its mean
            gradient, and `wavefront_error` the error of all three.
        fringe: The fit against `scan`, if one was given.
        unfolded: With a clear `fringe`, the phase on the branch nearest to it. `residual` is its distance from it.
        noise: In radians at mid-fringe: "detection", "projection", "technical" and "total", and "above_projection"
            in dB. The last three have an "…_error". NaN is for what the run can't tell.
        allan: The Allan `deviation` of the residual, or else of the phase, with its `error`, against the `shots`
            that are averaged, and the `seconds` if the shots have times.
        peaks: The model-based fit, if one was asked for.
        counter: What reads further shots of these ports. For spatial fringes, the `patterns` do.
        shots: The images. They are not saved.
    """

    detected: bool
    full_circle: bool = False
    doubts: tuple[str, ...] = ()
    fraction: Array = along("shot")
    fraction_error: Array = along("shot")
    phase: Array = along("shot")
    phase_error: Array = along("shot")
    visibility: float = np.nan
    visibility_error: float = np.nan
    middle: float = np.nan
    contrast: Array | None = along("shot", default=None)
    contrast_error: Array | None = along("shot", default=None)
    gradient: Array | None = along("shot axis", default=None)
    gradient_error: Array | None = along("shot axis", default=None)
    shares: Array = along("shot port")
    number: Array = along("shot")
    reference: int = 0
    port_centres: Array = along("port axis")
    parasitic_centres: Array = along("parasite axis", default_factory=lambda: np.empty((0, 2)))
    overlap: float = 0.0
    regions: Array = along("*")
    mean: Array = along("*")
    background: Array = along("*")
    phase_map: Array | None = along("*", default=None)
    unwrapped_map: Array | None = along("*", default=None)
    wavefront: Array | None = along("*", default=None)
    wavefront_error: Array | None = along("*", default=None)
    scan: Array | None = along("shot", default=None)
    scan_name: str = "scan"
    fringe: Fringe | None = None
    unfolded: Array | None = along("shot", default=None)
    residual: Array | None = along("shot", default=None)
    noise: dict[str, float] = field(default_factory=dict)
    allan: pd.DataFrame | None = None
    peaks: PeakFit | None = None
    counter: Counter | None = None
    patterns: tuple[FringePattern, ...] = ()
    run: Run
    shots: Shots | None = field(default=None, metadata={"saved": False})

    @classmethod
    def blank(cls, run: Run, mean: Array) -> Phase:
        """The result for shots in which no ports were found."""
        unknown = np.full(len(run.table), np.nan)
        return cls(
            detected=False,
            fraction=unknown,
            fraction_error=unknown,
            phase=unknown,
            phase_error=unknown,
            number=unknown,
            shares=np.empty((len(unknown), 0)),
            port_centres=np.empty((0, 2)),
            regions=np.full(mean.shape, -1, np.int8),
            mean=mean,
            background=np.zeros_like(mean),
            run=run,
        )

    @property
    def trusted(self) -> bool:
        """Interference was detected, and there are no `doubts`."""
        return self.detected and not self.doubts

    @property
    def spatial(self) -> bool:
        """The phase was read from fringes across the clouds."""
        return bool(self.patterns)

    @property
    def outside(self) -> Array:
        """True for each shot whose fraction lies so far outside the fringe that no phase explains it."""
        return np.asarray(
            self.detected & (not self.spatial) & np.isfinite(self.fraction) & np.isnan(self.phase)
        )

    def doubting(self, checks: dict[str, bool | np.bool]) -> Phase:
        """Add the doubts of the checks that failed."""
        return replace(self, doubts=(*self.doubts, *(doubt for doubt, failed in checks.items() if failed)))
