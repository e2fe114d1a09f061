"""The peer of `eigenshot analyze`: a lab's own script. `python notebook.py FOLDER PICTURE`."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import tifffile
from sklearn.decomposition import PCA, FastICA

folder = Path(sys.argv[1])
stacks = {
    role: tifffile.imread(sorted(folder.glob(role + "*"))).astype("f4") for role in ("Image", "Probe", "Back")
}
shots, rows, columns = stacks["Back"].shape
shadow, light = ((stacks[role] - stacks["Back"]).reshape(shots, -1) for role in ("Image", "Probe"))
del stacks

row, column = np.indices((rows, columns)).reshape(2, -1)
margin = (row < 0.3 * rows) | (column < 0.3 * columns)  # drawn by eye, clear of the atoms
amounts, *_ = np.linalg.lstsq(light[:, margin].T, shadow[:, margin].T)
density = np.log(np.maximum(amounts.T @ light, 1) / np.maximum(shadow, 1))

principal = PCA(4, random_state=0).fit(density)
independent = FastICA(4, random_state=0).fit(principal.transform(density))
patterns = independent.mixing_.T @ principal.components_
weights = independent.transform(principal.transform(density))
figure, axes = plt.subplots(4, 2)
for index in range(4):
    axes[index, 0].imshow(patterns[index].reshape(rows, columns))
    axes[index, 1].plot(weights[:, index])
figure.savefig(sys.argv[2])
