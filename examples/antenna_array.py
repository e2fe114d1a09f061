"""Count three transmitters with a line of antennas, and find their bearings: `python examples/antenna_array.py`."""

import numpy as np

import eigenshot as es

rng = np.random.default_rng(0)
bearings = np.radians([-35, 10, 25])
steering = np.exp(1j * np.pi * np.outer(np.sin(bearings), np.arange(8)))  # half a wavelength apart
symbols = np.exp(2j * np.pi * rng.integers([2, 4, 8], size=(4000, 3)) / [2, 4, 8])  # BPSK, QPSK and 8-PSK
received = symbols @ steering + 0.2 * (rng.standard_normal((4000, 8)) + 1j * rng.standard_normal((4000, 8)))

result = es.ica(received)
steps = np.angle(np.sum(result.components[:, 1:] * result.components[:, :-1].conj(), axis=1))
print("Bearings in degrees:", np.sort(np.degrees(np.arcsin(steps / np.pi))).round().astype(int))
print(f"Noise variance: {result.noise_variance.mean():.3f}")
