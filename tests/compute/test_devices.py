import array_api_strict as xp
import numpy as np
import pytest
import zarr
from helpers import assert_alike, low_rank

import eigenshot as es

DEVICE = xp.Device("device1")  # like a GPU, it refuses to be mixed with NumPy


def strict(data):
    return xp.asarray(data, device=DEVICE)


def pytorch(data):
    torch = pytest.importorskip("torch")
    tensor = torch.as_tensor(data, device="cuda" if torch.cuda.is_available() else "cpu")
    return tensor.requires_grad_(tensor.is_floating_point())


def cupy(data):
    return pytest.importorskip("cupy").asarray(data)


@pytest.fixture(params=[strict, pytorch, cupy])
def put(request):
    return request.param


def mixture(dtype):
    rng = np.random.default_rng(0)
    sources = rng.laplace(size=(20_000, 4)) + (
        1j * rng.laplace(size=(20_000, 4)) ** 3 if dtype == "complex64" else 0
    )
    return (sources @ rng.standard_normal((4, 4))).astype(dtype)


@pytest.mark.parametrize("dtype", ["int16", "float32", "float64", "complex64"])
@pytest.mark.parametrize(
    "shape, count", [((40, 20, 30), None), ((500, 30, 40), 3), ((3000, 12), None), ((2000, 400), 3)]
)
def test_pca_on_a_device_equals_that_of_numpy(put, dtype, shape, count):
    data = 20 * low_rank(shape, 3)
    data = (data + 1j * np.roll(data, 1, -1) if dtype == "complex64" else data).astype(dtype)
    assert_alike(es.pca(put(data), count), es.pca(data, count))


def test_a_large_offset_costs_no_precision(put):
    data = low_rank((500, 30, 40), 3) + 30_000
    assert_alike(es.pca(put(data), 3), es.pca(data, 3))


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize(
    "settings", [{}, {"method": "fastica"}, {"method": "fastica", "contrast": "kurtosis"}]
)
def test_ica_on_a_device_equals_that_of_numpy(put, dtype, settings):
    data = mixture(dtype)
    assert_alike(es.ica(put(data), **settings), es.ica(data, **settings), 0.03)


@pytest.mark.parametrize("call, data", [(es.pca, low_rank((40, 20, 30), 3)), (es.ica, mixture("float32"))])
def test_device_moves_the_products_there(monkeypatch, call, data):
    devices, array = [], type(strict(0))
    product = array.__matmul__
    monkeypatch.setattr(array, "__matmul__", lambda a, b: devices.append(a.device) or product(a, b))
    assert_alike(call(data, device=DEVICE), call(data), 0.03)
    assert set(devices) == {DEVICE}


@pytest.mark.parametrize("shape", [(60, 100, 120), (700, 40, 50)])
def test_stored_data_is_streamed_to_the_device(put, shape):
    data = low_rank(shape, 3)
    assert_alike(es.pca(zarr.array(data), memory="16MB", device=put(np.zeros(1)).device), es.pca(data))


def test_images_on_a_device_are_analysed(put, cloud):
    assert_alike(es.analyze(put(cloud.images)).modes, es.analyze(cloud.images).modes)


def test_a_missing_device_is_named():
    with pytest.raises(es.EigenshotError, match=r"device.*cuda:99"):
        es.pca(np.eye(4), device="cuda:99")
