"""`fit_peaks`: the model-based fit of every port."""

from eigenshot.compute.threads import one_blas_thread
from eigenshot.imaging.shots import Shots
from eigenshot.physics.interference import peaks
from eigenshot.reading.source import Source
from eigenshot.workflow.arguments import shots_for


@one_blas_thread()
def fit_peaks(shots: Shots | Source, model: str = "thomas-fermi") -> peaks.PeakFit:
    """Fit a cloud of a given shape to every port of every shot.

    Choose this when the model is known to hold and you want radii, or to check `phase` against.

    Args:
        shots: From `load`, or anything that `load` takes.
        model: "gaussian" or "thomas-fermi".

    Returns:
        A `PeakFit`. Its `counts` is `(shots, ports)` in summed density, and its `radii` `(shots, 2)` in pixels.

    Raises:
        EigenshotError: If the model is unknown, or no cloud stands out in the mean image.

    Examples:
        >>> fit = es.fit_peaks(es.simulate(12, radii=(13, 18), halo=0).images)
        >>> fit.radii.mean(axis=0).round()
        array([18., 13.])
    """
    return peaks.fit_peaks(shots_for("phase", shots, None, {}), model)
