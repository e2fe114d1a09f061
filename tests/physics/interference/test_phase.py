import numpy as np
import pytest
from helpers import agreement, assert_same, rms

import eigenshot as es

BAD_DAY = {"halo": 0.12, "halo_noise": 0.4, "fringes": 0.03}
APPARATUS = {
    "three in a row": {},
    "two, tilted": {
        "shape": (110, 100),
        "ports": [(-22, -14), (22, 14)],
        "angle": 1.0,
        "profile": "gaussian",
    },
    "rings": {"shape": (150, 60), "ports": [(0, 0), (-45, 0), (45, 0)], "radii": (14, 14), "profile": "ring"},
    "a square of five": {
        "shape": (120, 130),
        "ports": [(0, 0), (-30, -30), (-30, 30), (30, -30), (30, 30)],
        "radii": (11, 11),
    },
    "small in a large frame": {
        "shape": (250, 330),
        "ports": [(70, 80), (60, 55), (80, 105)],
        "radii": (7, 8),
        "jitter": (0.4, 0.4),
    },
}


def phase_misses(result, truth):
    turns = [np.exp(1j * (sign * result.phase - truth)) for sign in (1, -1)]
    best = max(turns, key=lambda turn: abs(turn.mean()))
    return np.angle(best / best.mean()), np.angle(best.mean())


@pytest.mark.parametrize("day", [{}, BAD_DAY], ids=["quiet", "bad"])
@pytest.mark.parametrize("name", APPARATUS)
def test_finds_the_ports_and_their_shares(name, day):
    run = es.simulate(80, **APPARATUS[name], **day)
    result = es.phase(run.images, reference=tuple(run.port_centres[0]))
    assert result.trusted and not result.full_circle
    assert len(result.port_centres) == len(run.port_centres)
    assert np.linalg.norm(result.port_centres[:, None] - run.port_centres, axis=2).min(axis=0).max() < 1.5
    assert rms(result.fraction - run.truth["fraction"]) < 0.02
    assert agreement(result.fraction, run.truth["fraction"]) > 0.9994
    assert result.visibility == pytest.approx(0.9, abs=0.04)
    assert rms(result.phase - np.arccos(np.cos(run.truth["phase"]))) < 0.09
    np.testing.assert_allclose(result.shares.sum(axis=1), 1)


@pytest.mark.parametrize(
    "day", [{}, BAD_DAY, {"jitter": (0.7, 0.7)}, {"ports": [(0, -26), (0, 26)], "jitter": (0, 0.7)}]
)
def test_dephasing_gives_the_full_circle_and_a_map(day):
    run = es.simulate(dephasing=2, **day)
    result = es.phase(run.images, reference=tuple(run.port_centres[0]))
    misses, zero = phase_misses(result, run.truth["phase"].to_numpy())
    assert result.full_circle and rms(misses) < 0.02 and abs(zero) < 0.03
    assert 0.5 < rms(misses) / rms(result.phase_error) < 2
    column = round(run.port_centres[0, 1])
    assert np.mean(
        result.phase_map[28:36, column + 6 : column + 12] - result.phase_map[28:36, column - 12 : column - 6]
    ) == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("day", [{}, BAD_DAY, {"blur": 1}])
def test_error_bars_are_the_size_of_the_errors(day):
    run = es.simulate(**day)
    result = es.phase(run.images)
    assert 0.5 < np.std(result.fraction - run.truth["fraction"]) / rms(result.fraction_error) < 2
    assert abs(result.visibility - 0.9) < 3 * result.visibility_error < 0.06


@pytest.mark.parametrize(
    "day", [{"visibility": 0}, {"visibility": 0, **BAD_DAY}, {"ports": [(0, 0)]}, {"peak": 1e-9, "halo": 0}]
)
def test_no_interference_gives_no_phase(day, tmp_path):
    result = es.phase(es.simulate(60, **day).images)
    assert not result.detected and not result.trusted and np.isnan(result.phase).all()
    assert "No interference" in (result.save(tmp_path) / "summary.json").read_text("utf-8")


def test_noise_free_images():
    run = es.simulate(40)
    assert rms(es.phase(run.clean).fraction - run.truth["fraction"]) < 0.005


