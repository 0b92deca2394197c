"""Resize, and the Upsample of earlier opsets."""

import math
from typing import Any

from striate import functional
from striate.errors import StriateError
from striate.functional.resizing import COORDINATES, ROUNDINGS
from striate.graph import Node, is_open
from striate.graph.shapes import plain, resolve_axes
from striate.interop.onnx_import import limits
from striate.interop.onnx_import.calls import Call, Tensor, floats, rule
from striate.nn.transposes import channels_first, channels_last

_ONLY_SPACE = "only axes of space can be resized, and only to one cell or more"


@rule("Resize", "Upsample")
def _resize(call: Call, x: Tensor, *given: Tensor | None) -> Node:
    scales, sizes = (*given, None)[:2] if call.opset < 11 else (*given, None, None)[1:3]
    axes = resolve_axes(call.option("axes", None), x.ndim)
    target: dict[str, Any]
    if sizes is None or not sizes.size:
        by_axis = dict(zip(axes, map(float, call.option("scales", given=scales)), strict=True))
        first, second, *factors = (by_axis.get(axis, 1.0) for axis in range(x.ndim))
        keeps_others, target = first == second == 1, {"scale": factors}
        space = [math.floor(plain(n) * factor) for n, factor in zip(x.shape[2:], factors, strict=True)]
    else:
        call.choice("keep_aspect_ratio_policy", "stretch")
        wanted = dict(zip(axes, call.option("sizes", given=sizes), strict=True))
        batch, channels, *space = (wanted.get(axis, length) for axis, length in enumerate(x.shape))
        keeps_batch = batch == x.shape[0] or (is_open(x.shape[0]) and batch == call.fixed_batch)
        keeps_others, target = keeps_batch and channels == x.shape[1], {"size": space}
    if not keeps_others or min(map(plain, space)) < 1:
        raise StriateError(_ONLY_SPACE)
    limits.check_tensor((x.shape[1], *space))
    call.store.spend(64 * sum(map(plain, (*x.shape[2:], *space))))  # each axis's taps and weights
    shrinks = any(plain(new) < plain(old) for old, new in zip(x.shape[2:], space, strict=True))
    return channels_first(functional.resize(channels_last(floats(x)), **target, **_options(call, shrinks)))


def _options(call: Call, shrinks: bool) -> dict[str, Any]:
    mode = call.choice("mode", "nearest", "linear", "cubic")
    if call.opset < 11:
        return {"mode": mode, "coordinates": "asymmetric", "rounding": "ceil" if shrinks else "floor"}
    return {
        "mode": mode,
        "coordinates": call.choice("coordinate_transformation_mode", *COORDINATES),
        "rounding": call.choice("nearest_mode", *dict.fromkeys(["round_prefer_floor", *ROUNDINGS])),
        "antialias": bool(call.option("antialias", 0)),
        "cubic_coefficient": call.number("cubic_coeff_a", -0.75),
        "exclude_outside": bool(call.option("exclude_outside", 0)),
    }
