"""Samples, feature maps, filters and heat maps as pictures.

In each, a signal is a line plot, an image is itself, and a volume is a row of slices along its first axis.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from striate.data.samples import evenly_spaced
from striate.errors import ShapeError
from striate.graph import Array, describe
from striate.report.canvas import GLOW, GREY, HEAT, SIGNED, cells, colour, grid, plot

MOST_SLICES = 8
MOST_TILES = {1: 24, 2: 64, 3: 8}  # by rank
_PAGE_WIDTH = 880
_OUTLIERS = 0.001  # the fraction of the values at each end
_HEAT_OPACITY = 0.65  # the sample still shows through


def draw(sample: ArrayLike, *, size: int = 224, limits: tuple[float, float] | None = None) -> Image.Image:
    """One `(*space, channels)` sample, from its least value to its greatest, or between `limits`.

    Three channels are red, green and blue. Any other number are averaged, or for a signal plotted together.
    """
    levels, zero = _stretch(_checked(sample), limits)
    if levels.ndim == 2:
        return plot(levels, (2 * size, size // 2), zero=zero)
    return _slices(_natural_colours(levels), size)


def draw_heat(sample: ArrayLike, heat: ArrayLike, *, size: int = 224, least_peak: float = 0.0) -> Image.Image:
    """A heat map of shape `(*space)`, such as one sample's saliency, laid on the sample.

    Its peak is drawn hottest, unless that is below `least_peak`.
    """
    levels, zero = _stretch(_checked(sample))
    warmth = np.nan_to_num(np.asarray(heat, float), posinf=0)
    if warmth.shape != levels.shape[:-1]:
        raise ShapeError(
            f"a sample of shape {describe(levels.shape)} needs a heat map of shape "
            f"{describe(levels.shape[:-1])}, not {describe(warmth.shape)}"
        )
    warmth = warmth / (max(warmth.max(), least_peak) or 1)
    if levels.ndim == 2:
        return plot(levels, (2 * size, size // 2), zero=zero, backdrop=colour(warmth, GLOW))
    grey = colour(levels.mean(-1), GREY)
    return _slices((1 - _HEAT_OPACITY) * grey + _HEAT_OPACITY * colour(warmth, HEAT), size)


def draw_maps(maps: ArrayLike, *, size: int = 64, columns: int | None = None) -> Image.Image:
    """The first channels of one sample's `(*space, channels)` maps, on one scale: red above 0, blue below.

    A vector, such as a dense layer's output, is a strip of cells.
    """
    if np.ndim(maps) == 1:
        strip = colour(_centre(np.nan_to_num(np.asarray(maps, float))), SIGNED)
        return cells(strip[np.newaxis], _PAGE_WIDTH).resize((_PAGE_WIDTH, 24), Image.Resampling.NEAREST)
    values = _checked(maps)
    channels = np.moveaxis(_centre(values[..., : MOST_TILES[values.ndim - 1]]), -1, 0)
    if values.ndim == 2:
        tiles = [plot(channel[:, np.newaxis], (3 * size, size), zero=0.5) for channel in channels]
    else:
        tiles = [_slices(colour(channel, SIGNED), size) for channel in channels]
    is_volume = values.ndim == 4  # each of its tiles is a row of slices already
    return _tiled(tiles, 1 if is_volume and not columns else columns)


def draw_filters(weights: ArrayLike, *, size: int = 48, columns: int | None = None) -> Image.Image:
    """The first filters of `(*window, channels, filters)` weights, each on its own scale with 0 as grey.

    A filter of three channels is drawn in colour. Of any other, only the strongest channel is drawn.
    """
    bank = np.moveaxis(np.atleast_1d(weights), -1, 0)
    tiles = []
    for taps in map(_checked, bank[: MOST_TILES.get(bank.ndim - 2, 1)]):
        if taps.shape[-1] != 3:
            taps = taps[..., [np.square(taps).reshape(-1, taps.shape[-1]).sum(0).argmax()]]
        if taps.ndim == 2:
            tiles.append(plot(_centre(taps), (2 * size, size), zero=0.5))
        else:
            tiles.append(_slices(_natural_colours(_centre(taps)), size))
    return _tiled(tiles, columns)


def _checked(values: ArrayLike) -> Array:
    array = np.asarray(values, float)
    if not 2 <= array.ndim <= 4 or not array.size:
        raise ShapeError(
            f"a picture needs (*space, channels) with 1 to 3 spatial axes, not {describe(array.shape)}"
        )
    return filled(array)


def filled(values: ArrayLike) -> Array:
    """As floats, with what is missing or infinite set to the value nearest zero that the rest span."""
    array = np.asarray(values, float)
    is_finite = np.isfinite(array)
    if is_finite.all():
        return array
    known = array[is_finite]
    return np.where(is_finite, array, np.clip(0, known.min(), known.max()) if known.size else 0)


def usual_range(values: Array) -> Array:
    """The least and the greatest value but for a few. One hot pixel would leave all the others black."""
    return np.quantile(values, [_OUTLIERS, 1 - _OUTLIERS])


def _stretch(values: Array, limits: tuple[float, float] | None = None) -> tuple[Array, float]:
    """The values as levels from 0 to 1, and the level of zero."""
    least, greatest = limits or (values.min(), values.max())
    span = greatest - least or 1
    return (values.clip(least, greatest) - least) / span, -least / span


def _centre(values: Array) -> Array:
    """The values as levels from 0 to 1, with zero in the middle."""
    return 0.5 + 0.5 * values / (np.abs(values).max() or 1)


def _natural_colours(levels: Array) -> Array:
    return levels * 255 if levels.shape[-1] == 3 else colour(levels.mean(-1), GREY)


def _slices(rgb: Array, size: int) -> Image.Image:
    if rgb.ndim == 3:
        return cells(rgb, size)
    chosen = evenly_spaced(len(rgb), MOST_SLICES)
    side = min(size, _PAGE_WIDTH // MOST_SLICES + 4)
    return grid([cells(rgb[index], side) for index in chosen], MOST_SLICES, gap=1)


def _tiled(tiles: list[Image.Image], columns: int | None) -> Image.Image:
    fitting = max(_PAGE_WIDTH // tiles[0].width, 1)
    power_of_two = 2 ** math.floor(math.log2(fitting))  # it leaves no ragged row
    return grid(tiles, columns or power_of_two, gap=6)
