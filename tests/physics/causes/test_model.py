import numpy as np
import pytest
from helpers import agreement, rms

import eigenshot as es

CLOUD = {
    "shape": (110, 80),
    "ports": [(0, 0)],
    "radii": (9, 14),
    "halo": 0,
    "jitter": (0, 0),
    "number_noise": 0.05,
}


def sloshing(amplitude, seed=0, **settings):
    rows = amplitude * np.sin(np.random.default_rng(seed).uniform(0, 7, 40))
    return es.simulate(40, seed=seed, shift=np.outer(rows, [1, 0]), **CLOUD | settings)


@pytest.mark.parametrize("amplitude", [0.3, 25])
def test_a_shift_is_one_mode_at_any_amplitude(amplitude):
    run = sloshing(amplitude)
    analysis = es.analyze(run.images)
    assert sorted(analysis.labels) == ["number", "shift"]
    weights = analysis.modes.weights[:, analysis.labels.index("shift")]
    np.testing.assert_allclose(weights, run.truth["shift_row"] - run.truth["shift_row"].mean(), atol=0.1)
    assert rms(analysis.denoised() - run.clean) < 0.3 * rms(run.images - run.clean)
    steady = analysis.without("shift", "number")
    assert rms(steady - steady.mean(axis=0)) < 1.05 * rms(run.images - run.clean)


def test_apply_reads_a_shift_beyond_the_saved_ones_at_its_true_size():
    saved, later = es.analyze(sloshing(0.5).images), sloshing(20, seed=1)
    weights = es.apply(saved, later.images).weights[:, saved.labels.index("shift")]
    assert np.polyfit(later.truth["shift_row"], weights, 1)[0] == pytest.approx(1, abs=0.01)


def test_what_is_fixed_on_the_camera_is_not_dragged_along():
    run = sloshing(30)
    stripes = 0.05 * np.sin(1.6 * np.arange(110))[:, None]
    analysis = es.analyze(run.images + stripes)
    assert sorted(analysis.labels) == ["number", "shift"]
    assert rms(analysis.denoised() - run.clean - stripes) < 0.015


def test_clouds_that_move_separately_are_followed_separately():
    left, right = (
        sloshing(12, seed, ports=[(0, column)], radii=(7, 7), number_noise=0)
        for seed, column in ((0, -20), (1, 20))
    )
    analysis = es.analyze(left.images + right.clean)
    assert analysis.labels == ["shift", "shift"]
    assert rms(analysis.denoised() - left.clean - right.clean) < 0.01


def test_a_core_that_grows_as_the_total_falls_has_its_own_name():
    share = np.linspace(0, 0.5, 30)[:, None, None]
    wide, core = (
        es.simulate(30, **CLOUD | {"radii": (radius, radius), "profile": "gaussian", "number_noise": 0})
        for radius in (16, 5)
    )
    total = 1 - 0.6 * share
    clean = total * ((1 - share) * wide.clean + share * core.clean * (16 / 5) ** 2)
    analysis = es.analyze(clean + wide.images - wide.clean)
    weights = dict(zip(analysis.names, analysis.modes.weights.T, strict=True))
    assert (
        agreement(weights["number"], total.ravel()) > 0.99
        and agreement(weights["core"], share.ravel()) > 0.95
    )


def test_odd_shots_are_left_out_unless_kept_or_part_of_a_scan():
    run = sloshing(0.4)
    run.images[7] -= run.clean[7]
    run.images[21] = np.roll(run.images[21], 9, axis=0)
    analysis = es.analyze(run.images)
    assert {shot: flag for shot, flag in enumerate(analysis.flags) if flag} == {
        7: "it has no atoms",
        21: "its cloud is far from the others'",
    }
    assert analysis.mode_table.set_index("label")["rms"]["number"] == pytest.approx(5, rel=0.25)
    assert analysis.run.table["centre_row"][21] == pytest.approx(54.5 + 9, abs=1)
    assert not es.analyze(es.load(run.images, keep=[7, 21])).flagged.any()
    ramp = sloshing(0.4)
    assert not es.analyze(ramp.images - ramp.clean * (np.arange(40) % 10 / 9)[:, None, None]).flagged.any()


@pytest.mark.parametrize("blur", [0, 2])
def test_noise_about_a_steady_cloud_is_no_mode(blur):
    assert es.analyze(es.simulate(400, **CLOUD | {"number_noise": 0, "blur": blur}).images).labels == []


def test_profiles_and_tiny_stacks_get_the_same_analysis(tmp_path):
    rng = np.random.default_rng(0)
    shift, number = rng.normal(0, 2, 50), rng.normal(1, 0.1, 50)
    profiles = number[:, None] * np.exp(-((np.arange(120) - 60 - shift[:, None]) ** 2) / 72)
    np.savez(tmp_path / "profiles.npz", density=profiles + rng.normal(0, 0.02, (50, 120)), coil=shift)
    analysis = es.analyze(tmp_path / "profiles.npz")
    assert sorted(analysis.labels) == ["number", "shift"] and analysis.laws["value"][0] == pytest.approx(
        1, abs=0.02
    )
    np.save(
        tmp_path / "sites.npy",
        number[:, None, None] * rng.uniform(1, 2, (3, 6)) + rng.normal(0, 0.02, (50, 3, 6)),
    )
    sites = es.analyze(tmp_path / "sites.npy")
    assert sites.labels == ["number"] and agreement(sites.modes.weights, number) > 0.99


def test_a_halo_that_fills_the_frame_leaves_no_unknown_modes():
    run = es.simulate(120, shape=(128, 128), ports=[(0, 0)], radii=(15, 20), jitter=(0.6, 0.6))
    assert sorted(es.analyze(run.frames()).labels) == ["number", "shift", "shift"]
