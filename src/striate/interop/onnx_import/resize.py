"""Resize, the Upsample of earlier opsets, and sampling on a grid."""

import math
from typing import Any

import numpy as np

from striate import functional
from striate.errors import StriateError
from striate.functional.resizing import COORDINATES, CUBIC_COEFFICIENT, ROUNDINGS
from striate.graph import Node, as_node, is_open, where
from striate.graph.shapes import plain, resolve_axes
from striate.interop.onnx_import import limits
from striate.interop.onnx_import.calls import Call, Tensor, floats, rule
from striate.interop.operators import sampling
from striate.nn.transposes import channels_first, channels_last

_CROP = "tf_crop_and_resize"
_NUMBERS_A_CELL = 64  # of an axis, for its taps and their weights


@rule("Resize", "Upsample")
def _resize(call: Call, x: Tensor, *given: Tensor | None) -> Node:
    if call.opset < 11:
        given = None, *given  # there was no region
    region, scales, sizes = (*given, None, None, None)[:3]  # each is optional
    axes = resolve_axes(call.option("axes", None), x.ndim)
    lengths, factors = _target(call, x, axes, scales, sizes)
    shape = [plain(length) for length in x.shape]  # the result's, before it is made whole
    for axis in axes:
        if lengths:
            shape[axis] = plain(lengths[axis])
        elif factors[axis] != 1:
            shape[axis] *= factors[axis]
    changed = [axis for axis in axes if factors.get(axis, 1) != 1 or shape[axis] != plain(x.shape[axis])]
    if any(is_open(x.shape[axis]) for axis in changed) or np.float32(min(shape)) < 1:
        raise StriateError("it cannot resize the batch, or to less than one cell")
    limits.check_tensor([math.ceil(length) for length in shape])
    call.store.spend(_NUMBERS_A_CELL * sum(plain(x.shape[axis]) + math.ceil(shape[axis]) for axis in changed))

    if call.option("coordinate_transformation_mode", "") == _CROP:
        return _cropped(call, floats(x), axes, region, [int(np.float32(length)) for length in shape[2:]])
    is_of_space = 3 <= x.ndim <= 5 and min(changed, default=2) >= 2
    moved = list(range(2, x.ndim)) if is_of_space else changed
    options = _options(call, shrinks=any(shape[axis] < plain(x.shape[axis]) for axis in changed))
    if lengths:
        options["size"] = [lengths.get(axis, x.shape[axis]) for axis in moved]
    if factors:
        options["scale"] = [factors.get(axis, 1.0) for axis in moved]
    if is_of_space:
        return channels_first(functional.resize(channels_last(as_node(x)), **options))
    return _resized_along(as_node(x), moved, options) if moved else as_node(x)


def _target(
    call: Call, x: Tensor, axes: tuple[int, ...], scales: Tensor | None, sizes: Tensor | None
) -> tuple[dict[int, int], dict[int, float]]:
    """The new lengths and the scales, by axis. Only an aspect ratio that is kept sets both."""
    if sizes is None or not sizes.size:
        return {}, dict(zip(axes, map(float, call.option("scales", given=scales)), strict=True))
    lengths = dict(zip(axes, call.option("sizes", given=sizes), strict=True))
    if is_open(x.shape[0]) and plain(lengths.get(0)) == call.fixed_batch:
        lengths[0] = x.shape[0]
    policy = call.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    if policy == "stretch":
        return lengths, {}
    ratios = [int(length) / int(x.shape[axis]) for axis, length in lengths.items()]
    scale = min(ratios) if policy == "not_larger" else max(ratios)
    return {axis: math.floor(scale * int(x.shape[axis]) + 0.5) for axis in axes}, dict.fromkeys(axes, scale)


def _resized_along(x: Node, axes: list[int], options: dict[str, Any]) -> Node:
    """Any axes serve as space, as in files that keep their channels last. The others become the batch."""
    last = range(x.ndim - len(axes), x.ndim)
    moved = functional.moveaxis(x, axes, last)
    others, space = moved.shape[: last.start], moved.shape[last.start :]
    resized = functional.resize(moved.reshape(math.prod(others), *space, 1), **options)
    return functional.moveaxis(resized.reshape(*others, *resized.shape[1:-1]), last, axes)


def _options(call: Call, *, shrinks: bool) -> dict[str, Any]:
    mode = call.choice("mode", "nearest", "linear", "cubic")
    if call.opset < 11:
        return {"mode": mode, "coordinates": "asymmetric", "rounding": "ceil" if shrinks else "floor"}
    return {
        "mode": mode,
        "coordinates": call.choice("coordinate_transformation_mode", *COORDINATES, _CROP),
        "rounding": call.choice("nearest_mode", *dict.fromkeys(["round_prefer_floor", *ROUNDINGS])),
        "antialias": bool(call.option("antialias", 0)),
        "cubic_coefficient": call.number("cubic_coeff_a", CUBIC_COEFFICIENT),
        "exclude_outside": bool(call.option("exclude_outside", 0)),
    }


def _cropped(call: Call, x: Node, axes: tuple[int, ...], region: Tensor | None, space: list[int]) -> Node:
    """A region, given as fractions of each axis, resized so that its corners lie on the outer cells."""
    options, fractions = _options(call, shrinks=False), call.option("roi", given=region)
    spans = dict(zip(axes, zip(fractions[: len(axes)], fractions[len(axes) :], strict=True), strict=True))
    if options["antialias"] or options["exclude_outside"] or {spans.get(0), spans.get(1)} - {None, (0, 1)}:
        raise StriateError(f"{_CROP} crops only space, and without antialias or exclude_outside")
    coordinates, is_inside = [], as_node(True)
    for axis, new in enumerate(space, 2):
        (start, end), last = spans.get(axis, (0, 1)), int(x.shape[axis]) - 1
        cells = last * (np.linspace(start, end, new) if new > 1 else np.array([(start + end) / 2]))
        cells = cells.astype(np.float32).reshape(new, *(1,) * (x.ndim - axis - 1))
        is_inside = is_inside & ((cells >= 0) & (cells <= last))
        cells = ROUNDINGS[options["rounding"]](cells) if options["mode"] == "nearest" else cells
        coordinates.append(as_node(cells.reshape(*(1,) * (axis - 1), *cells.shape, 1)))
    y = sampling.sample(
        x, coordinates, options["mode"], "border", cubic_coefficient=options["cubic_coefficient"]
    )
    return where(is_inside, y, call.number("extrapolation_value", 0.0))


@rule("AffineGrid")
def _affine_grid(call: Call, theta: Tensor, given: Tensor) -> Node:
    _, _, *space = call.option("size", given=given)
    if any(map(is_open, space)):
        raise StriateError("a grid cannot be as long as the batch")
    limits.check_tensor(space)
    call.store.spend(sum(map(plain, space)))
    return sampling.affine_grid(floats(theta), space, align_corners=bool(call.option("align_corners", 0)))


@rule("GridSample")
def _grid_sample(call: Call, x: Tensor, grid: Tensor) -> Node:
    limits.check_count(x.ndim, 5, "axes to sample")
    mode = call.choice("mode", *sampling.MODES, "bilinear", "bicubic").removeprefix("bi")  # before opset 20
    padding, aligned = call.choice("padding_mode", *sampling.PADDINGS), bool(call.option("align_corners", 0))
    return sampling.grid_sample(floats(x), floats(grid), mode, padding, align_corners=aligned)
