"""Augmenting NumPy arrays at once, by a program of its own, so that each keeps its dtype."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from striate.augment.roles import Boxes, Fixed, Image, Label, Mask, Role, is_float
from striate.errors import StriateError
from striate.graph import INT, UINT8, Array, Cast, Node, Value
from striate.program import compile

if TYPE_CHECKING:
    from striate.augment.augmentation import Augmentation


def on_arrays(augmentation: Augmentation, parts: Sequence[Role], numbers: Value | None) -> list[Array]:
    results = [part.values for part in parts]
    untouched = (Fixed,) if augmentation.mixup else (Fixed, Label)
    changing = {at: part for at, part in enumerate(parts) if not isinstance(part, untouched)}
    arrays = [_for_program(augmentation, part) for part in changing.values()]
    bare_roles = [replace(part, values=None) for part in changing.values()]
    for at, result in zip(changing, _run(augmentation, bare_roles, arrays, numbers), strict=True):
        results[at] = _from_program(augmentation, parts[at], result)
    return results


@compile
def _run(
    augmentation: Augmentation, bare_roles: list[Role], arrays: list[Node], numbers: Node | None
) -> list[Node]:
    parts = [replace(role, values=x) for role, x in zip(bare_roles, arrays, strict=True)]
    return [as_given(x) for x in augmentation.traced(parts, numbers)]


def as_given(x: Node) -> Node:
    """Bytes look like int64 inside a compiled function. This is the value before that widening."""
    is_widened = isinstance(x.op, Cast) and x.dtype == INT and x.inputs[0].dtype == UINT8
    return x.inputs[0] if is_widened else x


def _goes_as_bits(augmentation: Augmentation, part: Role) -> bool:
    """Programs have no float64 or uint64, but where pixels are only copied, their bits can be."""
    if part.values.dtype.itemsize != np.dtype(INT).itemsize or augmentation.mixup:
        return False
    if isinstance(part, Image):
        return not (augmentation.interpolates or augmentation.recolours or augmentation.erase)
    return isinstance(part, Mask) and part.ignore is None


def _for_program(augmentation: Augmentation, part: Role) -> Array:
    values, ignore = part.values, part.ignore if isinstance(part, Mask) else None
    if ignore is not None and np.array(ignore).astype(values.dtype).item() != ignore:
        raise StriateError(f"a mask of {values.dtype} cannot hold ignore={ignore}")
    return values.view(INT) if _goes_as_bits(augmentation, part) else values


def _from_program(augmentation: Augmentation, part: Role, result: Array) -> Array:
    dtype = part.values.dtype
    if _goes_as_bits(augmentation, part):
        return result.view(dtype)
    if isinstance(part, Boxes):  # whole numbers would not hold them
        return result
    if is_float(result) and dtype.kind == "b":
        return result >= 0.5
    if is_float(result) and dtype.kind in "iu":
        result = result.round().astype(float).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return result.astype(dtype, copy=False)
