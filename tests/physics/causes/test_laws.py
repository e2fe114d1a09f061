import numpy as np
import pytest

import eigenshot as es
from eigenshot.physics.causes.scans import Scan, best_law

CLOUD = {"ports": [(0, 0)], "profile": "gaussian", "halo": 0, "jitter": (0.05, 0.05), "number_noise": 0.02}


def fitted(curve, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, 80)
    scan = Scan.of(x, curve(x) + rng.normal(0, 0.04, 80), np.full(80, 0.01), proportional=False)
    return scan, best_law(scan)


@pytest.mark.parametrize(
    ("law", "curve", "quantity", "value"),
    [
        ("line", lambda x: 0.2 * x, "slope", 0.2),
        ("parabola", lambda x: 0.03 * (x - 3) ** 2, "acceleration", 0.06),
        ("exponential", lambda x: 2 * np.exp(-x / 2.5), "lifetime", 2.5),
        ("peak", lambda x: 1 / (1 + (x - 4) ** 2), "full_width", 2),
        ("peak", lambda x: -np.exp(-((x - 6) ** 2)), "centre", 6),
        ("step", lambda x: np.tanh(4 * (x - 7)), "threshold", 7),
        ("oscillation", lambda x: np.exp(-x / 9) * np.sin(4 * x), "frequency", 2 / np.pi),
    ],
)
def test_each_law_is_named_with_its_value(law, curve, quantity, value):
    scan, fit = fitted(curve)
    found, error = next((each.value, error) for each, error in scan.values(fit) if each.quantity == quantity)
    assert fit.law.name == law and abs(found - value) < 3.5 * error < 0.3 * value


def test_two_sines_are_both_found():
    scan, fit = fitted(lambda x: np.sin(3 * x) + 0.6 * np.cos(7.3 * x))
    found = sorted(each.value for each, _ in scan.values(fit) if each.quantity == "frequency")
    assert found == pytest.approx(np.array([3, 7.3]) / (2 * np.pi), abs=0.005)


@pytest.mark.parametrize(
    "curve", [lambda x: x % 3.3, lambda x: np.sign(np.sin(2 * x)), lambda x: abs(x - 4) % 5]
)
def test_a_curve_that_follows_no_law_gets_none(curve):
    assert fitted(curve)[1] is None


def test_a_time_of_flight_gives_the_temperature_and_the_fall():
    time = np.tile(np.linspace(2, 20, 10), 3)
    speed = np.sqrt(1.380649e-23 * 0.5e-6 / (86.909 * 1.660539e-27)) * 1e3 / 20  # pixels of 20 µm in a ms
    widths = np.hypot(2.5, speed * time)
    row, column = np.indices((170, 90)) - np.reshape([30, 45], (2, 1, 1))
    images = [
        60 / width**2 * np.exp(-((row - 0.5 * 9.81 * t**2 / 20) ** 2 + column**2) / (2 * width**2)) / 4
        for t, width in zip(time, widths, strict=True)
    ]
    images = np.array(images) + np.random.default_rng(0).normal(0, 0.01, (30, 170, 90))
    shots = es.load(
        images, table={"tof": time}, units={"tof": "ms"}, species="Rb87", pixel_size=20, magnification=1
    )
    analysis = es.analyze(shots)
    laws = analysis.laws.groupby(["quantity", "unit"])["value"].mean()
    assert laws["temperature", "µK"] == pytest.approx(0.5, rel=0.04)
    assert laws["acceleration", "µm/ms²"] == pytest.approx(9.81, rel=0.005)
    assert sorted(analysis.labels) == ["shift", "width"]


def test_a_cause_that_acts_later_and_two_that_act_together():
    rng = np.random.default_rng(1)
    table = dict(zip("abcd", rng.standard_normal((4, 120)), strict=True))
    shift = 0.4 * np.column_stack([np.roll(table["a"], 2), table["b"] * table["c"]])
    found = es.analyze(
        es.simulate(120, shape=(48, 64), radii=(7, 9), shift=shift, **CLOUD).images, table=table
    ).drivers
    assert sorted(zip(found["parameter"], found["lag"], strict=True)) == [("a", 2), ("b × c", 0)]


