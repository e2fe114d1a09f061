"""The figures of Segal et al. (2010), from simulated shots: `python examples/paper.py [FOLDER]`."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import eigenshot as es

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
plt.rcParams.update({"font.size": 9, "figure.constrained_layout.use": True})


def row_of_images(name, images, titles, signed=()):
    figure, axes = plt.subplots(1, len(images), figsize=(2.6 * len(images), 1.25), squeeze=False)
    for index, (place, image, title) in enumerate(zip(axes[0], images, titles, strict=True)):
        peak = abs(image).max()
        place.imshow(
            image,
            **(
                {"cmap": "RdBu_r", "vmin": -peak, "vmax": peak} if index in signed else {"vmin": 0, "vmax": 1}
            ),
        )
        place.set_title(title)
        place.set_axis_off()
    figure.savefig(folder / f"{name}.png", dpi=110)


def correlations(result, values):
    return abs(np.corrcoef(result.weights.T, values)[-1, :-1])


# Figs. 2 and 3: three phases, and dephasing.
three = es.simulate(3, phase=[0, np.pi / 2, np.pi], visibility=1)
row_of_images("fig2", three.images, ["φ = 0", "φ = π/2", "φ = π"])
row_of_images("fig3", es.simulate(1, phase=np.pi / 2, dephasing=5, peak=1.4).images, ["dephased"])

# Figs. 5 to 7: a run in which the number, the height and the fraction vary about equally.
run = es.simulate(150, visibility=0.4, number_noise=0.2, jitter=(1.3, 0), seed=2)
fraction = run.truth["fraction"]
pca, ica = es.pca(run.images, 3), es.ica(run.images, 3)
terms = [f"{'+ ' * (i > 0)}({weight:.1f}) ×" for i, weight in enumerate(ica.weights[0])]
row_of_images(
    "fig5", [run.images[0], *ica.components, ica.mean], ["one shot =", *terms, "+ mean"], signed=(1, 2, 3)
)
for name, result, prefix in (("fig6", pca, "PC"), ("fig7", ica, "IC")):
    titles = [f"{prefix} {i}: |r| with R is {r:.2f}" for i, r in enumerate(correlations(result, fraction))]
    row_of_images(name, result.components, titles, signed=range(3))

# Fig. 8: ten shots at each of 11 pulse times.
times, best = np.repeat(np.linspace(239.5, 240.5, 11), 10), 240.04
scan = es.simulate(len(times), visibility=0.9 * np.exp(-(((times - best) / 0.17) ** 2) / 2), seed=1)
calibration = es.calibrate(scan.images, times)
figure, axes = plt.subplots(figsize=(4.5, 2.8))
grid = np.linspace(times.min(), times.max(), 200)
axes.plot(calibration.times, calibration.variances, "o", label="variance")
axes.plot(grid, calibration.envelope(grid) ** 2 / 8, label="likelihood")
axes.axvline(best, color="grey", linestyle=":", label="true best time")
axes.set(xlabel="time between pulses in ms", ylabel="variance of R")
axes.legend(frameon=False)
figure.savefig(folder / "fig8.png", dpi=110)

# Fig. 9: the arcsine law, and the weights that follow R best.
figure, axes = plt.subplots(1, 3, figsize=(8, 2.3))
grid = np.linspace(0.01, 0.99, 200)
axes[0].plot(grid, 1 / (np.pi * np.sqrt(grid * (1 - grid))))
axes[0].set(xlabel="R", title="random phase", ylim=0)
for place, result, title in zip(axes[1:], (pca, ica), ("best PC", "best IC"), strict=True):
    place.hist(result.weights[:, correlations(result, fraction).argmax()], 14)
    place.set(xlabel="weight", title=title)
figure.savefig(folder / "fig9.png", dpi=110)

for name, values in {"PCA": correlations(pca, fraction), "ICA": correlations(ica, fraction)}.items():
    print(f"{name}: error {np.sqrt(1 - values.max() ** 2):.3f} of the fraction's spread")
print(f"es.phase: error {np.sqrt(1 - np.corrcoef(es.phase(run.images).fraction, fraction)[0, 1] ** 2):.3f}")
print(f"Largest variance: {1000 * (calibration.times[calibration.variances.argmax()] - best):+.0f} µs off")
print(f"Likelihood: {1000 * (calibration.best - best):+.1f} ± {1000 * calibration.best_error:.1f} µs off")
