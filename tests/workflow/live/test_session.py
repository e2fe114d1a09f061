import tracemalloc

import numpy as np
import pytest
from helpers import agreement

import eigenshot as es

SMALL = {"shape": (40, 96), "ports": [(0, 0), (0, -28), (0, 28)], "radii": (8, 10), "halo": 0}


@pytest.mark.parametrize("offset", [0, 3000])
def test_it_equals_the_batch_on_its_window(offset):
    images = es.simulate(75, **SMALL).images + np.float32(offset)
    images[50, 3, 3] = np.nan
    live = es.Live(window=30)
    for count, image in enumerate(images, 1):
        live.add(image)
        if count in (5, 30, 31, 60, 75):
            ours, batch = live.pca(3), es.pca(es.load(images[max(0, count - 30) : count]), 3)
            np.testing.assert_allclose(np.sort(ours.variances), np.sort(batch.variances), rtol=1e-4)
            np.testing.assert_allclose(ours.reconstruct(), batch.reconstruct(), atol=3e-3)
            np.testing.assert_allclose(ours.noise_variance, batch.noise_variance, atol=2e-5)
    np.testing.assert_allclose(live.phase().phase, es.phase(es.load(images[45:])).phase, atol=1e-3)


def test_components_keep_their_sign_and_order():
    rng = np.random.default_rng(0)
    patterns = np.linalg.qr(rng.standard_normal((600, 2)))[0].T.reshape(2, 20, 30)
    live, before = es.Live(window=40), None
    for shot in range(160):
        strengths = [5, 20] if shot > 80 else [20, 5]
        live.add(
            np.tensordot(np.multiply(strengths, [(-1) ** shot, (-1) ** (shot // 2)]), patterns, 1)
            + rng.normal(0, 0.01, (20, 30))
        )
        if shot > 10:
            now = live.pca(2).components.reshape(2, -1)
            assert before is None or np.vecdot(now, before).min() > 0.6
            before = now


def test_raw_frames_with_parameters_and_a_failed_shot():
    run = es.simulate(50, **SMALL)
    frames = run.frames()
    frames["probe"][20] = frames["dark"][20]
    live = es.Live()
    rows = [
        live.add({role: stack[i] for role, stack in frames.items()}, {"coil": run.truth["shift_row"][i]})
        for i in range(50)
    ]
    assert [index for index, row in enumerate(rows) if row["set_aside"]] == [20]
    assert rows[-1]["summed_density"] == pytest.approx(run.clean[-1].sum(), rel=0.04)
    assert "coil" in set(live.analyze().drivers["parameter"])
    live.renew()
    np.testing.assert_array_equal(live.shots().images, es.load(frames).images)
    assert "wrong shape" in live.add({role: stack[0, :9] for role, stack in frames.items()})["set_aside"]


def test_measuring_against_a_saved_result(tmp_path):
    live = es.Live(basis=es.analyze(es.simulate(**SMALL).frames()).save(tmp_path))
    run = es.simulate(12, seed=3, **SMALL)
    frames = run.frames(seed=3)
    rows = [live.add({role: stack[i] for role, stack in frames.items()}) for i in range(12)]
    assert agreement([row["population"] for row in rows], run.truth["fraction"]) > 0.98


def test_memory_is_bounded_by_the_window():
    live, rng, held = es.Live(window=10), np.random.default_rng(0), []
    tracemalloc.start()
    for _ in range(3):
        for _ in range(40):
            live.add(rng.standard_normal((100, 120)))
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[2] - held[1] < 5 * 4 * 100 * 120


@pytest.mark.parametrize("shot", [3, "stack.tif[3]"])
def test_keep_and_exclude_pick_the_shot_that_load_would(shot):
    frames = es.simulate(10, shape=(32, 96), radii=(6, 8), ports=[(0, 0)]).frames()
    frames["probe"][3] = frames["dark"][4]  # screening would set it aside
    kept, excluded = es.Live(keep=[shot]), es.Live(exclude=[shot])
    for live in (kept, excluded):
        for index in range(10):
            live.add({role: stack[index] for role, stack in frames.items()}, name=f"stack.tif[{index}]")
    assert kept.batch().run.used.all()
    assert list(excluded.batch().table["set_aside"]) == [""] * 3 + ["excluded"] + [""] * 6


def test_results_are_snapshots_and_where_and_the_table_apply():
    images, log = es.simulate(40, **SMALL).images, {"tof": np.resize([15, 20], 40), "number": np.arange(40)}
    live = es.Live(window=20, table=log, where={"tof": 15})
    rows = [live.add(image) for image in images[:20]]
    earlier = live.analyze()
    before = earlier.without(0)
    rows += [live.add(image) for image in images[20:]]
    np.testing.assert_array_equal(earlier.without(0), before)
    assert list(live.shots().table["number"]) == list(range(20, 40, 2)) and len(live.pca(1).weights) == 10
    assert (
        rows[-1]["set_aside"] == "left out by where" and rows[-2]["number_logged"] == 38 != rows[-2]["number"]
    )


def test_no_failed_shot_raises_not_even_the_first(tmp_path):
    frames, live = es.simulate(6, **SMALL).frames(), es.Live()
    (tmp_path / "empty.h5").touch()
    rows = [live.add(tmp_path / "empty.h5"), live.add(dict.fromkeys(frames, frames["dark"][0]))]
    rows += [live.add({role: stack[shot] for role, stack in frames.items()}) for shot in range(6)]
    assert (
        [bool(row["set_aside"]) for row in rows] == list(~live.shots().run.used) == [True] * 2 + [False] * 6
    )
