import numpy as np
import pytest
from helpers import agreement, rms

import eigenshot as es

ONE_CLOUD = {
    "shape": (64, 88),
    "ports": [(0, 0)],
    "radii": (11, 19),
    "halo": 0,
    "jitter": (0, 0),
    "number_noise": 0,
}


def mode(result, label, detail=None):
    """The weights of the one mode of this name."""
    table = result.mode_table
    (index,) = table.index[
        (table["label"] == label) & ~table["secondary"] & ((table["detail"] == detail) | (detail is None))
    ]
    return result.modes.weights[:, index]


def assert_measures(weights, truth, least=0.97):
    assert agreement(weights, truth) > least
    assert abs(np.polyfit(truth, weights, 1)[0]) == pytest.approx(1, abs=0.12)


GEOMETRIES = [{}, {"shape": (110, 100), "ports": [(-24, -16), (24, 16)], "profile": "gaussian", "angle": 1}]


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_an_interferometers_modes_in_their_units(geometry):
    run = es.simulate(**geometry)
    result, truth = es.analyze(run.images), run.truth
    coherent = es.simulate(**geometry, halo=0).clean.sum() / run.clean.sum()
    assert sorted(result.labels) == ["number", "population", "shift"] and not result.flagged.any()
    assert_measures(mode(result, "number"), 100 * truth["number"])
    assert_measures(mode(result, "shift", "vertically"), truth["shift_row"], 0.96)
    assert_measures(mode(result, "population"), 100 * coherent * truth["fraction"])
    assert rms(result.denoised() - run.clean) < 0.4 * rms(run.images - run.clean)
    assert result.budget["share"].sum() == pytest.approx(1)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_fringes_and_a_changing_halo_bring_no_motion_of_their_own(geometry, tmp_path):
    run = es.simulate(**geometry, halo_noise=0.4, fringes=0.03)
    result = es.analyze(run.images)
    assert {"number", "population", "shift", "fringe"} <= set(result.labels)
    assert not {"width", "rotation"} & set(result.labels) and result.labels.count("shift") == 1
    assert agreement(mode(result, "number"), run.clean.sum(axis=(1, 2))) > 0.92
    again = es.apply(result.save(tmp_path), run.images)
    np.testing.assert_allclose(again.weights, result.modes.weights, atol=0.05)


def test_every_motion_of_one_cloud_at_once():
    breathing, quadrupole, angle, offset = np.random.default_rng(1).normal(
        0, [[0.03], [0.03], [0.06], [0.01]], (4, 150)
    )
    radii = np.column_stack([11 * (1 + breathing - quadrupole), 19 * (1 + breathing + quadrupole)])
    run = es.simulate(
        150, **ONE_CLOUD | {"radii": radii, "angle": 0.5 + angle, "jitter": (0.5, 0.8), "number_noise": 0.05}
    )
    result = es.analyze(es.load(run.images + offset[:, None, None], pixel_size=6, magnification=2))
    assert_measures(mode(result, "width", "breathing"), 100 * breathing)
    assert_measures(mode(result, "width", "quadrupole"), 100 * quadrupole)
    assert_measures(mode(result, "rotation"), angle)
    assert_measures(mode(result, "offset"), offset)
    assert_measures(mode(result, "shift", "horizontally"), 3 * run.truth["shift_column"])


def test_a_pattern_without_a_name_stays_unknown_and_is_told():
    run = es.simulate(**ONE_CLOUD | {"number_noise": 0.05})
    amounts = np.random.default_rng(1).normal(0, 0.1, 100)
    result = es.analyze(
        run.images + amounts[:, None, None] * run.clean.mean(axis=0) * np.cos(0.8 * np.arange(88))
    )
    assert agreement(mode(result, "unknown"), amounts) > 0.97
    assert "fits no known cause" in result._repr_html_()


def test_pure_noise_has_no_mode_and_no_driver():
    rng = np.random.default_rng(0)
    result = es.analyze(rng.standard_normal((60, 30, 40)), table={"x": rng.random(60)})
    assert result.labels == [] and result.drivers.empty


@pytest.mark.parametrize("label", ["shift", "width", "rotation"])
def test_dipole_quadrupole_and_scissors_oscillations(label):
    hold = np.random.default_rng(0).uniform(0, 50, 70)
    wave = np.exp(-0.03 * hold) * np.cos(2 * np.pi * 0.11 * hold + 1)
    motion = {
        "shift": {"shift": np.outer(wave, [0, 2])},
        "width": {"radii": [11, 19] * (1 + np.outer(wave, [-0.06, 0.06]))},
        "rotation": {"angle": 0.15 * wave},
    }[label]
    result = es.analyze(
        es.simulate(70, **ONE_CLOUD | motion | {"number_noise": 0.03}).images, table={"hold": hold}
    )
    (fit,) = result.oscillations.to_dict("records")
    assert result.labels[fit["mode"]] == label
    assert abs(fit["frequency"] - 0.11) < 4 * fit["frequency_error"] < 0.002
    assert abs(fit["damping"] - 0.03) < 4 * fit["damping_error"] < 0.01


@pytest.mark.parametrize("logged", [True, False])
def test_the_sine_and_cosine_of_an_orbit_are_paired(logged):
    hold = np.random.default_rng(0).uniform(0, 30, 60)
    run = es.simulate(60, **ONE_CLOUD, shift=np.column_stack([np.cos(hold), np.sin(hold)]))
    table = es.analyze(run.images, table={"hold": hold} if logged else None).mode_table
    assert list(table["label"][:2]) == ["shift", "shift"] and list(table["partner"][:2]) == [1, 0]


def test_real_runs(real_data):
    assert es.analyze(real_data / "ring-tiff").labels[0] == "number"
    result = es.analyze(real_data / "raman-cropped.npz")
    assert ("population", "pulse_delay") in {
        (result.labels[m], p) for m, p in result.drivers[["mode", "parameter"]].values
    }


def test_a_run_in_which_nothing_varies_has_no_modes(tmp_path):
    analysis = es.analyze(es.simulate(12, shape=(96, 256), peak=1e-9, halo=0).images)
    assert analysis.labels == [] == es.open(analysis.save(tmp_path)).labels
