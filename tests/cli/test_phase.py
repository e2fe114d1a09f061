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
