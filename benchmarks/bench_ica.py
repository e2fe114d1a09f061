"""`es.ica` on heavy-tailed, bounded and skewed sources, beside scikit-learn's FastICA and Picard.

FastICA runs at its fastest, on float32 with `whiten_solver="eigh"`, beside our `fastica`, and at its
defaults beside our default. The error is the Amari index. On the real EEG, the score is the mutual
information removed, of which more is better: the channels' summed entropy, less the sources', plus ln |det W|.
"""

import numpy as np
from harness import REAL_DATA, Row, allocated, timed
from picard import picard
from sklearn.decomposition import FastICA

import eigenshot as es


def mixture(count, samples):
    rng = np.random.default_rng(count)
    laws = [
        lambda: rng.logistic(size=samples) ** 3,
        lambda: rng.beta(1.2, 1.2, samples),
        lambda: rng.gamma(2, size=samples),
        lambda: rng.laplace(size=samples),
        lambda: rng.choice([-1, 1], samples) + rng.normal(0, 0.4, samples),
    ]
    sources = np.column_stack([laws[index % 5]() for index in range(count)])
    mixing = rng.standard_normal((count, count))
    return sources / sources.std(axis=0) @ mixing.T, mixing


def peers(data):
    """Each peer's time and unmixing matrix."""

    def with_picard():
        whitener, rotation, _ = picard(data.T, ortho=False, extended=True, random_state=0)
        return rotation @ whitener

    return {
        "FastICA": timed(lambda: FastICA(random_state=0).fit(data).components_, 2),
        "Picard": timed(with_picard, 1),
    }


def removed(data, unmixing):
    entropies = [sum(map(es.measures.entropy, signals.T)) for signals in (data, data @ unmixing.T)]
    return entropies[0] - entropies[1] + np.linalg.slogdet(unmixing)[1]


def rows():
    for count, samples in ((5, 2000), (20, 50_000), (10, 1_000_000)):
        (data, mixing), case = mixture(count, samples), f"{count} × {samples:,}"
        single = data.astype("f4")
        tuned = timed(lambda: FastICA(random_state=0, whiten_solver="eigh").fit(single))[0]
        yield Row(
            f"{case}, `fastica`", timed(lambda: es.ica(single, method="fastica"))[0], "ms", "FastICA", tuned
        )
        ours, result = timed(lambda: es.ica(data))
        for name, (theirs, unmixing) in peers(data).items():
            yield Row(f"{case}, default", ours, "ms", name, theirs)
            errors = [
                es.measures.amari_index(found, mixing)
                for found in (result.components.T, np.linalg.inv(unmixing))
            ]
            yield Row(f"{case}, default, error", errors[0], "", name, errors[1])
    for each in (data, single):
        yield Row(
            f"{case}, {each.dtype}, peak memory over the input",
            allocated(lambda: es.ica(each)) / (each.nbytes / 1e6),
            "",
        )
    if (path := REAL_DATA / "signals" / "eeglab_data.fdt").exists():
        eeg = np.fromfile(path, "<f4").reshape(-1, 32).astype(float)
        ours, result = timed(lambda: es.ica(eeg))
        for name, (theirs, unmixing) in peers(eeg).items():
            yield Row("Real EEG, 32 × 30,504", ours, "ms", name, theirs)
            yield Row(
                "Real EEG, information removed",
                removed(eeg, result.filters),
                "nats",
                name,
                removed(eeg, unmixing),
            )
