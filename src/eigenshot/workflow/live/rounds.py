"""One round of a watch: the batch verbs on its window, and the rows that they give."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from eigenshot.imaging.shots import Shots
from eigenshot.physics.analysis import Analysis, InModes
from eigenshot.physics.interference.calibration import Calibration
from eigenshot.physics.interference.interferometer import measure_as, with_phase
from eigenshot.physics.interference.phase import Phase
from eigenshot.report.pages import modes, phase, run
from eigenshot.workflow.saving.plain import json_ready


@dataclass(frozen=True)
class Round:
    """The results for the window, as it was after so many shots. `first` is the index of its oldest."""

    count: int = 0
    first: int = 0
    shots: Shots | None = None
    analysis: Analysis | None = None
    phase: Phase | None = None
    calibration: Calibration | None = None
    problems: dict[str, str] = field(default_factory=dict)

    @cached_property
    def modes(self) -> Any:
        """The table of modes in plain types, made once since a control system asks often."""
        return self.analysis and json_ready(self.analysis.mode_table.assign(name=self.analysis.names))

    def without_images(self) -> "Round":
        calibration = self.calibration
        if calibration and calibration.readout:
            calibration = replace(calibration, readout=replace(calibration.readout, shots=None))
        return replace(
            self,
            shots=None,
            analysis=self.analysis and replace(self.analysis, shots=None),
            phase=self.phase and replace(self.phase, shots=None),
            calibration=calibration,
        )


def rows_of(shots: Shots, weights: InModes | None, readout: Phase | None) -> list[dict[str, Any]]:
    """The rows that the batch commands write for these shots."""
    columns: dict[str, Any] = {"flag": weights.flags, **modes.columns(weights)} if weights else {}
    table = run.with_columns(shots.run, columns | phase_columns(readout))
    return [{str(name): value for name, value in row.items()} for row in table.to_dict("records")]


def phase_columns(readout: Phase | None) -> dict[str, Any]:
    return phase.columns(readout) if readout and len(readout.port_centres) else {}


def phase_on_arrival(shot: Shots | None, basis: Phase | None, settings: Mapping[str, Any]) -> dict[str, Any]:
    """One shot's populations and phase, with the ports and the fringe of the last round."""
    if not (shot and basis and (basis.counter or basis.patterns)) or shot.mask.shape != basis.mean.shape:
        return {}
    read = replace(measure_as(shot, replace(basis, detected=True)), detected=basis.detected)
    read = with_phase(read, None, settings.get("visibility"), settings.get("middle"))
    return {name: float(np.ravel(values)[0]) for name, values in phase_columns(read).items()}
