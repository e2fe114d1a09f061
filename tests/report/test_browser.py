import numpy as np
import pytest

import eigenshot as es


def draw_everything(page, folder):
    page.goto((folder / "report.html").as_uri())
    for plot in page.locator(".summary .plot, section .plot").filter(visible=True).all():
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
    drawing = download.value.path().read_text("utf-8")
    assert drawing.startswith("<svg") and "fill: rgb(255, 255, 255)" in drawing and "against coil" in drawing
    assert download.value.suggested_filename.endswith("against-coil.svg")


def test_the_first_screen_and_a_shot_that_was_set_aside(browser_page, tmp_path):
    page, frames = browser_page, es.simulate(30).frames()
    del frames["dark"]
    page.set_viewport_size({"width": 1366, "height": 768})
    draw_everything(page, es.analyze(es.load(frames, exclude=[4])).save(tmp_path))
    page.evaluate("scrollTo(0, 0)")
    assert "no dark frame" in page.inner_text(".banner") and "--frames" in page.inner_text(".banner strong")
    assert (
        "30 shots" in page.title()
        and "in doubt" in page.inner_text(".headlines")
        and "shot 4" in page.inner_text(".findings")
    )
    assert page.evaluate("document.querySelector('.summary').getBoundingClientRect().bottom") < 768
    assert page.evaluate("document.documentElement.scrollHeight") < 4 * 768
    page.click("#shots summary")
    page.click("tr.shot")
    page.locator("#viewer .hm").first.wait_for(state="attached")
    assert page.inner_text("#viewer h3").startswith("Shot 4")

    page.keyboard.press("Escape")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.evaluate(
        "[...document.querySelectorAll('.figures .plot')].every((plot) => plot.querySelector('.trace, .hm'))"
    )


def test_a_shot_of_a_clock_scan_opens_beside_its_chart(browser_page, tmp_path):
    page, detuning = browser_page, np.linspace(-2, 2, 60)
    page.set_viewport_size({"width": 1366, "height": 768})
    result = es.phase(
        es.simulate(60, dephasing=2, phase=3 * detuning).images,
        scan=6834682610.904 + detuning,
        fit="gaussian",
    )
    draw_everything(page, result.save(tmp_path))
    assert "full circle" in page.inner_text(".findings")
    fringe = page.locator("#fringe .plot").nth(1)
    np.testing.assert_allclose(fringe.evaluate("plot => plot.data[0].x"), detuning - 0.096, atol=1e-4)
    assert "6834682611" in fringe.inner_text()

    page.locator("#scatter .point").nth(7).click(force=True)
    page.locator("#viewer .hm").last.wait_for(state="attached")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#viewer h3").startswith("Shot 8")
    assert page.evaluate("scatter.data.at(-1).y") == pytest.approx([result.phase[8]], abs=1e-4)
    assert page.evaluate("scatter.getBoundingClientRect().bottom <= viewer.getBoundingClientRect().top")
    page.keyboard.press("Escape")
    assert page.is_hidden("#viewer")


def test_twelve_ports_have_their_own_colours_and_labels_beside_them(browser_page, tmp_path):
    ports = [(row, column) for row in (-36, 0, 36) for column in (-54, -18, 18, 54)]
    result = es.phase(
        es.simulate(
            30, shape=(120, 160), ports=ports, radii=(8, 8), halo=0, visibility=0.2, middle=0.15, peak=4
        ).images
    )
    draw_everything(browser_page, result.save(tmp_path))
    data, layout = browser_page.locator(".summary .plot").evaluate(
        "plot => [plot.data.slice(-12), plot.layout.annotations]"
    )
    assert len({trace["line"]["color"] for trace in data}) == 12
    assert np.all(result.port_centres[:, 0] - [label["y"] for label in layout] > 6)


def test_the_timing_report_marks_the_best_time(browser_page, tmp_path):
    times = np.repeat(np.arange(236, 245), 8)
    result = es.calibrate(es.simulate(72, visibility=0.9 * np.exp(-(((times - 241) / 3) ** 2))).images, times)
    draw_everything(browser_page, result.save(tmp_path))
    chart = browser_page.locator("#curve .plot").first
    assert chart.evaluate("plot => plot.layout.shapes[0].x0") == pytest.approx(result.best)
    assert "R, the share in port 1" in chart.inner_text()
    chart.locator(".point").first.click(force=True)
    browser_page.locator("#viewer .hm").first.wait_for(state="attached")


def test_ticked_sources_give_a_command_and_long_ones_say_that_they_are_thinned(
    browser_page, command, tmp_path
):
    np.save(tmp_path / "a b.npy", np.random.default_rng(0).laplace(size=(9000, 3)))
    command("separate", tmp_path / "a b.npy", "-o", tmp_path / "out", "--drop", 2)
    draw_everything(browser_page, tmp_path / "out")
    browser_page.locator(".drop").first.check()
    assert browser_page.inner_text("#command").endswith("a b.npy' --drop 0,2")
    assert all(text in browser_page.inner_text("#overview") for text in ("thinned", "source 2 (dropped)"))


def test_a_thousand_shots_stay_under_15_megabytes(tmp_path):
    run = es.simulate(1000, halo_noise=0.3, fringes=0.02)
    table = {
        f"setting_{index}": column
        for index, column in enumerate(np.random.default_rng(1).random((500, 1000)))
    }
    assert (es.analyze(run.images, table=table).save(tmp_path) / "report.html").stat().st_size < 15e6
