"""Solving with a large symmetric matrix, of which only the lower half is ever held.

NumPy's solver needs the whole matrix and a copy of it: four times the memory, and twice the work.
"""

import numpy as np

from striate.graph import Array

_PANEL_ROWS = 512  # enough for products at full speed

# Runs of the matrix's rows, from the top. Each ends with its square on the diagonal.
Panels = list[Array]


def panel_rows(size: int) -> list[slice]:
    return [slice(start, min(start + _PANEL_ROWS, size)) for start in range(0, size, _PANEL_ROWS)]


def solve(panels: Panels, penalty: float, right: Array) -> Array:
    """x, where (matrix + penalty I) x = right, by Gaussian elimination in blocks. It uses up the panels."""
    x = right.astype(np.float64)
    places = [slice(panel.shape[1] - len(panel), panel.shape[1]) for panel in panels]
    for panel, own in zip(panels, places, strict=True):
        panel[:, own][np.diag_indices(len(panel))] += penalty

    for number, own in enumerate(places[:-1]):
        later = panels[number + 1 :]
        below = np.concatenate([panel[:, own] for panel in later])
        multipliers = np.linalg.solve(panels[number][:, own], below.T)
        x[own.stop :] -= multipliers.T @ x[own]
        for panel in later:
            panel[:, own.stop :] -= panel[:, own] @ multipliers[:, : panel.shape[1] - own.stop]

    for panel, own in zip(reversed(panels), reversed(places), strict=True):
        x[own] = np.linalg.solve(panel[:, own], x[own])
        x[: own.start] -= panel[:, : own.start].T @ x[own]
    return x
