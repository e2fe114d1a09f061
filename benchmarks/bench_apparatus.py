"""`es.phase` on 200 apparatus and conditions drawn at random, beside box sums that are told the geometry.

The error is that of the fraction after a straight-line fit to the truth, over the truth's spread.
"""

import numpy as np
from harness import Row

import eigenshot as es

PROFILES = ("thomas-fermi", "gaussian", "flat", "ring", "bimodal")


def draw(seed):
    """The arguments of `es.simulate` for one apparatus on one day."""
    rng = np.random.default_rng(seed)

    def sometimes(low, high, chance=0.5):
        return rng.uniform(low, high) * (rng.random() < chance)

    across = np.exp(rng.uniform(np.log(4), np.log(18)))
    radii = np.array([across, across * np.exp(rng.uniform(-0.4, 0.8))])
    tilt = sometimes(-np.pi / 2, np.pi / 2, 0.7)
    steps = [(-0.5, 0.5), (0, -1, 1), (0, -1, 1), (0, -1, 1, -2, 2)][rng.integers(4)]
    ports = np.outer(steps, [np.sin(tilt), np.cos(tilt)]) * radii[1] * rng.uniform(2.6, 5)
    room = 2 * abs(ports).max(axis=0) + radii.max() * rng.uniform(3.5, 8, 2)
    return {
        "shots": int(rng.choice([30, 60, 100, 200])),
        "seed": seed,
        "shape": tuple(int(side) for side in room),
        "ports": ports + rng.uniform(-0.3, 0.3, 2) * across,
        "radii": radii,
        "angle": tilt,
        "profile": PROFILES[rng.choice(5, p=[0.4, 0.3, 0.1, 0.1, 0.1])],
        "visibility": rng.uniform(0.4, 1),
        "dephasing": sometimes(0.2, 3.5, 0.4),
        "number_noise": rng.uniform(0.02, 0.2),
        "jitter": (across * rng.uniform(0, 0.15), radii[1] * sometimes(0, 0.1)),
        "halo": sometimes(0.02, 0.2, 0.7),
        "halo_noise": sometimes(0.1, 0.5),
        "fringes": sometimes(0.005, 0.04),
        "fringe_period": across * rng.uniform(2, 10),
        "noise": np.exp(rng.uniform(np.log(0.01), np.log(0.06))),
        "blur": sometimes(0.5, 1.2, 0.4),
    }


def box_sums(run, settings):
    offsets = np.indices(run.images.shape[1:]).transpose(1, 2, 0) - run.port_centres[:, None, None]
    sin, cos = np.sin(settings["angle"]), np.cos(settings["angle"])
    boxes = (abs(offsets @ [[cos, sin], [-sin, cos]]) < 1.3 * settings["radii"]).all(axis=-1)
    sums = np.array([run.images[:, box].sum(axis=1) for box in boxes])
    return sums[0] / sums.sum(axis=0)


def error(values, truth):
    return np.sqrt(1 - np.corrcoef(values, truth)[0, 1] ** 2) if np.isfinite(values).all() else 1.0


def compare(seed):
    """Our error, that of box sums, and our result."""
    settings = draw(seed)
    run = es.simulate(**settings)
    result = es.phase(run.images)
    return (
        error(result.fraction, run.truth["fraction"]),
        error(box_sums(run, settings), run.truth["fraction"]),
        result,
    )


def rows(first=1000):
    outcomes = (compare(seed) for seed in range(first, first + 200))
    ours, boxes, trusted = np.array([(*errors, result.trusted) for *errors, result in outcomes]).T
    ratios = (ours / boxes)[trusted == 1]
    yield Row("Median error", np.median(ours), "", "box sums", np.median(boxes))
    yield Row(
        "Error that 9 in 10 stay below", np.quantile(ours, 0.9), "", "box sums", np.quantile(boxes, 0.9)
    )
    yield Row("Worst trusted error, over that of box sums", ratios.max(), "")
    yield Row("Results that say they can't be trusted", 100 * np.mean(1 - trusted), "%")
