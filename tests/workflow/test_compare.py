import numpy as np
import pytest
from helpers import assert_same

import eigenshot as es

CLOUD = {
    "shape": (56, 80),
    "ports": [(0, 0)],
    "radii": (9, 13),
    "halo": 0,
    "number_noise": 0.03,
    "jitter": (0.3, 0),
}


def day(seed, counts=4000, **changes):
    return es.simulate(50, seed=seed, **CLOUD | changes).frames(seed=seed, counts=counts)


def test_a_change_of_the_light_is_none_of_the_atoms():
    found = es.compare(day(0), day(1, counts=2500))
    assert found.changes.empty and "probe counts" in list(found.light["quantity"])


def test_means_spreads_and_modes_that_changed(tmp_path):
    before = es.analyze(day(0)).save(tmp_path / "monday")
    found = es.compare(before, day(1, peak=0.85, jitter=(0.3, 0.8), angle=np.linspace(-0.1, 0.1, 50)))
    changes = found.changes.set_index(["quantity", "statistic"])
    number = changes.loc["summed_density", "mean"]
    assert number["after"] - number["before"] == pytest.approx(
        -0.15 * number["before"], abs=3 * number["error"]
    )
    assert changes.loc[("centre_column", "spread"), "after"] == pytest.approx(0.8, rel=0.25)
    assert found.new_modes == ("rotation",) and found.light.empty
    assert found.difference.sum() == pytest.approx(number["after"] - number["before"], rel=0.1)
    assert_same(es.open(found.save(tmp_path / "out")), found)


def test_apply_says_that_the_means_have_moved():
    saved = es.analyze(day(0))
    assert es.apply(saved, day(1)).changes.empty
    measured = es.apply(saved, day(1, peak=0.85))
    assert list(measured.changes["quantity"]) == ["summed_density"]
    assert "describes all shots" not in measured._repr_html_()


def test_the_command_takes_results_and_shots(tmp_path, command):
    np.savez(tmp_path / "later.npz", **day(1, shift=(2, 0)))
    command(
        "compare",
        es.analyze(day(0)).save(tmp_path / "earlier"),
        tmp_path / "later.npz",
        "-o",
        tmp_path / "out",
    )
    assert list(es.open(tmp_path / "out").changes["quantity"]) == ["centre_row"]
