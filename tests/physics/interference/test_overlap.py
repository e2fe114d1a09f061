import numpy as np
import pytest
from helpers import rms

import eigenshot as es


@pytest.mark.parametrize(
    ("steps", "widths", "halo"),
    [((-0.5, 0.5), 3, 0), ((-0.5, 0.5), 4, 0.1), ((0, -1, 1), 3.2, 0), ((0, -1, 1), 4.5, 0.1)],
)
def test_ports_that_overlap_are_unmixed(steps, widths, halo):
    ports = np.outer(steps, [0, widths * 16 / 5**0.5])
    run = es.simulate(
        100, ports=ports, radii=(14, 16), profile="gaussian", visibility=0.6, halo=halo, jitter=(0.5, 0.5)
    )
    result = es.phase(run.images, reference=tuple(run.port_centres[0]))
    assert result.trusted and result.overlap > 0
    assert abs(result.visibility - 0.6) < min(0.015, 4 * result.visibility_error)
    assert rms(result.fraction - run.truth["fraction"]) < 0.008
    assert np.sort(result.port_centres[:, 1]) == pytest.approx(np.sort(run.port_centres[:, 1]), abs=0.5)


def test_boxes_that_touch_leave_room_for_the_halo():
    boxes = [{"columns": span} for span in ([0, 68], [68, 124], [124, 192])]
    assert es.phase(es.simulate(60).images, ports=boxes).visibility == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("amplitude", [1, 4, 7])
def test_one_cloud_that_sloshes_is_not_two_that_overlap(amplitude):
    shift = np.outer(amplitude * np.cos(np.arange(60)), [0, 1])
    assert not es.phase(
        es.simulate(60, ports=[(0, 0)], profile="gaussian", shift=shift, halo=0).images
    ).detected


PAIR = {
    "shape": (48, 128),
    "radii": (13, 13),
    "profile": "gaussian",
    "visibility": 0.8,
    "halo": 0,
    "noise": 0.02,
}


@pytest.mark.parametrize("widths", [3, 4])
def test_a_parasite_that_touches_a_port_is_left_out(widths):
    place = 22 - widths * 13 / 5**0.5
    run = es.simulate(60, ports=[(0, -34), (0, 22)], parasite=(0, place, 0.3), jitter=(0.3, 0), **PAIR)
    result = es.phase(run.images)
    assert result.trusted and result.visibility == pytest.approx(0.8, abs=0.015)
    assert result.parasitic_centres == pytest.approx(np.array([[23.5, 63.5 + place]]), abs=1.5)


@pytest.mark.parametrize("place", [50, 54, 58])
def test_a_port_at_the_edge_widens_the_errors_or_is_doubted(place):
    run = es.simulate(60, ports=[(0, -14), (0, place)], **PAIR)
    result = es.phase(run.images, reference=tuple(run.port_centres[0]))
    misses = result.phase - np.arccos(np.cos(run.truth["phase"]))
    assert rms(misses) < 1.5 * rms(result.phase_error) and result.trusted == (place < 58)


def test_the_arc_that_blur_makes_of_a_folded_phase_is_no_circle():
    ports = {
        "ports": [(4.63477854, -2.42410475), (-4.63477854, 2.42410475)],
        "radii": (6.89637247, 5.90559521),
    }
    clouds = {"profile": "gaussian", "angle": -1.0888988950443395, "visibility": 0.877595841136121}
    day = {"jitter": (1.0106011061051248, 0), "number_noise": 0.0495629722935297, "halo": 0, "halo_noise": 0}
    light = {
        "fringes": 0.012035104980023768,
        "fringe_period": 26.997775384873467,
        "noise": 0.014069432987001541,
    }
    run = es.simulate(
        200, seed=3138, shape=(64, 53), blur=0.5021109696615971, **ports, **clouds, **day, **light
    )
    result = es.phase(es.load(run.frames(seed=3138, blur=0.6, speckle=0.05)))
    assert not result.full_circle and result.visibility == pytest.approx(0.878, abs=0.03)
