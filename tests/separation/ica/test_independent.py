import numpy as np
import pytest
from helpers import agreement, assert_same, rms
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

import eigenshot as es
from eigenshot.separation.measures import amari_index

SETTINGS = [
    {},
    {"method": "likelihood"},
    {"method": "fastica"},
    {"method": "fastica", "contrast": "kurtosis"},
    {"method": "fastica", "symmetric": False},
]


def mixed(samples=6000, channels=4, seed=0, complex_data=False):
    rng = np.random.default_rng(seed)
    laws = [
        rng.laplace(size=samples),
        rng.uniform(size=samples),
        rng.exponential(size=samples),
        np.cos(rng.uniform(0, 99, samples)),
    ]
    sources, mixing = np.column_stack(laws), rng.standard_normal((channels, 4))
    if complex_data:
        sources = sources - sources.mean(axis=0) * [1, 1, 0, 1] + 0j
        sources[:, 2] *= np.exp(2j * np.pi * rng.random(samples))
        sources[:, 3] = 1j ** rng.integers(4, size=samples)
        mixing = mixing + 1j * rng.standard_normal(mixing.shape)
    sources = (sources - sources.mean(axis=0)) / sources.std(axis=0)
    return sources @ mixing.T, mixing, sources


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("complex_data", [False, True])
def test_every_method_separates_and_keeps_the_conventions(settings, complex_data):
    data, mixing, _ = mixed(complex_data=complex_data)
    result = es.ica(data, **settings)
    assert result.converged and not result.unresolved.any()
    assert amari_index(result.components.T, mixing) < (0.03 if settings.get("method") == "fastica" else 0.01)
    np.testing.assert_allclose(result.reconstruct(), data, atol=1e-9)
    np.testing.assert_allclose(result.project(data), result.weights, atol=1e-9)
    np.testing.assert_allclose(result.weights.var(axis=0, ddof=1), 1)
    assert (np.diff(result.variances) <= 0).all()
    assert_same(es.ica(data, **settings), result)


@pytest.mark.parametrize("change", ["copy", "constant", "units", "integers", "offset", "single"])
@given(seed=st.integers(0, 5))
def test_awkward_channels_give_the_same_sources(change, seed):
    data, _, sources = mixed(2000, seed=seed)
    data = {
        "copy": np.column_stack([data, data[:, 0] - data[:, 1]]),
        "constant": np.column_stack([data, np.full(2000, 0.1)]),
        "units": data * [1e-6, 1, 1e6, 1],
        "integers": np.round(2000 * data + 30_000).astype("u2"),
        "offset": data + 1e9,
        "single": (np.column_stack([data, data[:, 0] + data[:, 1]]) + 300).astype("f4"),
    }[change]
    result = es.ica(data)
    assert len(result.components) == 4
    assert min(agreement(result.weights, source) for source in sources.T) > 0.99


def test_noise_is_counted_measured_and_taken_out_of_the_mixing_matrix():
    data, mixing, _ = mixed(60_000, 8)
    noisy = data + 0.5 * np.random.default_rng(1).standard_normal(data.shape)
    white = es.whiten(noisy)
    assert len(white.components) == 4
    np.testing.assert_allclose(white.noise_variance, 0.25, rtol=0.02)
    np.testing.assert_allclose(white.filters @ mixing @ mixing.T @ white.filters.T, np.eye(4), atol=0.03)
    for method in ("auto", "fastica"):
        assert amari_index(es.ica(noisy, method=method).components.T, mixing) < 0.012


def test_sources_of_equal_power_are_no_noise_floor():
    assert len(es.ica(mixed()[2]).components) == 4


@pytest.mark.parametrize("prior", [None, "laplace", "logistic", np.tanh])
def test_standard_errors_match_the_scatter(prior):
    mixing, misses = np.array([[3, 1, 0.5], [0.5, 2, -0.5], [1, -0.5, 1]]), []
    for seed in range(12):
        sources = np.random.default_rng(seed).laplace(size=(3000, 3)) / np.sqrt(2)
        result = es.ica(sources @ mixing.T, method="likelihood", prior=prior)
        misses.append((result.components - mixing.T) / result.components_error)
    assert 0.7 < rms(misses) < 1.5


