"""Every public call, at three sizes, with its time and the most memory that it allocates.

| Input | Small | Usual | Ten times |
|---|--:|--:|--:|
| Shots of 256² | 20 | 200 | 2,000 |
| Interferometer shots of 64 × 192 | 20 | 100 | 1,000 |
| Samples of 12 channels | 2,000 | 50,000 | 500,000 |
| Seconds of 2 microphones | 4 | 20 | 200 |
"""

import matplotlib.pyplot as plt
import notebook
import numpy as np
import tifffile
from bench_analyze import simulated
from bench_ica import mixture
from bench_iva import auxiva, heard
from bench_phase import fitted_fractions
from harness import SCALING, Case, scaling
from scipy import stats
from sklearn.decomposition import PCA, FastICA
from sklearn.feature_selection import mutual_info_regression

import eigenshot as es
import eigenshot.sklearn

HEAD = SCALING


def of_shots(count, scratch):
    folder = simulated(scratch / "shots", count, 256)
    shots = es.load(folder)
    images, analysis = shots.images, es.analyze(shots)
    flat, ours = images.reshape(count, -1), es.pca(images, 4)
    arpack = PCA(4, svd_solver="arpack")
    weights, live = arpack.fit_transform(flat), es.Live(count)
    for image in images:
        live.add(image)
    live.pca(4)
    analysis.save(scratch / "out")
    return [
        Case("inspect", lambda: es.inspect(folder)),
        Case("load", lambda: es.load(folder), "notebook", lambda: notebook.densities(folder)),
        Case("pca", lambda: es.pca(images, 4), "ARPACK", lambda: arpack.fit(flat)),
        Case("pca, counting", lambda: es.pca(images)),
        Case("sklearn.PCA", lambda: eigenshot.sklearn.PCA(4).fit(flat), "ARPACK", lambda: arpack.fit(flat)),
        Case(".project", lambda: ours.project(images), "scikit-learn", lambda: arpack.transform(flat)),
        Case(".reconstruct", ours.reconstruct, "scikit-learn", lambda: arpack.inverse_transform(weights)),
        Case("analyze", lambda: es.analyze(shots), "notebook", lambda: notebook.components(flat)),
        Case("apply", lambda: es.apply(analysis, shots)),
        Case("compare", lambda: es.compare(analysis, analysis)),
        Case(
            "Live, add and pca",
            lambda: (live.add(images[1]), live.pca(4)),
            "ARPACK",
            lambda: arpack.fit(flat),
        ),
        Case(".save", lambda: analysis.save(scratch / "out")),
        Case("open", lambda: es.open(scratch / "out")),
        Case(".plot", lambda: plt.close(analysis.plot())),
        Case(".to_xarray", analysis.to_xarray),
        Case(
            "save_images",
            lambda: es.save_images(images, scratch / "ours.tif"),
            "tifffile",
            lambda: tifffile.imwrite(scratch / "theirs.tif", images),
        ),
    ]


def of_interferometer(count, _):
    times = np.linspace(-1, 1, 5).repeat(count // 5)
    run = es.simulate(count, halo_noise=0.3, visibility=np.exp(-2 * times**2), seed=5)
    rng = np.random.default_rng(5)
    a, b = np.cos(rng.uniform(0, 2 * np.pi, count) + np.c_[[0, 1]]) + rng.normal(0, 0.1, (2, count))

    def fits():
        return fitted_fractions(run, (13, 18))

    def conic():
        return np.linalg.lstsq(np.column_stack([a * a, a * b, b * b, a, b]), np.ones(count))

    return [
        Case("simulate", lambda: es.simulate(count)),
        Case("phase", lambda: es.phase(run.images), "curve_fit", fits),
        Case("fit_peaks", lambda: es.fit_peaks(run.images), "curve_fit", fits),
        Case("calibrate", lambda: es.calibrate(run.images, times), "curve_fit", fits),
        Case("differential_phase", lambda: es.differential_phase(a, b), "ellipse fit", conic),
    ]


def of_signals(samples, _):
    data, mixing = mixture(12, samples)
    data, measures = data.astype("f4"), es.measures
    result, pair, one = es.ica(data), data[:, :2].astype(float), data[:, 0].astype(float)

    def fastica(part=data):
        return FastICA(random_state=0, whiten_solver="eigh").fit_transform(part)

    def refits():
        return [fastica(data[np.random.default_rng(seed).random(samples) < 0.632]) for seed in range(20)]

    return [
        Case("whiten", lambda: es.whiten(data), "scikit-learn", lambda: PCA(whiten=True).fit_transform(data)),
        Case("ica", lambda: es.ica(data), "FastICA", fastica),
        Case("ica, fastica", lambda: es.ica(data, method="fastica"), "FastICA", fastica),
        Case("sklearn.ICA", lambda: eigenshot.sklearn.ICA().fit_transform(data), "FastICA", fastica),
        Case("stability", lambda: es.stability(result), "20 FastICAs", refits),
        Case("measures.kurtosis", lambda: measures.kurtosis(data), "SciPy", lambda: stats.kurtosis(data)),
        Case(
            "measures.entropy",
            lambda: measures.entropy(one),
            "SciPy",
            lambda: stats.differential_entropy(one),
        ),
        Case(
            "measures.negentropy",
            lambda: measures.negentropy(one),
            "SciPy",
            lambda: stats.differential_entropy(one),
        ),
        Case(
            "measures.mutual_information",
            lambda: measures.mutual_information(pair),
            "scikit-learn",
            lambda: mutual_info_regression(pair[:, :1], pair[:, 1]),
        ),
        Case("measures.nonlinear_correlation", lambda: measures.nonlinear_correlation(data)),
        Case("measures.amari_index", lambda: measures.amari_index(result.components.T, mixing)),
    ]


def of_sound(seconds, _):
    mix = np.ascontiguousarray(heard(2, seconds).sum(axis=0).T)
    return [Case("iva", lambda: es.iva(mix), "AuxIVA", lambda: auxiva(mix))]


GROUPS = {
    of_shots: (20, 200, 2000),
    of_interferometer: (20, 100, 1000),
    of_signals: (2000, 50_000, 500_000),
    of_sound: (4, 20, 200),
}


def rows():
    calls = {name for name in es.__all__ if name.islower()} - {"measures"}
    calls |= {f"measures.{name}" for name in es.measures.__all__}
    for group, sizes in GROUPS.items():
        for row in scaling(group, sizes):
            calls.discard(row.name)
            yield row
    assert not calls, f"not timed: {calls}"
