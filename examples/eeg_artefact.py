"""Take the eye blinks out of an EEG: `python examples/eeg_artefact.py [RECORDING.edf]`."""

import sys

import edfio
import matplotlib.pyplot as plt
import numpy as np

import eigenshot as es

if len(sys.argv) > 1:
    eeg = np.column_stack([signal.data for signal in edfio.read_edf(sys.argv[1]).signals])
else:  # rhythms under blinks that fade from the forehead back
    rng, time = np.random.default_rng(0), np.arange(7680) / 128
    rhythms = np.sin(2 * np.pi * time[:, None] * rng.uniform(4, 20, 7)) + rng.laplace(size=(len(time), 7))
    blinks = np.exp(-(((time[:, None] - rng.uniform(0, 60, 15)) / 0.1) ** 2)).sum(axis=1)
    eeg = 5 * rhythms @ rng.standard_normal((7, 8)) + 150 * np.outer(blinks, 0.6 ** np.arange(8))

result = es.ica(eeg)
blink = int(np.argmax(es.measures.kurtosis(result.weights)))  # rare and large
cleaned = eeg - np.outer(result.weights[:, blink], result.components[blink])

channel = abs(result.components[blink]).argmax()
plt.plot(eeg[:, channel], label="recorded")
plt.plot(cleaned[:, channel], label="cleaned")
plt.legend()
plt.savefig("eeg.png")
print(
    f"Without source {blink}, channel {channel} spans {np.ptp(cleaned[:, channel]):.0f}, down from {np.ptp(eeg[:, channel]):.0f}."
)
