from dataclasses import replace
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pytest

import eigenshot as es
from eigenshot.report.html import render
from eigenshot.report.page import with_error
from eigenshot.report.pages import page_of


@pytest.fixture(scope="module")
def phase():
    return es.phase(es.simulate(30).images, scan=1e-4 * np.arange(1, 31), fit="gaussian")


def test_the_report_marks_unstable_components_and_lists_failed_shots(analysis):
    page = page_of(analysis)
    doubts = {panel.title: panel.doubt for section in page.sections for panel in section.panels}
    assert [not doubts[f"PC {i}"] for i in range(len(analysis.pca.variances))] == list(
        analysis.pca_stability.stable
    )
    html = render(page).decode()
    assert "no light in its atoms frame" in html
    assert "<script>alert" not in html


def test_pure_noise_is_reported_as_such():
    result = es.analyze(np.random.default_rng(0).standard_normal((30, 20, 25)))
    assert "Nothing varied" in result._repr_html_()


def test_the_figure_shows_the_components(analysis):
    figure = analysis.pca.plot()
    figure.canvas.draw()
    shown = {axes.get_title(): axes for axes in figure.axes}
    np.testing.assert_array_equal(shown["PC 0"].images[0].get_array(), analysis.pca.components[0])
    assert sum(shown["PC 0"].images[0].get_clim()) == 0
    plt.close(figure)


def test_one_panel_is_drawn_into_given_axes_in_the_callers_style(analysis):
    with plt.rc_context({"font.size": 7}):
        figure, axes = plt.subplots(figsize=(3.4, 2.4))
        assert analysis.plot("Mode 1/Weights", axes) is axes
    np.testing.assert_array_equal(axes.lines[0].get_ydata(), analysis.modes.weights[:, 1])
    assert figure.axes == [axes] and axes.get_title() == "" and axes.xaxis.label.get_size() == 7
    plt.close(figure)
    image = analysis.plot("Mode 0").images[0]
    np.testing.assert_array_equal(image.get_array(), analysis.modes.components[0])
    plt.close(image.figure)
    with pytest.raises(es.EigenshotError, match="did you mean 'Mode 1/Weights'"):
        analysis.plot("Mode 1/weight")
    with pytest.raises(es.EigenshotError, match="give its name too"):
        analysis.plot(ax=axes)


def test_every_panel_has_a_name_of_its_own(analysis, phase):
    for result in (analysis, analysis.ica, analysis.pca_stability, phase, phase.peaks):
        rows = [panel for section in page_of(result).sections for panel in section.panels]
        assert len(result.panel_names()) == sum(len(panel.figures) + len(panel.more) for panel in rows)


def test_a_legend_covers_neither_the_data_nor_the_title(phase):
    figure = phase.plot()
    figure.canvas.draw()
    with_legend = [axes for axes in figure.axes if axes.get_legend()]
    assert with_legend
    for axes in with_legend:
        box = axes.get_legend().get_window_extent()
        assert axes.bbox.y1 - 1 <= box.y0 and box.y1 <= axes.title.get_window_extent().y0 + 1
    plt.close(figure)


def test_tick_labels_of_a_scan_in_seconds_stay_apart(phase):
    with plt.rc_context({"font.size": 8}):
        figure, fringe = plt.subplots(figsize=(3.1, 2.3), layout="constrained")
        phase.plot("Fringe", fringe)
        figure.canvas.draw()
        boxes = [label.get_window_extent() for label in fringe.get_xticklabels()]
    assert all(right.x0 - left.x1 > left.height for left, right in pairwise(boxes))
    plt.close(figure)


def test_a_doubt_names_what_it_is_about(phase):
    """The live page lists the findings on the phase and on the calibration together."""
    doubted = replace(phase, doubts=("the ports overlap",))
    assert page_of(doubted).findings[0].text == "Don't trust the phase: the ports overlap."


def test_a_mode_is_titled_as_in_its_sentence_and_new_shots_get_their_own_rms():
    def moved(pixels):
        shift = np.outer(np.resize([-pixels, pixels], 30), (0.6, 0.8))
        return es.simulate(30, shape=(48, 64), ports=[(0, 0)], halo=0, jitter=(0, 0), shift=shift).images

    saved = es.analyze(moved(1))
    anchor = f"mode{saved.labels.index('shift')}"
    before, after = (
        next(
            panel
            for section in page_of(result).sections
            for panel in section.panels
            if panel.anchor == anchor
        )
        for result in (saved, es.apply(saved, moved(0.3)))
    )
    assert before.title == "shift" and "rms diagonally" in before.text
    assert any("pixels rms diagonally" in finding.text for finding in page_of(saved).findings)
    assert after.text.startswith("These shots: 0.3") and "The saved run: 1.0 pixels" in after.text


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (11957, 1247, "12000 ± 1200"),
        (8.2812e7, 1.6e6, "(8.28 ± 0.16)e7"),
        (-0.12345, 0.0021, "-0.1235 ± 0.0021"),
        (3.2e-9, 4.1e-10, "(3.20 ± 0.41)e-9"),
        (6834682610.904, 0.25, "6834682610.90 ± 0.25"),
    ],
)
def test_a_value_is_rounded_to_its_error(value, error, text):
    assert with_error(value, error) == text
