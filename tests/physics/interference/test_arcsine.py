import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eigenshot.physics.interference.arcsine import density


@given(st.floats(0, 1), st.floats(0.003, 1))
def test_the_density_has_unit_mass_and_the_right_variance(swing, noise):
    grid = np.linspace(-1, 1, 8001) * (swing + 6 * noise)
    weights = density(grid, swing, noise) * (grid[1] - grid[0])
    assert weights.sum() == pytest.approx(1, abs=0.01)
    assert weights @ grid**2 == pytest.approx(swing**2 / 2 + noise**2, rel=0.02)
