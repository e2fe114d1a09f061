import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter1d

from eigenshot.physics.causes.drivers import driver_table, find_links
from eigenshot.physics.causes.parameters import parameters_of


def drivers(weights, table):
    weights = np.reshape(weights, (len(weights), -1))
    parameters = parameters_of(pd.DataFrame(table))
    return driver_table(find_links(weights, parameters))


def decoys(rng, shots=100, count=200):
    return {f"decoy_{index}": rng.standard_normal(shots) for index in range(count)}


@pytest.mark.parametrize("kind", ["straight", "curved", "periodic", "categorical"])
def test_each_kind_of_dependence_among_decoys(kind):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 100)
    groups = rng.integers(4, size=100)
    effect = {
        "straight": x,
        "curved": 2 * x**2,
        "periodic": np.sin(25 * x),
        "categorical": np.array([0, 1.5, -0.5, 0.5])[groups],
    }[kind]
    cause = (
        np.array(list("abcd"))[groups] if kind == "categorical" else np.where(np.arange(100) < 3, np.nan, x)
    )
    found = drivers(effect + rng.normal(0, 0.3, 100), decoys(rng) | {"cause": cause})
    assert found[["parameter", "kind"]].values.tolist() == [["cause", kind]]
    assert found["explained"][0] == pytest.approx(effect.var() / (effect.var() + 0.09), abs=0.12)


@pytest.mark.parametrize("law", ["white", "heavy", "walk", "smooth", "ramp"])
def test_false_alarms_are_rare_even_if_everything_drifts(law):
    rng = np.random.default_rng(0)

    def draw(count):
        noise = rng.standard_normal((100, count))
        return {
            "white": noise,
            "heavy": rng.standard_cauchy(noise.shape),
            "walk": noise.cumsum(axis=0),
            "smooth": 8 * gaussian_filter1d(rng.standard_normal(noise.shape), 6, axis=0) + 0.3 * noise,
            "ramp": np.outer(np.linspace(0, 9, 100), rng.standard_normal(count)) + noise,
        }[law]

    alarms = sum(bool(set(drivers(draw(3), draw(100))["parameter"]) - {"shot order"}) for _ in range(30))
    assert alarms <= 1


def test_a_link_under_a_drift_and_a_scan_that_repeats():
    rng = np.random.default_rng(0)
    quick, scan = rng.standard_normal(120), np.tile(np.arange(10.0), 12)
    weights = np.column_stack([rng.standard_normal(120).cumsum() + quick, scan + rng.standard_normal(120)])
    found = drivers(weights, decoys(rng, 120) | {"quick": quick, "scan": scan})
    assert found[found["parameter"] != "shot order"][["mode", "parameter"]].values.tolist() == [
        [0, "quick"],
        [1, "scan"],
    ]


def test_parameters_that_were_scanned_together():
    rng = np.random.default_rng(0)
    power, other = rng.permutation(np.arange(60) % 6), rng.standard_normal(60)
    found = drivers(
        power + other + rng.normal(0, 0.3, 60), {"power": power, "depth": 3 - power**2, "other": other}
    )
    assert dict(zip(found["parameter"], found["together"], strict=True)) == {
        "power": "depth",
        "depth": "power",
        "other": "",
    }


def test_a_scan_in_order_is_named_with_the_order_and_a_clock_is_not_blamed():
    rng = np.random.default_rng(0)
    tof = np.repeat(np.arange(8.0), 5)
    table = {"tof": tof, "run time": pd.date_range("2026-01-01", periods=40, freq="90s")}
    found = drivers(tof + rng.normal(0, 0.2, 40), table)
    assert found[["parameter", "together"]].values.tolist() == [["tof", "shot order, run time"]]
