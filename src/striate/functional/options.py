"""Options as users give them, checked and spelled out for each spatial axis."""

import numbers
from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeAlias

from striate.errors import ShapeError, StriateError
from striate.graph import FLOAT, Node, Shape, Value, as_node, cast, describe
from striate.graph.shapes import resolve_axes
from striate.ops import Window

PerAxis: TypeAlias = int | Sequence[int]
Padding: TypeAlias = str | int | Sequence[int | Sequence[int]]


def spatial(value: Value) -> Node:
    """The value as floats of shape (batch, *space, channels)."""
    x = cast(value, FLOAT)
    if not 3 <= x.ndim <= 5:
        raise ShapeError(
            f"expected (batch, *space, channels) with 1, 2 or 3 axes of space, not {describe(x.shape)}"
        )
    return x


def along_axis(value: Value, axis: int | None) -> tuple[Node, int]:
    """The value, and the axis counted from the front. As in NumPy, None means the flattened value."""
    x = as_node(value)
    if axis is None:
        return x.reshape(-1), 0
    (axis,) = resolve_axes(axis, x.ndim)
    return x, axis


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < least:
        raise ShapeError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> None:
    if value not in tuple(choices):
        raise StriateError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def is_named(padding: Padding, name: str) -> bool:
    """Whether the padding is this word. It may be an array, which `==` would compare element by element."""
    return isinstance(padding, str) and padding == name


def _entries(name: str, option: Any, rank: int) -> list[Any]:
    entries = list(option) if isinstance(option, Iterable) else [option] * rank
    if len(entries) != rank:
        raise ShapeError(f"{name}={option!r} has {len(entries)} entries for {rank} axes of space")
    return entries


def per_axis(name: str, option: PerAxis, rank: int, least: int = 1) -> Shape:
    return tuple(whole_number(name, entry, least) for entry in _entries(name, option, rank))


def _pair(entry: Any) -> tuple[int, int]:
    pair = list(entry) if isinstance(entry, Iterable) else [entry, entry]
    if len(pair) != 2:
        raise ShapeError(f"each entry of padding must be a number or a (before, after) pair, not {entry!r}")
    return whole_number("padding", pair[0], 0), whole_number("padding", pair[1], 0)


def sliding_window(
    space: Shape, size: PerAxis, stride: PerAxis, dilation: PerAxis, padding: Padding
) -> Window:
    rank = len(space)
    geometry = (
        per_axis("size", size, rank),
        per_axis("stride", stride, rank),
        per_axis("dilation", dilation, rank),
    )
    if not isinstance(padding, str):
        return Window(*geometry, tuple(map(_pair, _entries("padding", padding, rank))))
    one_of("padding", padding, ("valid", "same", "causal"))
    window = Window(*geometry, ((0, 0),) * rank)
    if padding == "valid":
        return window
    # Enough for ceil(length / stride) outputs. An odd pixel goes at the end.
    totals = [
        max(0, span - 1 - (length - 1) % step)
        for length, span, step in zip(space, window.span, window.stride, strict=True)
    ]
    pairs = [(total // 2, total - total // 2) for total in totals]
    if padding == "causal":  # the first axis is time, and each window ends at its output's own moment
        pairs[0] = window.span[0] - 1, 0
    return Window(*geometry, tuple(pairs))
