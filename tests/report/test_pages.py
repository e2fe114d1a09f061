import matplotlib.pyplot as plt
import numpy as np

import eigenshot as es
from eigenshot.report.html import render
from eigenshot.report.pages import page_of


def test_the_report_marks_unstable_components_and_lists_failed_shots(analysis):
    page = page_of(analysis)
    doubts = {panel.title: panel.doubt for section in page.sections for panel in section.panels}
    assert [not doubts[f"PC {i}"] for i in range(len(analysis.pca.variances))] == list(
        analysis.pca_stability.stable
    )
    html = render(page)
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
