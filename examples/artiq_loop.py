"""Feed `Live` from a scan loop, as an ARTIQ experiment's `run` would on the host: `python examples/artiq_loop.py`.

ARTIQ writes its HDF5 file only when the scan ends, so there are no files to watch until then.
"""

import numpy as np

import eigenshot as es


def take_shot(pulse_time, seed):
    """Stands in for the kernel that runs the sequence, and the camera that returns its three frames."""
    contrast = 0.9 * np.exp(-(((pulse_time - 120.04) / 0.2) ** 2) / 2)
    return es.simulate(1, shape=(80, 224), visibility=contrast, seed=seed).frames(seed=seed)


live = es.Live(window=200)
for count, pulse_time in enumerate(
    np.random.default_rng(0).permutation(np.linspace(119.6, 120.4, 9).repeat(9)), 1
):
    live.add(take_shot(pulse_time, count), {"pulse_time": pulse_time})
    if count % 27 == 0:
        result = live.calibrate(
            "pulse_time"
        )  # in ARTIQ: self.set_dataset("best_time", result.best, broadcast=True)
        print(f"After {count} shots the best time is {result.best:.2f} ± {result.best_error:.3f}")
