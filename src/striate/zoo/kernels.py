"""Hand-designed filters, as weights of shape (height, width, 1, filters) for `st.conv`."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from striate.errors import StriateError
from striate.graph import FLOAT, Array


def kernel(name: str) -> Array:
    """The weights of a named filter, `(height, width, 1, filters)`, for `st.conv`.

    The names are the keys of `KERNELS`: "vertical", "horizontal", "sobel-x", "sobel-y", "scharr-x",
    "scharr-y", "prewitt-x", "prewitt-y", "laplacian", "gaussian" and "gabor".
    """
    if name not in KERNELS:
        raise StriateError(f"there is no kernel named {name!r}; choose from {', '.join(KERNELS)}")
    return KERNELS[name]()


def gaussian(size: int = 5, *, sigma: float | None = None) -> Array:
    """A Gaussian blur, `(size, size, 1, 1)`, whose weights sum to 1. By default sigma is `size / 5`."""
    *_, envelope = _bell(size, size / 5 if sigma is None else sigma)
    return _bank(envelope)


def gabor(
    size: int = 11,
    *,
    orientations: int = 4,
    phases: Sequence[float] = (0, math.pi / 2),
    wavelength: float | None = None,
    sigma: float | None = None,
) -> Array:
    """A bank of Gabor filters, `(size, size, 1, filters)`: each orientation in each phase.

    These waves under a Gaussian bell are the usual model of V1's simple cells. Each filter sums to 0, so that
    it ignores brightness, and has a norm of 1.

    Args:
        orientations: The number of evenly spaced angles. The first finds vertical features.
        phases: In radians. Phase 0 finds lines, and phase pi/2 finds edges.
        wavelength: In pixels. By default, up to 1.5 waves fit the window.
        sigma: The bell's standard deviation, in pixels. By default it is `size / 4`.
    """
    wavelength = max(size / 1.5, 4) if wavelength is None else wavelength
    if size < 3 or orientations < 1 or len(phases) == 0 or not wavelength > 2:
        raise StriateError(
            "a Gabor bank needs a size of 3 or more, an orientation, a phase and a wavelength above 2, "
            f"not {size=}, {orientations=}, {phases=} and {wavelength=}"
        )
    y, x, envelope = _bell(size, size / 4 if sigma is None else sigma)
    filters = []
    for phase in phases:
        for angle in np.arange(orientations) * math.pi / orientations:
            wave = np.cos(2 * math.pi * (x * np.cos(angle) + y * np.sin(angle)) / wavelength - phase)
            balanced = envelope * (wave - (wave * envelope).sum())
            filters.append(balanced / np.linalg.norm(balanced))
    return _bank(*filters)


def _bell(size: int, sigma: float) -> tuple[Array, Array, Array]:
    """Each cell's row and column from the centre, and a Gaussian over them that sums to 1."""
    if size < 1 or not sigma > 0:
        raise StriateError(f"a filter's size and sigma must be positive, not {size} and {sigma}")
    y, x = np.indices((size, size)) - (size - 1) / 2
    bell = np.exp(-(x * x + y * y) / (2 * sigma * sigma))
    return y, x, bell / bell.sum()


def _bank(*filters: ArrayLike) -> Array:
    return np.stack(filters, axis=-1)[:, :, np.newaxis].astype(FLOAT)


def _separable(down: Sequence[int], across: Sequence[int]) -> Callable[[], Array]:
    return lambda: _bank(np.outer(down, across))


# The textbook's two detectors are positive where the image darkens rightwards or downwards. The rest of the
# edge filters are derivatives, positive where it brightens.
KERNELS: dict[str, Callable[[], Array]] = {
    "vertical": _separable([1, 1, 1], [1, 0, -1]),
    "horizontal": _separable([1, 0, -1], [1, 1, 1]),
    "sobel-x": _separable([1, 2, 1], [-1, 0, 1]),
    "sobel-y": _separable([-1, 0, 1], [1, 2, 1]),
    "scharr-x": _separable([3, 10, 3], [-1, 0, 1]),
    "scharr-y": _separable([-1, 0, 1], [3, 10, 3]),
    "prewitt-x": _separable([1, 1, 1], [-1, 0, 1]),
    "prewitt-y": _separable([-1, 0, 1], [1, 1, 1]),
    "laplacian": lambda: _bank([[0, 1, 0], [1, -4, 1], [0, 1, 0]]),
    "gaussian": gaussian,
    "gabor": gabor,
}