def test_a_phase_that_stays_mid_fringe_is_doubted_until_the_fringe_is_given():
    truth = np.random.default_rng(0).normal(np.pi / 2, 0.2, 150)
    images = es.simulate(150, phase=truth).images
    assert not es.phase(images).trusted
    assumed = es.phase(images, visibility=0.9)
    assert "taken as 0.5" in assumed.doubts[0] and rms(assumed.phase - truth) < 0.04
    result = es.phase(images, visibility=0.9, middle=0.5)
    assert result.trusted and rms(result.phase - truth) < 0.04


@pytest.mark.parametrize("seed", range(6))
def test_a_short_run_near_mid_fringe_is_not_trusted(seed):
    phase = np.random.default_rng(seed).normal(np.pi / 2, 0.3, 10 + 2 * seed)
    result = es.phase(es.simulate(len(phase), phase=phase, seed=seed).images)
    assert result.detected and not result.trusted


def test_a_given_visibility_leaves_the_middle_to_the_data():
    truth = np.random.default_rng(0).uniform(0, np.pi, 120)
    result = es.phase(
        es.simulate(120, phase=truth, visibility=0.5, middle=0.43, halo=0).images, visibility=0.5
    )
    assert result.trusted and result.middle == pytest.approx(0.43, abs=0.004)
    assert abs(np.mean(result.phase - truth)) < 0.02


def test_a_contrast_that_drops_halfway_is_doubted():
    result = es.phase(es.simulate(200, visibility=np.repeat([0.9, 0.7], 100)).images)
    assert any("halves" in doubt or "both ends" in doubt for doubt in result.doubts)
    scan = np.tile(np.linspace(0, 12, 40), 2)
    result = es.phase(es.simulate(80, phase=scan, visibility=np.repeat([0.9, 0.7], 40)).images, scan=scan)
    assert "halves" in result.doubts[0]


@pytest.mark.parametrize("path", ["falling", "sloshing", "hopping"])
def test_one_cloud_in_different_places_is_no_interferometer(path):
    steps = np.random.default_rng(0).permutation(np.linspace(0, 1, 40))
    rows = {
        "falling": 150 * steps**2 - 75,
        "sloshing": 30 * np.cos(2 * np.pi * steps),
        "hopping": 50 * steps.round(),
    }
    run = es.simulate(
        40, shape=(192, 64), ports=[(0, 0)], radii=(11, 11), shift=np.outer(rows[path], [1, 0]), halo=0
    )
    assert not es.phase(es.load(run.frames())).detected


def test_under_dephasing_the_fraction_is_still_counted():
    run = es.simulate(dephasing=2)
    result = es.phase(run.images)
    waves = np.column_stack([np.ones(100), np.cos(result.phase), np.sin(result.phase)])
    left = result.fraction - waves @ np.linalg.lstsq(waves, result.fraction)[0]
    assert left.std() > 0.2 * rms(result.fraction_error)


def test_an_arc_of_the_readouts_own_making_is_no_circle():
    from eigenshot.physics.interference.circle import fit_circle

    rng = np.random.default_rng(0)
    x = np.cos(rng.uniform(0, 2 * np.pi, 100))
    assert (
        fit_circle(np.column_stack([x, 0.3 * x**4]) + rng.normal(0, 0.01, (100, 2)), np.ones(100), 0.01)
        is None
    )


def test_a_parasitic_port_is_named_and_left_out():
    run = es.simulate(80, ports=[(0, -50), (0, 0)], parasite=(0, 55, 0.3), halo=0, number_noise=0.15)
    result = es.phase(run.images, reference=0)
    assert result.trusted and rms(result.fraction - run.truth["fraction"]) < 0.01
    assert result.parasitic_centres == pytest.approx(np.array([[31.5, 150.5]]), abs=2)
    assert "interfere, and are left out" in result._repr_html_()


def test_a_fit_that_describes_the_images_but_disagrees_is_a_doubt():
    from dataclasses import replace

    from eigenshot.physics.interference.interferometer import with_peaks

    result = es.phase(es.simulate(40, halo=0).images, fit="thomas-fermi")
    assert result.trusted
    assert (
        "other fractions"
        in with_peaks(replace(result, fraction=0.8 * result.fraction + 0.1), result.peaks).doubts[0]
    )


