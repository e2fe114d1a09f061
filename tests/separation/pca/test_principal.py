import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

import eigenshot as es


def low_rank(samples, features, rank=3, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    signal = (rng.standard_normal((samples, rank)) * np.geomspace(1, 0.2, rank)) @ rng.standard_normal(
        (rank, features)
    )
    return signal + noise * rng.standard_normal((samples, features))


def exact_variances(data):
    data = data.astype(np.result_type(data, float))
    return np.linalg.svd(data - data.mean(axis=0), compute_uv=False) ** 2 / (len(data) - 1)


@given(st.integers(5, 40), st.integers(4, 40), st.integers(0, 99), st.sampled_from(["f4", "f8", "c8", "c16"]))
def test_agrees_with_the_svd(samples, features, seed, dtype):
    data = low_rank(samples, features, seed=seed)
    if dtype[0] == "c":
        data = data + 1j * low_rank(samples, features, seed=seed + 1)
    data = data.astype(dtype)
    before = data.copy()
    result = es.pca(data, 3)
    np.testing.assert_array_equal(data, before)
    np.testing.assert_allclose(result.variances, exact_variances(data)[:3], rtol=1e-4)
    np.testing.assert_allclose(result.components @ result.components.conj().T, np.eye(3), atol=1e-4)
    np.testing.assert_allclose(np.cov(result.weights.T), np.diag(result.variances), atol=1e-3)
    np.testing.assert_allclose(result.project(data), result.weights, atol=1e-3)
    peaks = result.components[np.arange(3), abs(result.components).argmax(axis=1)]
    np.testing.assert_allclose(np.angle(peaks), 0, atol=1e-5)


@pytest.mark.parametrize("shape", [(12, 5, 7), (60, 3, 2)])
def test_all_components_rebuild_the_data(shape):
    data = np.random.default_rng(0).standard_normal(shape)
    result = es.pca(data, min(shape[0] - 1, shape[1] * shape[2]))
    np.testing.assert_allclose(result.reconstruct(), data, atol=1e-9)
    np.testing.assert_allclose(
        result.reconstruct(0) + result.reconstruct(range(1, len(result.variances))) - result.mean,
        data,
        atol=1e-9,
    )
    np.testing.assert_allclose(result.reconstruct(weights=result.project(data[3])), data[3], atol=1e-9)


@pytest.mark.parametrize("shape", [(700, 3000), (3000, 700)])
@pytest.mark.parametrize("count", [3, 6])  # the second reaches into the noise, where Lanczos gives up
def test_many_samples_and_features(shape, count):
    data = low_rank(*shape).astype("f4")
    result = es.pca(data, count)
    np.testing.assert_allclose(result.variances, exact_variances(data)[:count], rtol=1e-4)
    np.testing.assert_allclose(result.project(data)[:, :3], result.weights[:, :3], atol=0.02)


@pytest.mark.parametrize("shape", [(30, 20_000), (20_000, 30)])
@pytest.mark.parametrize(
    ("scale", "offset", "noise"), [(1, 1e5, 0.5), (1, 0, 1e-4), (1e25, 0, 0.1), (1e-25, 0, 0.1)]
)
def test_single_precision_survives_offsets_and_ranges(shape, scale, offset, noise):
    data = (low_rank(*shape, noise=noise) * scale + offset).astype("f4")
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(es.pca(data, 5).variances, exact_variances(data)[:5], rtol=1e-4)


def test_unsigned_integers_do_not_wrap():
    data = (1000 + 100 * low_rank(20, 300)).astype("u2")
    np.testing.assert_allclose(es.pca(data, 3).variances, exact_variances(data)[:3], rtol=1e-4)


@pytest.mark.parametrize("rank", [0, 2, 5])
@pytest.mark.parametrize("blur", [0, 1.2])
def test_counts_sources_in_blurred_uneven_noise(rank, blur):
    rng = np.random.default_rng(rank)
    noise = gaussian_filter(rng.standard_normal((80, 48, 60)), (0, blur, blur), mode="wrap")
    level = np.linspace(0.4, 1.6, 48)[:, None]
    signal = np.tensordot(rng.standard_normal((80, rank)), rng.standard_normal((rank, 48, 60)), 1)
    result = es.pca(0.7 * signal + level * noise / noise.std())
    assert len(result.variances) == rank
    assert np.mean(result.noise_variance / level**2) == pytest.approx(1, abs=0.03)


def test_a_few_noisy_pixels_are_not_sources():
    data = 4 * low_rank(60, 4000, noise=0.25)
    data[:, :6] += 12 * np.random.default_rng(1).standard_normal((60, 6))
    assert len(es.pca(data).variances) == 3


def test_a_small_cloud_in_a_large_frame_is_a_source():
    rng = np.random.default_rng(0)
    data = rng.standard_normal((60, 40_000))
    data[:, :30] += 10 * rng.standard_normal((60, 1))
    assert len(es.pca(data).variances) == 1


def test_a_tail_of_sources_without_a_gap_is_counted():
    rng = np.random.default_rng(0)
    signal = (rng.standard_normal((40, 14)) * np.linspace(2, 0.1, 14)) @ rng.standard_normal((14, 5000))
    assert 11 <= len(es.pca(signal + 2 * rng.standard_normal((40, 5000))).variances) <= 14


@pytest.mark.parametrize(("shape", "noise"), [((30, 500), 0), ((5000, 8), 0), ((5000, 8), 0.05)])
def test_counts_without_noise_and_on_few_channels(shape, noise):
    assert len(es.pca(low_rank(*shape, noise=noise)).variances) == 3


@pytest.mark.parametrize(
    ("data", "count", "message"),
    [
        (np.eye(2), None, "too few"),
        (np.ones((9, 4, 5)), None, "constant"),
        (np.where(np.eye(9, k=-4), np.nan, 1), None, "NaN or infinity in sample 4"),
        (np.arange(9), None, "shape"),
        ([np.ones((2, 3)), np.ones((3, 3))], None, "different shapes"),
        (np.eye(9), 9, "from 0 to 8"),
        ("folder", None, "no file or folder"),
    ],
)
def test_bad_input_is_named(data, count, message):
    with pytest.raises(es.EigenshotError, match=message):
        es.pca(data, count)


def test_rounding_is_no_source_in_a_channel_that_is_the_sum_of_others():
    channels = np.random.default_rng(0).integers(-999, 999, (5000, 5)) * [1, 2, 3, 5, 8]
    data = np.column_stack([channels, channels.sum(axis=1)]).astype(np.float32)
    assert len(es.pca(data).variances) == 5


@pytest.mark.parametrize("rank", [3, 100])
def test_a_long_run_is_counted_right_whether_its_sources_are_few_or_many_and_alike(rank):
    rng = np.random.default_rng(0)
    data = rng.standard_normal((820, 1600)) + 0.1 * rng.standard_normal((820, rank)) @ rng.standard_normal(
        (rank, 1600)
    )
    result = es.pca(data.astype("f4"))
    assert len(result.variances) == rank and (len(result.spectrum) < 100) == (rank == 3)
