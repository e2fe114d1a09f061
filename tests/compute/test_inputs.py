from functools import partial

import h5py
import numpy as np
import pytest
from helpers import assert_alike, low_rank
from scipy import sparse

import eigenshot as es

IMAGES = low_rank((30, 12, 14), 2)
CALLS = [es.pca, es.ica, es.whiten, es.stability, es.load, es.analyze]


@pytest.mark.parametrize(
    "wrap", [np.ma.array, lambda a: list(np.ma.array(a)), partial(np.array, dtype=np.longdouble)]
)
def test_other_kinds_of_array_give_the_plain_result(wrap):
    np.testing.assert_allclose(es.pca(wrap(IMAGES), 2).weights, es.pca(IMAGES, 2).weights, atol=1e-3)
    np.testing.assert_array_equal(es.load(wrap(IMAGES)).images, IMAGES)


@pytest.mark.parametrize("wrap", [lambda masked: masked, list])
def test_masked_values_are_never_used(wrap):
    masked = np.ma.array(IMAGES.copy())
    masked[:, 3, 4] = 1e9
    masked[:, 3, 4] = np.ma.masked
    with pytest.raises(es.EigenshotError, match="NaN"):
        es.pca(wrap(masked))
    shots = es.load(wrap(masked))
    assert not shots.mask[3, 4] and shots.mask.sum() == 12 * 14 - 1


def test_masked_complex_values_keep_their_imaginary_part():
    data = IMAGES + 1j * IMAGES[::-1]
    assert_alike(es.pca(np.ma.array(data), 2), es.pca(data, 2))


@pytest.mark.parametrize("call", CALLS)
def test_sparse_and_closed_arrays_are_refused(call, tmp_path):
    with h5py.File(tmp_path / "run.h5", "w") as file:
        closed = file.create_dataset("images", data=IMAGES)
    for data, message in ((closed, "closed file"), (sparse.eye_array(20), "sparse")):
        with pytest.raises(es.EigenshotError, match=message):
            call(data)


def test_a_sparse_tensor_is_refused():
    with pytest.raises(es.EigenshotError, match="sparse"):
        es.pca(pytest.importorskip("torch").eye(5).to_sparse())


@pytest.mark.parametrize("shape", [(40, 1), (1, 40)])
def test_images_of_one_line_are_analysed(shape, tmp_path):
    rng = np.random.default_rng(0)
    number = rng.normal(1, 0.1, 30)
    images = (
        np.outer(number, np.exp(-(np.linspace(-5, 5, 40) ** 2))) + rng.normal(0, 0.003, (30, 40))
    ).reshape(30, *shape)
    analysis = es.analyze(images)
    analysis.save(tmp_path)
    assert abs(np.corrcoef(analysis.modes.weights[:, 0], number)[0, 1]) > 0.99
    assert not es.phase(images).detected


def test_named_modes_point_to_their_own_stability(analysis):
    with pytest.raises(es.EigenshotError, match="mode_table"):
        es.stability(analysis.modes)


@pytest.mark.parametrize("samples", [100, 3000])
def test_the_default_ica_takes_a_tolerance(samples):
    data = np.random.default_rng(0).laplace(size=(samples, 2)) @ [[1, 2], [1, -1]]
    assert_alike(es.ica(data, tolerance=0.01), es.ica(data), 0.05)