@pytest.mark.parametrize(
    ("samples", "count", "least"), [(30, 3, 0.99), (100, 6, 0.995), (300, 6, 0.999), (600, 6, 0.998)]
)
def test_a_fringe_among_gaussians(samples, count, least):
    found, blocks = [], []
    for seed in range(9):
        rng = np.random.default_rng(seed)
        sources = np.column_stack(
            [np.cos(rng.uniform(0, 99, samples)), rng.standard_normal((samples, count - 1))]
        )
        result = es.ica(sources @ rng.standard_normal((count, count)), count)
        found.append(agreement(result.weights[:, 0], sources[:, 0]))
        blocks.append(result.unresolved.sum())
    assert np.median(found) > least and np.median(blocks) == count - 1


@pytest.mark.parametrize("law", ["laplace", "exponential", "uniform"])
def test_other_laws_with_few_samples(law):
    found = []
    for seed in range(7):
        rng = np.random.default_rng(seed)
        sources = getattr(rng, law)(size=(200, 3))
        weights = es.ica(sources @ rng.standard_normal((3, 3)), 3).weights
        found.append(min(agreement(weights, source) for source in sources.T))
    assert np.median(found) > 0.97


@pytest.mark.parametrize("samples", [300, 5000])
def test_gaussian_drifts_are_split_by_their_spectra(samples):
    rng = np.random.default_rng(0)
    drifts = [lfilter([1], [1, -memory], rng.standard_normal(samples)) for memory in (0.99, 0.6, -0.5)]
    sources = np.column_stack([*drifts, rng.uniform(size=samples)])
    result = es.ica(sources @ rng.standard_normal((4, 4)), 4)
    assert not result.unresolved.any()
    assert min(agreement(result.weights, source) for source in sources.T) > (0.99 if samples > 300 else 0.9)


def test_spatial_ica_parts_patterns_whose_weights_are_correlated_gaussians():
    rng = np.random.default_rng(0)
    row, column = np.indices((40, 60))
    patterns = np.array(
        [np.exp(-((row - r) ** 2 + (column - c) ** 2) / 18) for r, c in ((10, 12), (28, 30), (14, 48))]
    )
    weights = rng.standard_normal((50, 3)) @ rng.uniform(0.2, 1, (3, 3))
    images = np.tensordot(weights, patterns, 1) + 0.005 * rng.standard_normal((50, 40, 60))
    result = es.ica(images, spatial=True)
    assert min(agreement(result.components.reshape(3, -1).T, pattern.ravel()) for pattern in patterns) > 0.98
    np.testing.assert_allclose(result.project(images), result.weights, atol=1e-6)


@pytest.mark.parametrize("method", ["fastica", "likelihood"])
def test_running_out_of_steps_is_reported(method):
    assert not es.ica(mixed(1500)[0], method=method, max_steps=1).converged


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.where(np.eye(50, 3), np.nan, 1), {}, "NaN"),
        (mixed(8)[0], {"n_components": 4}, "too few samples"),
        (mixed(99, 6)[0], {"n_components": 5}, "only 4 ways"),
        (mixed(99)[0], {"method": "fastika"}, "did you mean 'fastica'"),
        (mixed(99)[0], {"method": "fastica", "prior": "laplace"}, "unknown setting"),
    ],
)
def test_bad_input_is_named(data, options, message):
    with pytest.raises(es.EigenshotError, match=message):
        es.ica(data, **options)


def test_real_heartbeats(real_data):
    weights = es.ica(np.loadtxt(real_data / "signals" / "foetal_ecg.dat")[:, 1:]).weights
    beats = 6 * (7 + abs(np.fft.rfft(weights**2, axis=0))[7:26].argmax(axis=0))
    assert (abs(beats - 81) <= 6).any() and (abs(beats - 134) <= 6).any()


@pytest.mark.parametrize("seed", range(5))
def test_sparse_sources_are_parted_to_the_end(seed):
    rng = np.random.default_rng(seed)
    sources, mixing = rng.logistic(size=(20_000, 8)) ** 3, rng.standard_normal((8, 8))
    assert es.measures.amari_index(es.ica(sources @ mixing.T, 8).components.T, mixing) < 0.006
