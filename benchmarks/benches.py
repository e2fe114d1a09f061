"""Optical benches drawn at random, with the true measures of their shots. The tests use them too."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage

import eigenshot as es

PROFILES = ["gaussian", "thomas-fermi", "bimodal", "flat", "ring"]


class Bench(NamedTuple):
    frames: dict
    truth: pd.DataFrame
    settings: dict


def true_measures(densities):
    row, column = np.indices(densities.shape[1:])
    number = densities.sum(axis=(1, 2), dtype=float)

    def mean(values):
        return np.sum(densities * values, axis=(1, 2)) / number

    rows, columns = mean(row), mean(column)
    tall, wide = mean(row**2) - rows**2, mean(column**2) - columns**2
    angle = np.arctan2(2 * (mean(row * column) - rows * columns), wide - tall) / 2
    values = number, rows, columns, np.sqrt(tall), np.sqrt(wide), angle
    names = "summed_density", "centre_row", "centre_column", "width_row", "width_column", "angle"
    return pd.DataFrame(dict(zip(names, values, strict=True)))


def random_bench(seed, shots=None):
    """One to three clouds of any shape, in a beam that is wide or narrow, bright or dim, on a camera with defects."""
    rng = np.random.default_rng(seed)

    def between(low, high):
        return np.exp(rng.uniform(np.log(low), np.log(high)))

    shots, count = (
        shots or int(rng.choice([1, 3, 12, 30, 60], p=[0.1, 0.1, 0.3, 0.3, 0.2])),
        rng.integers(1, 4),
    )
    shape = rng.integers(80, 140), rng.integers(140, 220)
    radius = between(5, min(shape[0] / 5, shape[1] / (4.2 * count + 1)))
    scene = {
        "shape": shape,
        "ports": [(rng.uniform(-4, 4), 4 * radius * (port - (count - 1) / 2)) for port in range(count)],
        "radii": radius
        * np.array([rng.uniform(0.6, 0.85), 1])
        * rng.normal(1, rng.choice([0, 0.03]), (shots, 2)),
        "angle": rng.uniform(-0.6, 0.6),
        "profile": str(rng.choice(PROFILES)),
        "peak": between(0.3, 2) * count**0.5,
        "visibility": rng.uniform(0, 0.6),
        "number_noise": between(0.01, 0.15),
        "jitter": rng.choice([0.3, 1, 3]) * np.ones(2),
    }
    gain = between(0.3, 4)
    camera = {
        "counts": gain * between(500, 4000),
        "gain": gain,
        "read_noise": gain * between(2, 10),
        "waist": shape[1] * rng.uniform(0.5, 1.5),
        "speckle": rng.uniform(0, 0.2),
        "fringes": rng.uniform(0, 0.15),
        "flicker": rng.uniform(0, 0.05),
        "blur": rng.uniform(0.5, 1.2),
        "hits": rng.choice([0, 0.2]),
        "hot_pixels": rng.choice([0, 5]),
    }
    run = es.simulate(shots, seed=seed, halo=0, **scene)
    truth = true_measures(ndimage.gaussian_filter(run.clean, (0, camera["blur"], camera["blur"])))
    return Bench(run.frames(seed=seed, **camera), truth, scene | camera)


def pulls(table, truth):
    """Each value's distance from the truth, in its stated errors."""
    misses = table[truth.columns] - truth
    misses["angle"] = (misses["angle"] + np.pi / 2) % np.pi - np.pi / 2
    return misses / table[[f"{name}_error" for name in truth]].to_numpy()
