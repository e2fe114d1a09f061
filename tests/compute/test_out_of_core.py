import dask.array as da
import h5py
import numpy as np
import pytest
import zarr
from helpers import assert_alike, low_rank, traced_peak
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import eigenshot as es
from eigenshot.compute.resources import bytes_in
from eigenshot.separation.pca.svd import SVD


def memory_map(folder, data):
    np.save(folder / "stack.npy", data)
    return np.load(folder / "stack.npy", mmap_mode="r")


def hdf5(folder, data):
    with h5py.File(folder / "stack.h5", "w") as file:
        file.create_dataset("stack", data=data, chunks=(7, *data.shape[1:]), compression="lzf")
    return h5py.File(folder / "stack.h5")["stack"]


def zarr_store(folder, data):
    return zarr.create_array(folder / "stack.zarr", data=data, chunks=(len(data) // 3, 5, *data.shape[2:]))


def dask_array(_, data):
    return da.from_array(data, chunks=(len(data) // 7, 11, *data.shape[2:]))


@pytest.mark.parametrize("store", [memory_map, hdf5, zarr_store, dask_array])
@pytest.mark.parametrize("shape", [(90, 100, 120), (700, 40, 50), (60_000, 20)], ids=["few", "many", "tall"])
def test_stored_data_gives_the_result_in_memory(tmp_path, store, shape):
    data = low_rank(shape, 3)
    assert_alike(es.pca(store(tmp_path, data), memory="16MB"), es.pca(data))


@pytest.mark.parametrize("shape", [(3000, 50, 60), (100, 300, 300), (400_000, 24)])
@pytest.mark.parametrize(
    "lazy",
    [
        lambda array: array,
        lambda array: da.from_array(array, (len(array) // 50, *array.shape[1:]), name=False) + 0,
    ],
)
def test_a_pass_holds_only_a_part(tmp_path, shape, lazy):
    stored = lazy(memory_map(tmp_path, low_rank(shape, 2)))
    allowed = 17e6 if isinstance(stored, np.ndarray) else 28e6  # Dask copies what it reads, and has a graph
    assert traced_peak(lambda: es.pca(stored, 2, memory="64MB")) < allowed < stored.nbytes


@given(
    st.sampled_from(["uint16", "float32", "float64", "complex64"]),
    st.sampled_from([0, 30_000]),
    st.integers(1, 4),
)
def test_streaming_keeps_type_and_precision(dtype, offset, count):
    data = low_rank((400, 30, 20), 4, seed=count) * 20 + 2000 + offset
    data = (data + 1j * np.roll(data, 1, 2) if dtype == "complex64" else data).astype(dtype)
    assert_alike(es.pca(zarr.array(data), count, memory="3MB"), es.pca(data, count))


@pytest.mark.parametrize("rank, blur", [(0, 0), (0, 1), (3, 1), (40, 0)])
def test_many_shots_are_counted_without_a_gram_matrix(rank, blur):
    rng = np.random.default_rng(rank)
    noise = ndimage.gaussian_filter(
        rng.standard_normal((2600, 50, 54), np.float32), (0, blur, blur), mode="wrap"
    )
    patterns = rng.standard_normal((rank, 50, 54)) * np.geomspace(0.5, 0.1, rank)[:, None, None]
    result = es.pca(noise + np.tensordot(rng.standard_normal((2600, rank)), patterns, 1).astype("f4"))
    assert len(result.variances) == rank and len(result.spectrum) < 100 and result.converged


@pytest.mark.parametrize("count", [3, 8], ids=["sources", "into the noise"])
def test_the_error_bound_holds(count):
    data = low_rank((900, 30, 40), 3).astype(float)
    result, exact = (
        es.pca(zarr.array(data), count, memory="24MB"),
        np.linalg.svdvals(data.reshape(900, -1) - data.mean(axis=0).ravel())[:count] ** 2 / 899,
    )
    assert abs(result.variances / exact - 1).max() <= result.error_bound + 1e-12
    assert 0 < result.error_bound <= (1e-4 if count == 3 else 1e-2)


def test_data_without_noise_has_its_rank():
    rng = np.random.default_rng(0)
    data = (rng.standard_normal((900, 2)) @ rng.standard_normal((2, 1000))).reshape(900, 25, 40)
    assert_alike(es.pca(zarr.array(data), memory="12MB"), es.pca(data))


def test_ica_streams_its_whitening(tmp_path):
    rng = np.random.default_rng(0)
    data = rng.laplace(size=(50_000, 3)) @ rng.standard_normal((3, 40)) + rng.normal(0, 0.1, (50_000, 40))
    assert_alike(es.ica(memory_map(tmp_path, data), memory="16MB"), es.ica(data))


def test_new_samples_are_projected_where_they_lie(tmp_path):
    data = low_rank((50, 20, 30), 2)
    result = es.pca(data)
    np.testing.assert_allclose(result.project(dask_array(tmp_path, data)), result.weights, atol=1e-3)


def test_changes_to_a_private_map_are_kept(tmp_path):
    memory_map(tmp_path, low_rank((300, 40, 50), 2))
    private = np.load(tmp_path / "stack.npy", mmap_mode="c")
    private[:, 0, 0] = 7
    assert es.pca(private, memory="4MB").mean[0, 0] == private[-1, 0, 0] == 7


def test_nan_is_found_in_a_late_batch():
    data = low_rank((600, 40, 50), 2)
    data[555, 3, 4] = np.nan
    with pytest.raises(es.EigenshotError, match="sample 555"):
        es.pca(zarr.array(data), memory="8MB")


def test_weights_that_outgrow_the_memory_are_refused(tmp_path):
    data = np.random.default_rng(0).laplace(size=(200_000, 8))
    with pytest.raises(es.EigenshotError, match=r"raise memory, or give a lower n_components"):
        es.ica(memory_map(tmp_path, data), memory="8MB")


@pytest.mark.parametrize(
    "text, size",
    [("1GB", 1e9), ("1.5 GiB", 1.5 * 2**30), ("1,5gb", 1.5e9), ("800M", 8e8), (2e9, 2e9), ("3000000", 3e6)],
)
def test_sizes_are_read_as_typed(text, size):
    assert bytes_in(text) == size


@pytest.mark.parametrize("text", ["much", "4", 4, "1,500MB", "-1GB", np.inf, True])
def test_a_doubtful_size_is_refused(text):
    with pytest.raises(es.EigenshotError, match="such as 1GB"):
        es.pca(np.eye(4), memory=text)


@pytest.mark.parametrize("rank", [35, 120])
def test_many_sources_of_one_strength_are_not_taken_for_noise(rank):
    rng = np.random.default_rng(0)
    data = (
        rng.normal(size=(2600, 2601)) + rng.normal(size=(2600, rank)) @ rng.normal(0, 0.2, (rank, 2601))
    ).astype("f4")
    assert len(es.pca(data).variances) == rank
    assert len(es.pca(zarr.array(data[:1200]), memory="120MB").variances) == rank


def test_few_varying_pixels_of_many_are_counted_as_in_a_short_run():
    rng, data = np.random.default_rng(0), np.zeros((2600, 52, 52), np.float32)
    data[:, :5, :6] = rng.normal(size=(2600, 5, 6)) + 3 * rng.normal(size=(2600, 1, 1))
    assert len(es.pca(data).variances) == 1


def test_a_map_in_fortran_order_is_read_rightly(tmp_path):
    data = low_rank((90, 100, 120), 3)
    assert_alike(es.pca(memory_map(tmp_path, np.asfortranarray(data)), memory="16MB"), es.pca(data))


def test_dask_arrays_that_lack_values_or_a_shape_are_refused():
    data = low_rank((60, 10, 12), 2)
    with pytest.raises(es.EigenshotError, match="NaN or infinity in sample"):
        es.pca(da.from_array(np.ma.masked_greater(data, data.max() - 1e-3), chunks=20))
    with pytest.raises(es.EigenshotError, match="compute_chunk_sizes"):
        es.pca((array := da.from_array(data))[array[:, 0, 0] > 0])


@pytest.mark.parametrize("shape", [(60, 100, 120), (40_000, 20)], ids=["wide", "tall"])
def test_data_that_changes_between_two_passes_gives_no_result(monkeypatch, shape):
    stored, factors = zarr.array(low_rank(shape, 3)), SVD.factors

    def after_a_change(self, count):
        stored[: shape[0] // 3] = 5
        return factors(self, count)

    monkeypatch.setattr(SVD, "factors", after_a_change)
    with pytest.raises(es.EigenshotError, match="changed while it was read"):
        es.pca(stored, 2, memory="8MB")
