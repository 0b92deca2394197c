"""How a Winograd convolution's patches are cut into bands, and its filters into panels, to fit the cache."""

import math
from itertools import product
from typing import NamedTuple

from striate.codegen import Target
from striate.cpu.integers import ceil_div, round_up
from striate.cpu.ir.sliding import Sliding
from striate.cpu.tuning import FLOAT_BYTES, LONGEST_INT16_BAND, tuning_of
from striate.graph import Shape


class Band(NamedTuple):
    """A box in the grid of patches, whose first axis is the samples."""

    starts: Shape
    counts: Shape


class Panel(NamedTuple):
    """A range of each group's filters."""

    start: int
    width: int


class Division(NamedTuple):
    bands: list[Band]
    panels: list[Panel]
    by_panel: bool  # a thread takes a panel through all bands, as suits large weights, and not the reverse


def divide(
    per_point: Sliding, points: int, slices: int, interleaved: bool, rescales: bool, target: Target
) -> Division:
    """`per_point` is the direct convolution, over the grid of patches, that remains for each point.

    A weight gradient in int16 `rescales` its sums after each band, whose patches share their scales.
    """
    tuning, grid = tuning_of(target), (*per_point.leading, *per_point.space)
    groups, channels, filters = per_point.groups, per_point.channels, per_point.filters
    samples_together = grid[0] if interleaved else 1  # a vector of samples counts as one patch
    patches = math.prod(grid) // samples_together
    weight_bytes = FLOAT_BYTES * points * math.prod(per_point.size) * groups * channels * filters

    weights_dominate = weight_bytes > tuning.huge_weights * target.l2 or patches < tuning.few_patches
    unsliced = slices == 1 and samples_together == 1
    by_panel = unsliced and weights_dominate and filters >= 2 * tuning.panel_filters
    panels = _panels(filters, by_panel, target)
    if by_panel:
        size = LONGEST_INT16_BAND if rescales else tuning.by_panel_band
        return Division(_bands(grid, size, interleaved), panels, by_panel)

    patch_bytes = FLOAT_BYTES * samples_together * points * groups * (channels + panels[0].width)
    weights_stay = weight_bytes < tuning.resident_weights * target.l2
    least = tuning.least_band if weights_stay else tuning.least_streaming_band
    size = max(target.l2 // tuning.bands_in_l2 // patch_bytes, least)
    if rescales:
        size = min(max(size, tuning.least_int16_band), LONGEST_INT16_BAND)
    if slices == 1:  # the bands are then all that threads can share
        count = 2 if patches < tuning.many_patches else tuning.most_bands
        size = min(size, ceil_div(patches, count))
    return Division(_bands(grid, size, interleaved), panels, by_panel)


def _panels(filters: int, by_panel: bool, target: Target) -> list[Panel]:
    width = tuning_of(target).panel_filters
    if by_panel and filters < 4 * width:  # threads share the panels, so there should be four at least
        width //= 2
    if filters <= width + target.lanes:  # one more vector is not worth a panel of its own
        width = filters
    return [Panel(start, min(width, filters - start)) for start in range(0, filters, width)]


def _bands(grid: Shape, size: int, interleaved: bool) -> list[Band]:
    if not interleaved:
        return boxes(grid, size)
    samples, *others = grid
    return [Band((0, *starts), (samples, *counts)) for starts, counts in boxes(tuple(others), size)]


def boxes(grid: Shape, size: int, multiple: int = 1) -> list[Band]:
    """Boxes of about `size` cells. They take the last axes whole, and cut the others evenly.

    The last axis that is longer than one is cut, if at all, at multiples of `multiple`.
    """
    box: list[int] = []
    for length in reversed(grid):
        pieces = max(1, round(length / max(size, 1)))
        box.insert(0, round_up(ceil_div(length, pieces), multiple))
        size //= length
        if length > 1:
            multiple = 1
    bands = []
    for starts in product(*(range(0, length, count) for length, count in zip(grid, box, strict=True))):
        along = zip(starts, box, grid, strict=True)
        bands.append(Band(starts, tuple(min(count, length - start) for start, count, length in along)))
    return bands


def gradient_parts(division: Division, slices: int, target: Target) -> int:
    """The runs of bands whose weight gradients are summed apart, so that threads can share them."""
    if division.by_panel or slices > 1:
        return 1
    tuning = tuning_of(target)
    patches = sum(math.prod(band.counts) for band in division.bands)
    affordable = max(2, patches // tuning.patches_per_part)
    return min(len(division.bands), tuning.most_parts, affordable)
