"""Makes a script's calls again for a file whose axes of space are open.

A function with a rule here becomes operators that find their sizes when the file runs. Any other runs with
lengths that become operators themselves. That fails if it hands a length to NumPy, which the export's trial
at other sizes then shows.
"""

import inspect
import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from striate import functional
from striate.errors import StriateError
from striate.functional.arrangement import PAD_MODES
from striate.functional.options import sliding_window
from striate.graph import (
    BATCH,
    FLOAT,
    INT,
    Broadcast,
    Graph,
    Input,
    Node,
    Op,
    Reduce,
    Reshape,
    Slice,
    Transpose,
    as_node,
    cast,
    tracing,
)
from striate.graph.recording import recording
from striate.graph.shapes import resolve_axes
from striate.interop.onnx_export.layers import OnnxOperator, filters_first, in_onnx_layout
from striate.interop.onnx_export.primitives import PAD_MODE_NAMES, for_export
from striate.interop.onnx_export.sizes.lengths import Lengths, constant, converted
from striate.nn.network import Network
from striate.nn.script.lengths import Length
from striate.nn.script.recorder import bare, settled
from striate.nn.sizes import Shapes
from striate.nn.transposes import channels_first, channels_last
from striate.ops import PixelShuffle, PixelUnshuffle

# Their primitives are right at every size, however they came by their options.
_SIZE_FREE = frozenset({"conv_transpose", "upsample", "Variable.traced", "Variable.assign", "require"})
_NEEDS_BARE_NUMBERS = (StriateError, TypeError)  # what a function may raise on meeting a Length
_LIMITS = np.iinfo(INT)


@dataclass(frozen=True)
class _Mean(Reduce):
    """It passes through transposes as a sum does, and then becomes ReduceMean."""


del Op.by_name[_Mean.__name__]  # no back end runs it


def open_graph(network: Network, shapes: Shapes) -> Graph:
    """The network in evaluation, traced on samples of these shapes."""
    assert network.script is not None
    pairs = zip(shapes, network.graph.inputs, strict=True)
    inputs = tuple(Input((BATCH, *shape), x.dtype)() for shape, x in pairs)
    with tracing(), recording(_Calls(inputs[0])):
        outputs = network.script.replay(inputs).outputs
    graph = Graph(inputs, tuple(outputs)).rewritten(for_export)
    return in_onnx_layout(graph).rewritten(_without_sizes)


def _like(result: Node, kind: str, *operands: Node, **attributes: Any) -> Node:
    return OnnxOperator(kind, attributes, result.shape, result.dtype)(*operands)


def _in_onnx_layout(result: Node, kind: str, x: Node, *others: Node, **attributes: Any) -> Node:
    return channels_last(_like(channels_first(result), kind, channels_first(x), *others, **attributes))


def _only_unit_axes_differ(x: Node, y: Node) -> bool:
    return [n for n in x.shape if n != 1] == [n for n in y.shape if n != 1]


def _without_sizes(node: Node) -> Node:
    """The primitives that spell out whole shapes, as operators that name only the axes that change."""
    match node.op, node.inputs:
        case _Mean(_, averaged), (x,) if averaged:
            return _like(node, "ReduceMean", x, constant(averaged))
        case OnnxOperator("Shape", {"start": axis}), (x,) if isinstance(x.op, Transpose):
            return _like(node, "Shape", *x.inputs, start=x.op.axes[axis], end=x.op.axes[axis] + 1)
        case Reshape(), (x,) if x.inputs or isinstance(x.op, Input):
            if not _only_unit_axes_differ(x, node):
                return node
            kept = x.reshape(n for n in x.shape if n != 1)
            if old := [axis for axis, length in enumerate(x.shape) if length == 1]:
                x = _like(kept, "Squeeze", x, constant(old))
            new = [axis for axis, length in enumerate(node.shape) if length == 1]
            return _like(node, "Unsqueeze", x, constant(new)) if new else x
        case Slice(shape, starts, steps), (x,):
            axes = [axis for axis in range(x.ndim) if (shape[axis], steps[axis]) != (x.shape[axis], 1)]
            ends = [starts[axis] + shape[axis] * steps[axis] for axis in axes]
            ends = [end if end >= 0 else _LIMITS.min for end in ends]
            bounds = [starts[axis] for axis in axes], ends, axes, [steps[axis] for axis in axes]
            return _like(node, "Slice", x, *map(constant, bounds))
    return node