def test_the_mains_show_in_the_time_stamps():
    seconds = np.random.default_rng(0).uniform(2.9, 3.1, 150).cumsum().round(3)
    stamps = np.datetime64("2026-03-01") + (1000 * seconds).round().astype("m8[ms]")
    shift = np.outer(np.sin(2 * np.pi * 50 * seconds), [0.4, 0])
    run = es.simulate(150, shape=(48, 64), radii=(7, 9), shift=shift, **CLOUD)
    waves = es.analyze(run.images, table={"run time": stamps}).oscillations
    assert list(waves["frequency"]) == pytest.approx([50], abs=0.001)


def test_real_scans(real_data):
    shots = es.load(real_data / "caesium-tof", species="Cs133", pixel_size=27.4, magnification=1)
    laws = es.analyze(shots).laws
    assert list(laws["value"][laws["quantity"] == "temperature"]) == pytest.approx([32, 32], rel=0.1)
    assert es.analyze(real_data / "ring-tiff").oscillations.empty
    assert "core" in es.analyze(real_data / "helium-png").labels
    phonon = es.analyze(next((real_data / "ring-phonons").glob("*0921-1010.mat")))
    assert list(phonon.oscillations["frequency"]) == pytest.approx([24.41], abs=0.7)
    assert phonon.mode_table.set_index("label")["rms"]["number"] < 7 and "fringe" not in phonon.labels


def gaussians(rng, heights, columns, width=4):
    row, column = np.indices((48, 64))
    heights, columns = (np.asarray(each)[..., None, None] for each in np.broadcast_arrays(heights, columns))
    clean = heights * np.exp(-((row - 24) ** 2 + (column - columns) ** 2) / (2 * width**2))
    return clean + rng.normal(0, 0.02, clean.shape)


def values_of(analysis):
    return analysis.laws.set_index(["law", "quantity"])["value"].to_dict()


