"""A mother's and a foetus's heartbeat from skin electrodes: `python examples/foetal_ecg.py [foetal_ecg.dat]`.

The file is that of the DaISy database (L. De Lathauwer, KU Leuven): a column of times and 8 electrodes at 250 Hz.
"""

import sys

import numpy as np
from scipy.signal import find_peaks

import eigenshot as es

RATE = 250
if len(sys.argv) > 1:
    electrodes = np.loadtxt(sys.argv[1])[:, 1:]
else:
    rng, time = np.random.default_rng(0), np.arange(10 * RATE) / RATE
    hearts = np.exp(-((((time[:, None] * [75, 140] / 60) % 1 - 0.5) / 0.03) ** 2)) * [10, 1]
    electrodes = hearts @ rng.standard_normal((2, 8)) + 0.05 * rng.standard_normal((len(time), 8))

for index, source in enumerate(es.ica(electrodes).weights.T):
    gaps = np.diff(find_peaks(abs(source), height=0.55 * abs(source).max(), distance=RATE // 4)[0])
    if len(gaps) > 5 and gaps.std() < 0.1 * gaps.mean():
        print(f"Source {index} beats {60 * RATE / gaps.mean():.0f} times a minute.")
