"""The example routine against the real lyse package, which starts its own lock server on this machine."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import write_labscript

import eigenshot as es

DRIVER = """
import runpy, sys
routine, *paths = sys.argv[1:]
del sys.argv[1:]
import lyse, lyse.utils.worker, matplotlib
matplotlib.use("agg")
for lyse.utils.worker.path in paths:
    runpy.run_path(routine)
"""


@pytest.mark.skipif(not find_spec("lyse"), reason="lyse is not installed")
def test_the_routine_saves_weights_and_phase_in_lyses_table(tmp_path):
    run = es.simulate(14, shape=(80, 224), phase=np.linspace(0, np.pi, 14)[np.r_[0, 13, 1:13]])
    frames, paths = run.frames(), [tmp_path / f"shot_{shot:02}.h5" for shot in range(14)]
    for shot, path in enumerate(paths):
        write_labscript(
            path, shot, {"side": {f"absorption/{role}": stack[shot] for role, stack in frames.items()}}
        )
    routine = Path(__file__).parents[1] / "examples" / "lyse_routine.py"
    subprocess.run([sys.executable, "-c", DRIVER, routine, *paths], check=True, timeout=120)
    with h5py.File(paths[-2]) as file:
        saved = dict(file["results/eigenshot"].attrs)
    assert saved["phase"] == pytest.approx(run.truth["phase"][12], abs=0.3)
    assert saved["population"] < 0 < saved["summed_density"]
