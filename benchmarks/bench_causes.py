"""The search for drivers, and the report of a long run."""

import shutil
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from harness import Row, timed
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import curve_fit

import eigenshot as es
from eigenshot.physics.causes.drivers import find_links
from eigenshot.physics.causes.parameters import parameters_of


def false_links(runs=500):
    """Three modes against 20 parameters that are all of one kind. The shot order is a false link only if nothing drifts."""
    rng = np.random.default_rng(2)
    kinds = {
        "white noise": lambda noise: noise,
        "heavy tails": lambda noise: noise / abs(rng.standard_normal(noise.shape)),
        "random walks": lambda noise: noise.cumsum(axis=0),
        "smooth drifts": lambda noise: (
            8 * gaussian_filter1d(rng.standard_normal(noise.shape), 6, axis=0) + 0.3 * noise
        ),
    }
    for index, (name, shaped) in enumerate(kinds.items()):
        alarms = 0
        for _ in range(runs):
            values = shaped(rng.standard_normal((80, 23)))
            found = find_links(values[:, :3], parameters_of(pd.DataFrame(values[:, 3:])))
            alarms += any(index < 2 or not link.in_order for links in found for link in links)
        yield Row(f"Runs of 80 shots with a false link, {name}", 100 * alarms / runs, "%")


def aligned():
    """A Gaussian that sloshes by a width, beside a fit of each shot that starts at its brightest pixel."""
    for side in (128, 256, 512):
        scene = {
            "ports": [(0, 0)],
            "profile": "gaussian",
            "radii": (side / 10, side / 6),
            "angle": 0.3,
            "halo": 0,
        }
        images = es.simulate(100, shape=(side, side), jitter=(side / 16, side / 40), **scene).images
        grid = np.indices((side, side)).reshape(2, -1)

        def gaussian(grid, height, row, column, a, b, c, offset):
            down, across = grid[0] - row, grid[1] - column
            return offset + height * np.exp(-((a * down + b * across) ** 2 + (c * across) ** 2) / 2)

        def fits(images=images, grid=grid, side=side):
            for image in images.reshape(100, -1):
                curve_fit(gaussian, grid, image, [1, *grid[:, image.argmax()], 14 / side, 0, 14 / side, 0])

        ours = timed(lambda images=images: es.analyze(images))[0]
        yield Row(f"Aligned `es.analyze`, 100 shots of {side}²", ours, "ms", "curve_fit", timed(fits, 1)[0])


def rows():
    run = es.simulate(1000, halo_noise=0.3, fringes=0.02)
    table = pd.DataFrame(np.random.default_rng(1).random((1000, 500))).add_prefix("setting_")
    table["setting_0"] += run.truth["shift_row"]
    shots = es.load(run.images, table=table)
    spent, result = timed(lambda: es.analyze(shots), 2)
    yield Row("`es.analyze`, 1,000 shots of 64 × 192 and 500 parameters", spent, "ms")
    spent, _ = timed(lambda: find_links(result.modes.weights, parameters_of(table)))
    yield Row(f"Testing {len(result.labels)} modes against the 500 parameters", spent, "ms")
    yield Row("`es.apply` to the same shots", timed(lambda: es.apply(result, shots))[0], "ms")
    yield from false_links()
    yield from aligned()
    with TemporaryDirectory() as folder:
        report = result.save(folder) / "report.html"
        yield Row("Size of the report", report.stat().st_size / 1e6, "MB")
        if chromium := shutil.which("chromium"):
            from playwright.sync_api import sync_playwright

            with sync_playwright() as playwright:
                page = playwright.chromium.launch(executable_path=chromium).new_page()
                spent, _ = timed(lambda: (page.goto(report.as_uri()), page.wait_for_selector(".main-svg")), 1)
                yield Row("Until its first figure shows in Chromium", spent, "ms")
