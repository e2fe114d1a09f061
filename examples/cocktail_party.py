"""Two talkers and two microphones in a room: `python examples/cocktail_party.py [STEREO.wav]`."""

import sys

import numpy as np
import soundfile
from scipy.signal import fftconvolve

import eigenshot as es

if len(sys.argv) > 1:
    recording, rate = soundfile.read(sys.argv[1])
else:  # bursts of noise stand in for speech, and each reaches each microphone with echoes of its own
    rng, rate = np.random.default_rng(0), 16_000
    talkers = (
        rng.standard_normal((2, 1, 160_000)) * rng.exponential(size=(2, 1, 50)).repeat(3200, axis=2) ** 2
    )
    echoes = rng.standard_normal((2, 2, 200)) * np.exp(-np.arange(200) / 40)
    recording = fftconvolve(talkers, echoes, axes=2).sum(axis=0).T

result = es.iva(recording)
for index, talker in enumerate(result.sources.T):
    soundfile.write(f"talker_{index}.wav", 0.9 * talker / abs(talker).max(), rate)
print("Wrote", result.sources.shape[1], "talkers, as heard at the first microphone.")