class _Calls:
    """A recorder. Each rule takes the call's result at the traced size, and then its arguments by name."""

    def __init__(self, samples: Node) -> None:
        self._lengths = Lengths(samples)
        self._shapes: dict[Node, tuple[Any, ...]] = {}
        self._rules: dict[str, Callable[..., Any]] = {
            "axis_length": lambda _, x, axis: self._lengths.measured(x, axis),
            "calculate": lambda result, name, operands: self._lengths.calculated(name, operands, result),
            "as_node": self._as_node,
            "Op.__call__": self._primitive,
            "Operand.__getitem__": self._subscript,
            "Operand.mean": self._mean,
            "Operand.reshape": self._reshape,
            "avg_pool": self._pool,
            "conv": self._conv,
            "global_max_pool": self._global_max_pool,
            "max_pool": self._pool,
            "pad": self._pad,
            "resize": self._resize,
        }

    def shape_of(self, node: Node) -> tuple[Any, ...]:
        if node not in self._shapes:
            with recording(None):
                self._shapes[node] = tuple(self._lengths.measured(node, axis) for axis in range(node.ndim))
        return self._shapes[node]

    def call(self, name: str, function: Callable[..., Any], arguments: Any, options: Any) -> Any:
        arguments = [settled(argument) for argument in arguments]
        options = {key: settled(option) for key, option in options.items()}
        if name not in self._rules and name not in _SIZE_FREE:
            with suppress(*_NEEDS_BARE_NUMBERS):
                return function(*arguments, **options)
        with recording(None):
            result = function(*bare(arguments), **bare(options))
            if name not in self._rules:
                return result
            bound = inspect.signature(function).bind(*arguments, **options)
            bound.apply_defaults()
            return self._rules[name](result, *bound.arguments.values())

    def _as_node(self, result: Node, value: Any) -> Node:
        if type(value) is not Length:
            return result
        return _like(result, "Squeeze", converted(self._lengths.node(value), result.dtype), constant([0]))

    def _primitive(self, result: Node, op: Any, inputs: tuple[Node, ...]) -> Node:
        if isinstance(op, Reshape):
            return self._reshape(result, inputs[0], op.shape)
        if isinstance(op, Broadcast):
            return _like(result, "Expand", inputs[0], self._lengths.vector(op.shape))
        with suppress(*_NEEDS_BARE_NUMBERS), recording(self):
            if isinstance(op, PixelShuffle | PixelUnshuffle):  # it expands by way of its own result's shape
                scale = operator.mul if isinstance(op, PixelShuffle) else operator.floordiv
                batch, *space, _ = inputs[0].shape
                self._shapes[result] = (batch, *map(scale, space, op.factors), result.plain_shape[-1])
            return for_export(result)
        return result

    def _reshape(self, result: Node, x: Any, shape: tuple[Any, ...]) -> Node:
        if _only_unit_axes_differ(x := as_node(x), result):
            return result
        lengths = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple | list | np.ndarray) else shape
        return _like(result, "Reshape", x, self._lengths.vector(lengths))

    def _mean(self, result: Node, x: Any, axis: Any, keepdims: bool) -> Node:
        axes = tuple(sorted(resolve_axes(bare(axis), x.ndim)))
        return _Mean("sum", axes)(cast(x, FLOAT)).reshape(result.shape)

    def _global_max_pool(self, result: Node, x: Node, keepdims: bool) -> Node:
        return cast(x, FLOAT).max(range(1, x.ndim - 1), keepdims=keepdims)

    def _subscript(self, result: Node, x: Any, index: Any) -> Node:
        terms = list(index) if isinstance(index, tuple) else [index]
        bounds = [n for t in terms for n in ((t.start, t.stop, t.step) if isinstance(t, slice) else [t])]
        if not all(n is None or n is ... or isinstance(n, int | np.integer) for n in bounds):
            return result
        cuts = [term for term in terms if term is not None]
        at = next((at for at, term in enumerate(cuts) if term is ...), len(cuts))
        cuts[at : at + 1] = [slice(None)] * (x.ndim - sum(term is not ... for term in cuts))
        x = as_node(x)
        for axis, term in enumerate(cuts):
            if isinstance(term, slice):
                if bare(term) != slice(None):
                    x = self._cut(x, axis, term)
            else:  # an end of 0, after a start of -1, would leave nothing
                x = self._cut(self._cut(x, axis, slice(term, None)), axis, slice(1))
        return x.reshape(result.shape)

    def _cut(self, x: Node, axis: int, piece: slice) -> Node:
        step = 1 if piece.step is None else piece.step
        first, last = (0, _LIMITS.max) if bare(step) > 0 else (-1, _LIMITS.min)
        start, stop = (
            first if piece.start is None else piece.start,
            last if piece.stop is None else piece.stop,
        )
        result = x[(*[slice(None)] * axis, bare(piece))]
        return _like(result, "Slice", x, *map(self._lengths.node, (start, stop, axis, step)))

    def _pad(self, result: Node, x: Any, widths: Any, mode: str, value: float) -> Node:
        pairs = _pairs(widths, result.ndim)
        numbers = [pair[side] for side in (0, 1) for pair in pairs]
        if not any(type(number) is Length for number in numbers):
            return result
        fill, onnx_mode = constant(bare(value), result.dtype), PAD_MODE_NAMES[PAD_MODES[mode]]
        return _like(result, "Pad", as_node(x), self._lengths.vector(numbers), fill, mode=onnx_mode)

    def _conv(
        self, result: Node, x: Node, w: Any, stride: Any, padding: Any, mode: str, dilation: Any, groups: Any
    ) -> Node:
        x, w = cast(x, FLOAT), cast(w, FLOAT)
        window = sliding_window(x.shape[1:-1], w.shape[:-2], *bare((stride, dilation, padding)))
        if not isinstance(padding, str) or padding != "same" or set(window.stride) == {1}:
            return result
        if PAD_MODES[mode] == "constant" and set(window.dilation) == {1}:
            options = {"auto_pad": "SAME_UPPER", "strides": window.stride, "group": bare(groups)}
            return _in_onnx_layout(result, "Conv", x, filters_first(w), **options)
        with recording(self):
            axes = zip(x.shape[1:-1], window.span, window.stride, strict=True)
            needed = [span - 1 - (length - 1) % step for length, span, step in axes]
            totals = [(total + abs(total)) // 2 for total in needed]  # max(total, 0), with no comparison
            x = functional.pad(x, [(0, 0), *((n // 2, n - n // 2) for n in totals), (0, 0)], mode)
        return functional.conv(x, w, stride=window.stride, dilation=window.dilation, groups=bare(groups))

    def _pool(self, result: Node, x: Node, *given: Any) -> Node:
        size, stride, padding, ceil_mode, *counts_padding, dilation = bare(given)
        window = sliding_window(x.shape[1:-1], size, size if stride is None else stride, dilation, padding)
        is_same = isinstance(padding, str) and padding == "same"
        if not (is_same or ceil_mode or counts_padding == [False]):
            return result
        options: dict[str, Any] = {"kernel_shape": window.size, "strides": window.stride}
        options |= {"dilations": window.dilation, "ceil_mode": int(ceil_mode and not is_same)}
        if is_same:
            options["auto_pad"] = "SAME_UPPER"
        else:
            options["pads"] = [pair[side] for side in (0, 1) for pair in window.padding]
        if counts_padding:
            options["count_include_pad"] = int(*counts_padding)
        return _in_onnx_layout(
            result, "AveragePool" if counts_padding else "MaxPool", cast(x, FLOAT), **options
        )

    def _resize(self, result: Node, x: Node, size: Any, mode: str, *given: Any) -> Node:
        scale, antialias, coordinates, rounding, coefficient, excludes = bare(given)
        rank = x.ndim - 2
        options = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
        if mode != "nearest":
            default = -0.5 if antialias else -0.75
            options |= {
                "antialias": int(antialias),
                "cubic_coeff_a": float(default if coefficient is None else coefficient),
                "exclude_outside": int(antialias if excludes is None else excludes),
            }
        absent = OnnxOperator("", {}, ())()
        if scale is not None:
            factors = np.broadcast_to(scale, rank)
            return _in_onnx_layout(result, "Resize", x, absent, constant([1, 1, *factors], FLOAT), **options)
        lengths = size if isinstance(size, tuple | list | np.ndarray) else [size] * rank
        sizes = self._lengths.vector([x.shape[0], x.shape[-1], *lengths])
        return _in_onnx_layout(result, "Resize", x, absent, absent, sizes, **options)


def _pairs(widths: Any, rank: int) -> list[Any]:
    """NumPy's broadcasting of padding to a pair for each axis, which leaves the lengths as they are."""
    rows = widths if np.ndim(bare(widths)) == 2 else [widths if np.ndim(bare(widths)) else [widths]]
    return [(row[0], row[-1]) for row in rows] * (rank // len(rows))
