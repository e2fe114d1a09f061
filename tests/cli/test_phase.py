import numpy as np
import pandas as pd
import pytest
from helpers import rms, write_shots

import eigenshot as es


def test_phase_and_calibrate_from_frames_and_a_table(command, tmp_path):
    times = np.repeat(np.linspace(1, 2, 7), 8)
    run = es.simulate(
        56, shape=(90, 220), halo=0, visibility=0.9 * np.exp(-(((times - 1.55) / 0.25) ** 2) / 2)
    )
    write_shots(tmp_path, run.frames())
    pd.DataFrame({"run": range(56), "T": times})[::-1].to_csv(
        tmp_path / "log.csv", sep=";", decimal=",", index=False
    )

    assert (
        command(
            "phase", tmp_path, "-o", tmp_path / "phase", "--reference", "45,110", "--fit", "thomas-fermi"
        )[0]
        == 0
    )
    table = pd.read_csv(tmp_path / "phase" / "shots.csv")
    assert (
        rms(table["fraction"] - run.truth["fraction"])
        < 0.006
        > rms(table["fit_share_1"] - run.truth["fraction"])
    )

    assert (
        command(
            "calibrate", tmp_path, "-o", tmp_path / "timing", "--table", tmp_path / "log.csv", "--scan", "t"
        )[0]
        == 0
    )
    assert (
        command("calibrate", "--recipe", tmp_path / "timing" / "recipe.toml", "-o", tmp_path / "again")[0]
        == 0
    )
    assert (
        es.open(tmp_path / "again").best
        == es.open(tmp_path / "timing").best
        == pytest.approx(1.55, abs=0.015)
    )
    assert command("calibrate", tmp_path)[0] == 2


def test_a_locked_run_is_read_with_a_scan_as_its_basis(command, tmp_path):
    held = np.random.default_rng(0).normal(np.pi / 2, 0.1, 8)
    for name, run in {"scan": es.simulate(40, halo=0), "lock": es.simulate(8, phase=held, halo=0)}.items():
        (tmp_path / name).mkdir()
        write_shots(tmp_path / name, run.frames())
    assert command("phase", tmp_path / "scan", "-o", tmp_path / "fringe")[0] == 0
    assert command("phase", tmp_path / "lock", "--basis", tmp_path / "fringe", "-o", tmp_path / "out")[0] == 0
    assert command("phase", "--recipe", tmp_path / "out" / "recipe.toml", "-o", tmp_path / "again")[0] == 0
    assert rms(pd.read_csv(tmp_path / "again" / "shots.csv")["phase"] - held) < 0.02
