import numpy as np
import pytest

import eigenshot as es


def draw_everything(page, folder):
    page.goto((folder / "report.html").as_uri())
    for plot in page.locator("section .plot").all():
        plot.scroll_into_view_if_needed()
        plot.locator(".main-svg").first.wait_for()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_any_weight_against_any_parameter_and_a_click_on_a_shot(browser_page, analysis, tmp_path, scheme):
    page = browser_page
    page.emulate_media(color_scheme=scheme)
    draw_everything(page, analysis.save(tmp_path))
    assert "depends on coil" in page.inner_text(".findings")

    page.select_option("#across", label="=note <b>")
    page.locator("#scatter .xtick", has_text="<script>alert(1)</script>").wait_for()
    page.select_option("#across", label="coil")
    np.testing.assert_allclose(page.evaluate("scatter.data[0].x"), analysis.run.table["coil"], atol=1e-5)

    page.locator("#scatter .point").first.click(force=True)
    page.locator("#viewer .hm").last.wait_for(state="attached")
    shot = int(page.inner_text("#viewer h3").split()[1].rstrip(":"))
    np.testing.assert_allclose(
        page.evaluate("viewer.querySelector('.plot').data[0].z"), analysis.shots.images[shot], atol=2e-3
    )

    page.click("#viewer button")
    page.hover("#scatter")
    with page.expect_download() as download:
        page.locator("#scatter .modebar-btn").first.click()
    assert download.value.path().read_text("utf-8").startswith("<svg")


def test_the_phase_report(browser_page, tmp_path):
    scan = np.linspace(0, 9, 40)
    draw_everything(
        browser_page,
        es.phase(es.simulate(40, dephasing=2, phase=scan).images, scan=scan, fit="gaussian").save(tmp_path),
    )
    assert "full circle" in browser_page.inner_text(".findings")


def test_a_thousand_shots_stay_under_15_megabytes(tmp_path):
    run = es.simulate(1000, halo_noise=0.3, fringes=0.02)
    table = {
        f"setting_{index}": column
        for index, column in enumerate(np.random.default_rng(1).random((500, 1000)))
    }
    assert (es.analyze(run.images, table=table).save(tmp_path) / "report.html").stat().st_size < 15e6
