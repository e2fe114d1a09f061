"""Second-order separation: sources, Gaussian ones too, that differ in their spectra (Pham, 2001)."""

import numpy as np

from eigenshot.arrays import Array
from eigenshot.separation.ica.newton import Curvature, StepLength
from eigenshot.separation.ica.signals import Signals, Unmixing


def spectral(signals: Signals, rng: np.random.Generator, *, max_steps: int = 100) -> Unmixing:
    """Choose this for drifts and oscillations. The samples must be in order of time."""
    bands, sizes = _band_covariances(signals)
    shares = sizes / sizes.sum()
    matrix = np.linalg.eigh(np.tensordot(shares * np.cumsum(shares), bands, 1))[1].conj().T
    step_length, converged = StepLength(), False
    for _ in range(max(1, max_steps)):
        covariances = matrix @ bands @ matrix.conj().T
        powers = np.einsum("bii->bi", covariances).real
        gradient = np.tensordot(shares, covariances / powers[:, :, None], 1)
        ratios = (shares / powers.T) @ powers
        step = Curvature.of(ratios, np.zeros_like(gradient) if signals.is_complex else None).solve(gradient)
        matrix = signals.normalised(matrix - step_length(step) @ matrix)
        if converged := bool(signals.samples * np.vdot(gradient, step).real < 0.01 * signals.count**2):
            break
    # For equal spectra this is about χ² in the number of bands, and the search picks out the largest.
    contrast = signals.samples * np.log(ratios * ratios.T) / 4
    alike = contrast < 1.5 * len(bands) + 3 * signals.count + 8
    return Unmixing(matrix, converged, unresolved=alike.sum(axis=1) > 1)


def _band_covariances(signals: Signals) -> tuple[Array, Array]:
    """In bands that are narrow at low frequency, where drifts live, and the number of terms in each."""
    from scipy import fft

    terms = fft.dct(signals.values, norm="ortho")[
        :, 1:
    ]  # unlike an FFT, it sees no jump between the two ends
    total, least = terms.shape[1], max(8, 2 * signals.count)
    edges = [0]
    while total - edges[-1] >= 2 * least:
        edges.append(edges[-1] + max(least, min(edges[-1] // 2, total // 24)))
    parts = np.split(terms, [edge for edge in edges[1:] if total - edge >= least], axis=1)
    floor = 1e-7 * np.eye(signals.count)
    return np.array([part @ part.conj().T / part.shape[1] + floor for part in parts]), np.array(
        [part.shape[1] for part in parts]
    )
