import numpy as np
import pytest
from helpers import assert_same
from scipy.signal import fftconvolve

import eigenshot as es


def room(count, channels, length=80_001):
    """What each channel hears of each source, (sources, time, channels)."""
    rng = np.random.default_rng(count)
    loudness = rng.exponential(size=(count, 1, length // 1500 + 1)).repeat(1500, axis=2)[:, :, :length] ** 2
    echoes = rng.standard_normal((count, channels, 24)) * np.exp(-np.arange(24) / 6)
    return fftconvolve(loudness * rng.standard_normal(loudness.shape), echoes, axes=2)[
        :, :, :length
    ].transpose(0, 2, 1)


def decibels(found, wanted):
    return 20 * np.log10(np.std(wanted) / np.std(found - wanted))


@pytest.mark.parametrize(("count", "channels"), [(2, 2), (3, 3), (2, 4)])
def test_sources_come_back_as_heard_at_the_reference(count, channels, tmp_path):
    heard = room(count, channels) * np.geomspace(1, 1e3, channels)
    recording = heard.sum(axis=0) + 5
    result = es.iva(recording, count, frame=512, reference=1)
    assert result.converged and result.sources.shape == (len(recording), count)
    for source in heard:
        match = np.argmax([decibels(found, source[:, 1]) for found in result.sources.T])
        assert decibels(result.sources[:, match], source[:, 1]) > 15
        assert decibels(result.reconstruct(recording, [match])[:, 0], source[:, 0]) > 12
    assert_same(es.open(result.save(tmp_path)), result)


def test_microphones_that_hear_the_same_at_low_frequencies():
    heard = room(4, 4)
    recording = heard.sum(axis=0)
    recording = recording[:, :1] + np.diff(recording, 3, axis=0, prepend=np.zeros((3, 4)))
    sources = es.iva(recording, frame=512).sources
    assert decibels(sources.sum(axis=1), recording[:, 0]) > 30


def test_silence_and_a_copied_channel():
    heard = room(2, 2)
    heard[:, :20_000] = 0
    sources = es.iva(heard.sum(axis=0)[:, [0, 1, 1]], frame=512).sources
    assert sources.shape[1] == 2 and max(decibels(found, heard[0, :, 0]) for found in sources.T) > 15


@pytest.mark.parametrize(
    ("data", "message"),
    [(np.ones(999), "shape"), (np.eye(60, 2), "too few"), (np.full((999, 2), np.nan), "NaN")],
)
def test_bad_input_is_named(data, message):
    with pytest.raises(es.EigenshotError, match=message):
        es.iva(data)


def test_the_frame_follows_the_echo():
    heard = room(2, 2, 170_000)
    dry = es.iva(heard.sum(axis=0))
    heard[0, :, 1] += 0.7 * np.roll(heard[0, :, 1], 1000)
    echoing, fixed = es.iva(heard.sum(axis=0)), es.iva(heard.sum(axis=0), frame=4096)
    ours, theirs = (
        max(decibels(found, heard[1, :, 0]) for found in each.sources.T) for each in (echoing, fixed)
    )
    assert len(echoing.mixing) > 2 * len(dry.mixing) and ours > theirs + 6
