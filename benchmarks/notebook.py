"""The peer of `eigenshot analyze`: a lab's own script. `python notebook.py FOLDER PICTURE`."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import tifffile
from sklearn.decomposition import PCA, FastICA


def densities(folder):
    image, probe, dark = (
        tifffile.imread(sorted(folder.glob(role + "*"))) for role in ("Image", "Probe", "Back")
    )
    shots, rows, columns = dark.shape
    shadow, light = (np.subtract(frames, dark, dtype="f4").reshape(shots, -1) for frames in (image, probe))
    del image, probe, dark
    row, column = np.indices((rows, columns)).reshape(2, -1)
    margin = (row < 0.3 * rows) | (column < 0.3 * columns)  # drawn by eye, clear of the atoms
    amounts, *_ = np.linalg.lstsq(light[:, margin].T, shadow[:, margin].T)
    return np.log(np.maximum(amounts.T @ light, 1) / np.maximum(shadow, 1)).reshape(shots, rows, columns)


def components(flat):
    principal, independent = PCA(4, random_state=0), FastICA(4, random_state=0)
    weights = independent.fit_transform(principal.fit_transform(flat))
    return independent.mixing_.T @ principal.components_, weights


if __name__ == "__main__":
    density = densities(Path(sys.argv[1]))
    patterns, weights = components(density.reshape(len(density), -1))
    figure, axes = plt.subplots(4, 2)
    for index in range(4):
        axes[index, 0].imshow(patterns[index].reshape(density.shape[1:]))
        axes[index, 1].plot(weights[:, index])
    figure.savefig(sys.argv[2])
