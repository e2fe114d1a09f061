"""One picture for each kind of interferometer in the manual: `python examples/interferometers.py [FOLDER]`."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import eigenshot as es

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
applied = np.linspace(0, 4 * np.pi, 60)


def picture(name, run, result, *panels):
    """One shot, and two panels of the report."""
    figure, (first, *others) = plt.subplots(1, 3, figsize=(10, 2.5), layout="constrained")
    first.imshow(run.images[4])
    first.set_title("One shot")
    for axes, panel in zip(others, panels, strict=True):
        result.plot(panel, axes).set_title(panel, pad=20)
    figure.savefig(folder / f"{name}.png", dpi=80)
    print(folder / f"{name}.png")


run = es.simulate(60, phase=applied)
scan = es.phase(run.images, scan=applied)
picture("ports", run, scan, "Fringe", "Residual")

run = es.simulate(60, dephasing=3)
picture("dephased", run, es.phase(run.images), "Phase across the clouds, rad", "Phase")

run = es.simulate(60, shape=(48, 96), ports=[(0, -12), (0, 12)], profile="gaussian", visibility=0.6, halo=0)
picture("overlap", run, es.phase(run.images), "Fraction", "Histogram")

run = es.simulate(
    60, shape=(72, 96), ports=[(0, 0)], radii=(24, 32), shear=(0.1, 0.5), aberration=2, phase=applied
)
picture("shear", run, es.phase(run.images), "Wavefront without the carrier, rad", "Phase")

run = es.simulate(128, phase=np.random.default_rng(0).normal(np.pi / 2, 0.03, 128))
picture("locked", run, es.phase(run.images, basis=scan), "Phase", "Allan deviation")
