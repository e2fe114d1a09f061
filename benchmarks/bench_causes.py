"""The search for drivers, and the report of a long run."""

import shutil
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from harness import Row, timed

import eigenshot as es
from eigenshot.physics.causes.drivers import find_links
from eigenshot.physics.causes.parameters import parameters_of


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
    with TemporaryDirectory() as folder:
        report = result.save(folder) / "report.html"
        yield Row("Size of the report", report.stat().st_size / 1e6, "MB")
        if chromium := shutil.which("chromium"):
            from playwright.sync_api import sync_playwright

            with sync_playwright() as playwright:
                page = playwright.chromium.launch(executable_path=chromium).new_page()
                spent, _ = timed(lambda: (page.goto(report.as_uri()), page.wait_for_selector(".main-svg")), 1)
                yield Row("Until its first figure shows in Chromium", spent, "ms")
