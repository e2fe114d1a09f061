import numpy as np
import pytest

import eigenshot as es
from eigenshot.physics.interference.peaks import MODELS, _model


@pytest.mark.parametrize(("model", "scale"), [("thomas-fermi", 1), ("gaussian", 5**-0.5)])
def test_recovers_the_simulated_clouds(model, scale):
    run = es.simulate(15, profile=model, angle=0.4, halo=0, shape=(80, 192))
    fit = es.fit_peaks(run.images, model)
    centre = np.linalg.norm(fit.centres[0] - run.port_centres[0], axis=1).argmin()
    assert fit.converged.all()
    np.testing.assert_allclose(fit.shares[:, centre], run.truth["fraction"], atol=0.012)
    np.testing.assert_allclose(fit.counts.sum(axis=1), run.clean.sum(axis=(1, 2)), rtol=0.025)
    np.testing.assert_allclose(fit.radii.mean(axis=0), scale * np.array([18, 13]), rtol=0.02)
    np.testing.assert_allclose(fit.centres[:, centre, 0], 39.5 + run.truth["shift_row"], atol=0.2)
    assert fit.angle.mean() == pytest.approx(0.4, abs=0.02)


@pytest.mark.parametrize("model", MODELS)
def test_derivatives_agree_with_differences(model):
    points, places = np.argwhere(np.ones((12, 20))).astype("f4"), np.array([[5, 5], [6, 14]])
    parameters = np.array([[0.2, -0.3, 0.25, 0.05, 0.2, 0.1, 1, 0.5]])
    up, down = (
        _model(parameters + step * np.eye(8), points, places, MODELS[model][0])[0] for step in (1e-3, -1e-3)
    )
    np.testing.assert_allclose(
        _model(parameters, points, places, MODELS[model][0])[1][0], (up - down) / 2e-3, atol=0.3, rtol=0.01
    )


def test_a_falling_cloud_is_followed_and_an_empty_shot_does_not_converge():
    time = np.linspace(0, 1, 14)
    radii = np.outer(6 + 10 * time, [1, 1.2])
    run = es.simulate(
        14, shape=(200, 90), ports=[(-75, 0)], radii=radii, shift=np.outer(140 * time**2, [1, 0]), halo=0
    )
    run.images[5] -= 1.01 * run.clean[5]
    fit, sound = es.fit_peaks(run.images), np.arange(14) != 5
    assert list(fit.converged) == list(sound)
    np.testing.assert_allclose(fit.centres[sound, 0, 0], 24.5 + run.truth["shift_row"][sound], atol=0.2)
    np.testing.assert_allclose(fit.radii[sound], radii[sound, ::-1], rtol=0.04)
