import numpy as np

import eigenshot as es


def test_the_truth_is_what_the_images_hold():
    run = es.simulate(20, halo=0, visibility=0.8)
    total = run.clean.sum(axis=(1, 2))
    np.testing.assert_allclose(
        run.clean[:, :, 70:122].sum(axis=(1, 2)) / total, run.truth["fraction"], atol=1e-4
    )
    np.testing.assert_allclose(run.truth["fraction"], (1 + 0.8 * np.cos(run.truth["phase"])) / 2, atol=1e-6)
    np.testing.assert_allclose(total / run.truth["number"], 2 * np.pi / 5 * 13 * 18, rtol=1e-3)
    np.testing.assert_allclose((run.images - run.clean).std(), 0.03, rtol=0.01)


def test_the_repr_gives_shapes():
    text = repr(es.simulate(3))
    assert "images=<3 × 64 × 192 float32>" in text and len(text) < 200
