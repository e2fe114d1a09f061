import h5py
import numpy as np
import pytest
import tifffile
from helpers import agreement, assert_same

import eigenshot as es

SETUP = {"shape": (64, 88), "ports": [(0, 0)], "radii": (10, 14), "halo": 0}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    shots = es.load(es.simulate(60, **SETUP).frames(), roi={"rows": [2, 62]}, saturation_counts=1e5)
    return es.analyze(shots).save(tmp_path_factory.mktemp("saved"))


def test_the_same_shots_get_the_same_weights(saved):
    measured = es.apply(saved, es.simulate(60, **SETUP).frames())
    np.testing.assert_allclose(measured.weights, es.open(saved).modes.weights, atol=0.02)
    assert not measured.flagged.any()


def test_only_shots_that_the_basis_lacks_are_flagged(saved, tmp_path):
    run = es.simulate(30, seed=5, **SETUP)
    run.clean[3, 30:34, 40:44] *= 0.5
    run.clean[8] *= 1.8
    measured = es.apply(saved, run.frames(seed=5))
    assert list(np.flatnonzero(measured.flagged)) == [3, 8]
    usual = ~measured.flagged
    assert (
        agreement(measured.weights[usual, measured.labels.index("number")], run.truth["number"][usual]) > 0.98
    )
    assert_same(es.open(measured.save(tmp_path)), measured)


def test_one_new_shot_has_its_fringes_removed(saved):
    run = es.simulate(1, seed=6, **SETUP)
    assert (es.apply(saved, run.frames(seed=6)).shots.images - run.clean[:, 2:62]).std() < 0.026


def test_images_without_a_mode_and_their_files(saved, tmp_path):
    measured = es.apply(saved, es.simulate(30, seed=5, **SETUP).frames())
    steady = measured.without("number")
    assert (
        steady[:, 20:40, 30:58].sum(axis=(1, 2)).std()
        < 0.15 * measured.shots.images[:, 20:40, 30:58].sum(axis=(1, 2)).std()
    )
    np.testing.assert_array_equal(tifffile.imread(es.save_images(steady, tmp_path / "a.tif")), steady)
    with h5py.File(es.save_images(steady, tmp_path / "a.h5")) as file:
        np.testing.assert_array_equal(file["images"], steady)
    with pytest.raises(es.EigenshotError, match="did you mean 'number'"):
        measured.without("numbre")


def test_another_camera_is_refused(saved):
    with pytest.raises(es.EigenshotError, match="same camera"):
        es.apply(saved, es.simulate(3).frames())


@pytest.mark.parametrize(("setup", "most"), [({}, 0.01), ({"shape": (96, 256), "noise": 0.02}, 0.02)])
def test_a_basis_of_30_shots_rarely_flags_a_sound_shot_and_catches_a_knock(setup, most):
    kick = np.zeros((205, 2))
    kick[200:, 1] = 6
    new = es.simulate(205, seed=10, shift=kick, **setup).images
    flagged = np.array(
        [es.apply(es.analyze(es.simulate(30, seed=seed, **setup).images), new).flagged for seed in range(4)]
    )
    assert flagged[:, :200].mean() < most and flagged[:, 200:].all()


def test_loaded_shots_take_resources_but_no_other_option(analysis):
    measured = es.apply(analysis, analysis.shots, memory="1GB")
    np.testing.assert_allclose(measured.weights, analysis.modes.weights, atol=1e-3)
    with pytest.raises(es.EigenshotError, match="exclude can't be applied"):
        es.apply(analysis, analysis.shots, exclude=[0])
