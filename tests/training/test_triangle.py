"""The solver that holds half of a symmetric matrix, and the ridge regression on top of it."""

import numpy as np
import pytest

from striate.training import ridge, triangle


@pytest.fixture(autouse=True)
def small_panels(monkeypatch):
    monkeypatch.setattr(triangle, "_PANEL_ROWS", 16)


@pytest.mark.parametrize("size", [1, 16, 75])
def test_it_solves_a_nearly_singular_system_as_numpy_does(size):
    random = np.random.default_rng(0)
    factor, right = random.normal(size=(size, 5)), random.normal(size=(size, 3))
    matrix = factor @ factor.T
    panels = [matrix[rows, : rows.stop].copy() for rows in triangle.panel_rows(size)]
    expected = np.linalg.solve(matrix + 1e-5 * np.eye(size), right)
    np.testing.assert_allclose(triangle.solve(panels, 1e-5, right), expected, atol=1e-7 * abs(expected).max())


@pytest.mark.parametrize("width", [40, 90])
def test_panels_give_the_head_that_one_whole_matrix_gives(width, monkeypatch):
    random = np.random.default_rng(0)
    features, rows = random.normal(size=(80, width)).astype(np.float32), random.permutation(80)[:70]
    aims = features[rows, :2] + random.normal(0, 0.5, (70, 2))
    problem = ridge.Problem(features, rows, aims, random.uniform(0.5, 2, 70), np.zeros(70), [])
    monkeypatch.setattr(ridge, "_ENOUGH_TO_TUNE", 50)

    def losses(outputs, places, places_of_targets):
        return np.square(outputs - aims[places_of_targets]).sum(1)

    in_panels = ridge.solve(problem, losses, 0)
    monkeypatch.setattr(triangle, "_PANEL_ROWS", 100)
    for ours, whole in zip(in_panels, ridge.solve(problem, losses, 0), strict=True):
        np.testing.assert_allclose(ours, whole, atol=1e-4)
    assert np.diag(in_panels[0][:2]).min() > 0.2
