"""`es.phase` on shots with a varying halo and fringes, beside SciPy fits of three Thomas-Fermi clouds."""

import numpy as np
from bench_apparatus import error
from harness import Row, timed
from scipy.optimize import curve_fit

import eigenshot as es


def fitted_fractions(run, radii):
    """Started from the true geometry."""

    def clouds(grid, row, column, across, along, offset, *heights):
        places = np.add(run.port_centres, [row, column])
        squares = [((grid[0] - y) / across) ** 2 + ((grid[1] - x) / along) ** 2 for y, x in places]
        return offset + np.dot(heights, np.maximum(1 - np.array(squares), 0) ** 1.5)

    grid = np.indices(run.images.shape[1:]).reshape(2, -1)
    fits = np.array(
        [curve_fit(clouds, grid, image.ravel(), [0, 0, *radii, 0, 0.3, 0.3, 0.3])[0] for image in run.images]
    )
    return fits[:, 5] / fits[:, 5:].sum(axis=1)


def rows():
    day = {"halo_noise": 0.4, "fringes": 0.03, "seed": 11}
    for case, dephasing in (("100 shots of 64 × 192", 0), ("The same, dephased", 3)):
        run = es.simulate(dephasing=dephasing, **day)
        ours, result = timed(lambda: es.phase(run.images))
        theirs, fractions = timed(lambda: fitted_fractions(run, (13, 18)), 1)
        yield Row(case, ours, "ms", "curve_fit", theirs)
        yield Row(
            f"{case}, error",
            error(result.fraction, run.truth["fraction"]),
            "",
            "curve_fit",
            error(fractions, run.truth["fraction"]),
        )
        yield Row(
            f"{case}, `es.fit_peaks`", timed(lambda: es.fit_peaks(run.images))[0], "ms", "curve_fit", theirs
        )
    for case, shots, side, radius in (
        ("large clouds", 100, 1024, 90),
        ("small clouds", 100, 1024, 8),
        ("many shots", 3000, 128, 12),
    ):
        ports = np.outer([0, -1, 1], [0.2, 0.3]) * side
        run = es.simulate(shots, shape=(side, side), ports=ports, radii=(radius, radius), **day)
        yield Row(f"{shots:,} shots of {side}², {case}", timed(lambda: es.phase(run.images), 2)[0], "ms")
    times = np.repeat(np.linspace(-1, 1, 11), 10)
    run = es.simulate(110, visibility=np.exp(-4 * times**2))
    yield Row("`es.calibrate`, 110 shots", timed(lambda: es.calibrate(run.images, times))[0], "ms")
