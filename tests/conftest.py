import shutil
import sys
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

import eigenshot as es
from eigenshot.cli.app import main

matplotlib.use("agg")
settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """Other labs' files, which are not part of the project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data is absent")
    return folder


@pytest.fixture(scope="session")
def cloud():
    return es.simulate(12, shape=(48, 72), ports=[(3, -8)], radii=(8, 11), halo=0, number_noise=0.2)


@pytest.fixture
def frames(cloud):
    return cloud.frames()


@pytest.fixture(scope="session")
def analysis():
    run = es.simulate(60, shape=(40, 96), ports=[(0, 0), (0, -28), (0, 28)], radii=(8, 10), halo=0)
    frames = run.frames()
    frames["atoms"][7] = frames["dark"][7]
    table = {"coil": run.truth["shift_row"], "=note <b>": ["<script>alert(1)</script>", "@é"] * 30}
    return es.analyze(es.load(frames, table=table))


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield (launched := playwright.chromium.launch(executable_path=chromium))
        launched.close()


@pytest.fixture
def browser_page(browser):
    """A page of headless Chromium. Any console error or outside request fails the test."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 720}), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    page.on(
        "request",
        lambda request: (
            request.url.startswith(("file:", "data:", "blob:", "http://127.0.0.1"))
            or faults.append(request.url)
        ),
    )
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def command(monkeypatch, capsys):
    """Run the command line. Returns the exit status, and what went to stdout and stderr."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["eigenshot", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