@pytest.mark.parametrize("period", [None, 3.0])
def test_the_fringe_of_a_shuffled_scan(period):
    scan = np.random.default_rng(0).permutation(np.repeat(np.linspace(10, 17, 15), 3))
    images = es.simulate(45, phase=2 * np.pi * scan / 3 + 0.5).images
    fringe = es.phase(images, scan="current", period=period, table={"Current": scan}).fringe
    assert fringe.significant and abs(fringe.period - 3) <= 4 * fringe.period_error < 0.01
    assert fringe.origin == 13.5 and abs(fringe.phase - (0.5 - np.pi)) < 4 * fringe.phase_error < 0.1
    assert (fringe.amplitude, fringe.offset) == pytest.approx((0.45, 0.5), abs=0.01)


def test_drawn_regions_and_shots_set_aside_or_empty():
    run = es.simulate(50, halo=0)
    images = run.images.copy()
    images[9] -= run.clean[9]
    boxes = [{"columns": [start, start + 50]} for start in (127, 71, 15)]
    result = es.phase(es.load(images, exclude=[4]), ports=boxes, reference=0)
    assert list(np.flatnonzero(np.isnan(result.phase))) == [4, 9]
    assert np.nanmax(abs(result.fraction - (1 - run.truth["fraction"]) / 2)) < 0.015
    assert result.port_centres[0, 1] == pytest.approx(151.5, abs=1)


def test_saves_and_opens_with_its_fits(tmp_path):
    run = es.simulate(30, dephasing=2, phase=np.arange(30) * 0.4)
    result = es.phase(run.images, scan=np.arange(30), fit="gaussian")
    assert_same(es.open(result.save(tmp_path)), result)


@pytest.mark.parametrize(
    ("shots", "options", "message"),
    [
        (6, {}, "too few shots"),
        (12, {"scan": np.ones(12)}, "only one value"),
        (12, {"scan": np.arange(5)}, "for 12 shots"),
        (12, {"scan": "tof"}, "unknown parameter"),
        (12, {"middle": 0.4}, "goes with a visibility"),
        (12, {"reference": 7}, "from 0 to 2"),
        (12, {"ports": [{"columns": [0, 50]}, {"columns": [40, 90]}]}, "overlap"),
    ],
)
def test_bad_input_is_named(shots, options, message):
    with pytest.raises(es.EigenshotError, match=message):
        es.phase(es.simulate(shots).images, **options)


def test_real_momentum_orders(real_data):
    result = es.phase(es.load(real_data / "raman-cropped.npz"))
    assert len(result.port_centres) >= 10 and result.shares.min() > -0.02
    assert result.fraction[result.outside] == pytest.approx([0.8], abs=0.02) and not result.trusted


def test_half_a_fringe_and_a_wrong_visibility_are_doubted():
    assert not es.phase(es.simulate(phase=np.random.default_rng(0).uniform(0, np.pi / 2, 100)).images).trusted
    assert not es.phase(es.simulate(40).images, visibility=0.4).trusted


@pytest.mark.parametrize(("shots", "dephasing"), [(30, 0), (120, 0), (120, 2)])
def test_a_shot_far_outside_the_fringe_gets_no_phase(shots, dephasing, tmp_path):
    phase, visibility = np.random.default_rng(0).uniform(0, 2 * np.pi, shots), np.full(shots, 0.5)
    phase[7], visibility[7] = 0, 0.95
    run = es.simulate(shots, phase=phase, visibility=visibility, dephasing=dephasing, halo=0)
    result = es.phase(run.images)
    assert list(np.flatnonzero(result.outside)) == [7] and np.isnan(result.phase_error[7])
    assert result.fraction[7] == pytest.approx(run.truth["fraction"][7], abs=0.02)
    assert result.trusted == (shots == 120) and result.full_circle == bool(dephasing)
    assert "outside the fringe in 1 shot" in (result.save(tmp_path) / "summary.json").read_text("utf-8")