def test_an_oscillation_that_is_scanned_in_order_is_fitted_once():
    time = np.arange(60.0)
    images = gaussians(np.random.default_rng(0), 1, 32 + 4 * np.exp(-time / 30) * np.sin(0.5 * time))
    analysis = es.analyze(images, table={"time": time})
    assert list(analysis.drivers["parameter"]) == ["time"]
    assert list(analysis.laws["value"]) == pytest.approx([0.5 / (2 * np.pi), 1 / 30, 4], rel=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_decay_to_nothing_has_a_lifetime_and_no_other_mode(seed):
    hold = np.linspace(0, 20, 50)
    analysis = es.analyze(
        gaussians(np.random.default_rng(seed), 1.5 * np.exp(-hold / 2.5), 32), table={"hold": hold}
    )
    assert analysis.labels == ["number"]
    assert values_of(analysis) == {("exponential", "lifetime"): pytest.approx(2.5, rel=0.025)}


def test_the_imbalance_of_wells_that_touch_follows_its_line():
    rng = np.random.default_rng(0)
    tilt = rng.normal(0, 0.1, 50)
    analysis = es.analyze(
        gaussians(rng, 1 + tilt, 26, 3) + gaussians(rng, 1 - tilt, 38, 3), table={"tilt": tilt}
    )
    assert abs(values_of(analysis)["line", "slope"]) == pytest.approx(50, rel=0.08)


def test_the_spread_of_a_few_shots_has_an_error_that_covers_it():
    rng = np.random.default_rng(0)
    tables = [es.analyze(gaussians(rng, rng.normal(1, 0.1, 5), 32)).mode_table for _ in range(15)]
    assert max(abs(table["rms"][0] - 10) / table["rms_error"][0] for table in tables) < 3.5


def test_a_cloud_that_the_frame_cuts_has_no_shift():
    rng = np.random.default_rng(0)
    assert "shift" not in es.analyze(gaussians(rng, 1, rng.normal(2, 0.5, 40))).labels


def law_of(analysis, quantity):
    return analysis.laws[analysis.laws["quantity"] == quantity].iloc[0]


@pytest.mark.parametrize("scanned", [False, True])
def test_a_stretch_of_empty_shots_bends_no_slope_and_adds_no_driver(scanned):
    rng = np.random.default_rng(0)
    table = {"coil": rng.normal(size=80), "walk": rng.normal(size=80).cumsum()}
    table |= {"power": np.arange(80.0)} if scanned else {}
    run = es.simulate(80, shape=(48, 64), radii=(10, 12), shift=np.outer(table["coil"], [0, 0.8]), **CLOUD)
    run.images[:45] -= run.clean[:45]
    analysis = es.analyze(run.images, table=table)
    assert law_of(analysis, "slope")["value"] == pytest.approx(0.8, abs=0.04)
    assert set(analysis.drivers["parameter"]) == set(table) - {"walk"}
    assert analysis.flags.count("it has no atoms") == 45 * (not scanned)


def test_a_damped_breathing_of_one_axis_that_is_scanned_in_order():
    hold = np.linspace(0, 60, 61)
    radii = np.outer(0.1 * np.exp(-hold / 80) * np.sin(0.55 * hold), [10, 0]) + np.array([10, 10.5])
    analysis = es.analyze(
        es.simulate(61, shape=(48, 64), radii=radii, **CLOUD).images, table={"hold_ms": hold}
    )
    assert law_of(analysis, "frequency")["value"] == pytest.approx(0.55 / (2 * np.pi), rel=0.01)
    assert law_of(analysis, "amplitude")["value"] == pytest.approx(10, rel=0.05)
    assert law_of(analysis, "damping")["unit"] == "1/ms"


@pytest.mark.parametrize("profile", ["gaussian", "thomas-fermi", "bimodal"])
def test_only_a_gaussian_cloud_has_a_temperature(profile):
    times = np.tile(np.linspace(4, 16, 6), 3)
    radii = np.hypot(5, times)[:, None] * [1, 1]
    run = es.simulate(18, shape=(80, 88), radii=radii, noise=0.005, **CLOUD | {"profile": profile})
    analysis = es.analyze(
        es.load(run.images, table={"tof_ms": times}, species="Rb87", pixel_size=5, magnification=1)
    )
    quantities, thermal = set(analysis.laws["quantity"]), profile == "gaussian"
    assert "speed" in quantities and ("temperature" in quantities) == thermal != (
        "no temperature" in str(analysis)
    )


def fitted_values(x, y, noise, **options):
    scan = Scan.of(
        x, y + np.random.default_rng(0).normal(0, noise, len(x)), np.full(len(x), noise), proportional=False
    )
    fit = best_law(scan, **options)
    return [(each.quantity, each.value, error) for each, error in scan.values(fit)] if fit else []


FINE_THEN_COARSE = np.r_[np.arange(20.0), np.arange(20, 201, 10)]
EVEN = np.linspace(0, 80, 60)


@pytest.mark.parametrize(
    ("x", "y", "frequencies"),
    [
        (EVEN, np.cos(0.16 * np.pi * EVEN) * np.exp(-((EVEN / 45) ** 2)), [0.08]),
        (EVEN, np.sin(0.2 * np.pi * EVEN) + np.sin(0.216 * np.pi * EVEN), [0.1, 0.108]),
        (FINE_THEN_COARSE, np.sin(0.26 * np.pi * FINE_THEN_COARSE), [0.13]),
    ],
    ids=["a Gaussian envelope", "a slow beat", "uneven steps"],
)
def test_the_frequencies_that_are_there_and_no_others(x, y, frequencies):
    found, errors = np.array(
        sorted(each[1:] for each in fitted_values(x, y, 0.02) if each[0] == "frequency")
    ).T
    assert len(found) == len(frequencies) and np.all(abs(found - frequencies) < 4 * errors)


def test_two_body_loss_has_no_lifetime():
    rates = {name: value for name, value, _ in fitted_values(EVEN, 1 / (1 + EVEN / 20), 0.005, decays=True)}
    assert rates == pytest.approx({"one_body_rate": 0, "two_body_rate": 0.05}, abs=0.002)


def test_neither_noise_nor_a_dip_between_the_steps_gets_a_law():
    assert not fitted_values(np.arange(6.0).repeat(10), np.zeros(60), 0.1)
    assert not fitted_values(EVEN.repeat(3), 1 / (1 + (EVEN.repeat(3) - EVEN[30]) ** 2 / 0.3), 0.01)


def test_a_product_of_two_parameters_leaves_each_one_its_law():
    push, time = np.random.default_rng(0).permutation(np.indices((4, 12)).reshape(2, -1).T + 1.0).T
    shift = np.outer(push * time**2 / 50 - 4, [1, 0])
    run = es.simulate(48, shape=(64, 48), radii=(8, 9), shift=shift, **CLOUD)
    analysis = es.analyze(run.images, table={"push": push, "time": time})
    assert law_of(analysis, "acceleration")["value"] == pytest.approx(0.1, rel=0.1)
    assert abs(law_of(analysis, "vertex")["value"]) < 0.5
