import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("antenna_array", "[-35  10  25]"),
        ("artiq_loop", "After 81 shots the best time is 120.04"),
        ("cocktail_party", "2 talkers"),
        ("eeg_artefact", "channel 0"),
        ("foetal_ecg", "beats 140 times"),
        ("interferometers", "locked.png"),
        ("paper", "es.phase: error 0.01"),
    ],
)
def test_example(name, printed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))
    plt.close("all")
    assert printed in capsys.readouterr().out
