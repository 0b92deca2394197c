"""Makes a script's calls again for a file whose axes of space are open.

A function with a rule here becomes operators that find their sizes when the file runs. Any other runs with
lengths that become operators themselves. That fails if it hands a length to NumPy, which the export's trial
at other sizes then shows.
"""

import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from striate import functional
from striate.functional.arrangement import PAD_MODES
from striate.functional.axes import slice_along
from striate.functional.options import is_named, sliding_window
from striate.graph import (
    BATCH,
    FLOAT,
    INT,
    Broadcast,
    Graph,
    Input,
    Node,
    Reduce,
    Reshape,
    Slice,
    Transpose,
    as_node,
    cast,
    indexing,
    tracing,
    where,
)
from striate.graph.recording import recording
from striate.graph.shapes import resolve_axes
from striate.interop.onnx_export.composites import for_export
from striate.interop.onnx_export.idioms import NEEDS_BARE_NUMBERS, Idioms
from striate.interop.onnx_export.layers import filters_first, in_onnx_layout
from striate.interop.onnx_export.lengths import converted
from striate.interop.onnx_export.operators import OnnxOperator, constant, like, with_channels_first
from striate.interop.onnx_export.primitives import PAD_MODE_NAMES
from striate.interop.onnx_export.writer import flat_pads
from striate.nn.network import Network
from striate.nn.script.lengths import Length
from striate.nn.script.recorder import bare
from striate.nn.sizes import Shapes
from striate.ops import PixelShuffle, PixelUnshuffle

# Their primitives are right at every size, however they came by their options.
_SIZE_FREE = frozenset({"conv_transpose", "Variable.traced", "Variable.assign", "require"})
_LIMITS = np.iinfo(INT)


@dataclass(frozen=True)
class _Mean(Reduce):
    """It passes through transposes as a sum does, and then becomes ReduceMean."""


def open_graph(network: Network, shapes: Shapes) -> Graph:
    """The network in evaluation, traced on samples of these shapes."""
    assert network.script is not None
    pairs = zip(shapes, network.graph.inputs, strict=True)
    inputs = tuple(Input((BATCH, *shape), x.dtype)() for shape, x in pairs)
    with tracing(), recording(_Calls(inputs[0])):
        outputs = network.script.replay(inputs).outputs
    with tracing():
        graph = Graph(inputs, tuple(outputs)).rewritten(for_export)
    return in_onnx_layout(graph).rewritten(_without_sizes)


def _only_unit_axes_differ(x: Node, y: Node) -> bool:
    return [n for n in x.shape if n != 1] == [n for n in y.shape if n != 1]


def _without_sizes(node: Node) -> Node:
    """The primitives that spell out whole shapes, as operators that name only the axes that change."""
    match node.op, node.inputs:
        case _Mean(_, averaged), (x,) if averaged:
            return like(node, "ReduceMean", x, constant(averaged))
        case OnnxOperator("Shape", {"start": axis}), (x,) if isinstance(x.op, Transpose):
            return like(node, "Shape", *x.inputs, start=x.op.axes[axis], end=x.op.axes[axis] + 1)
        case Reshape(), (x,) if x.inputs or isinstance(x.op, Input):
            if not _only_unit_axes_differ(x, node):
                return node
            kept = x.reshape(n for n in x.shape if n != 1)
            if old := [axis for axis, length in enumerate(x.shape) if length == 1]:
                x = like(kept, "Squeeze", x, constant(old))
            new = [axis for axis, length in enumerate(node.shape) if length == 1]
            return like(node, "Unsqueeze", x, constant(new)) if new else x
        case Slice(shape, starts, steps), (x,):
            axes = [axis for axis in range(x.ndim) if (shape[axis], steps[axis]) != (x.shape[axis], 1)]
            ends = [starts[axis] + shape[axis] * steps[axis] for axis in axes]
            ends = [end if end >= 0 else _LIMITS.min for end in ends]
            bounds = [starts[axis] for axis in axes], ends, axes, [steps[axis] for axis in axes]
            return like(node, "Slice", x, *map(constant, bounds))
    return node


class _Calls(Idioms):
    """Besides the idioms, it has a rule for each function that would take a length for a constant."""

    def __init__(self, samples: Node) -> None:
        super().__init__(samples)
        self._shapes: dict[Node, tuple[Any, ...]] = {}
        self.rules |= {
            "axis_length": lambda _, x, axis: self.lengths.measured(x, axis),
            "calculate": lambda result, name, operands: self.lengths.calculated(name, operands, result),
            "as_node": self._as_node,
            "Op.__call__": self._primitive,
            "Operand.__getitem__": self._subscript,
            "Operand.mean": self._mean,
            "Operand.reshape": self._reshape,
            "_bernoulli": lambda _, p, shape: self.drawn("RandomUniformLike", shape, p) < bare(p),
            "adaptive_avg_pool": lambda result, x, size: self._adaptive_pool(result, x, size, averages=True),
            "adaptive_max_pool": lambda result, x, size: self._adaptive_pool(result, x, size, averages=False),
            "arange": self._arange,
            "avg_pool": self._pool,
            "broadcast_to": self._broadcast_to,
            "conv": self._conv,
            "global_max_pool": self._global_max_pool,
            "max_pool": self._pool,
            "pad": self._pad,
            "uniform": self._uniform,
        }

    def shape_of(self, node: Node) -> tuple[Any, ...]:
        if node not in self._shapes:
            with recording(None):
                self._shapes[node] = tuple(self.lengths.measured(node, axis) for axis in range(node.ndim))
        return self._shapes[node]

    def call(self, name: str, function: Callable[..., Any], arguments: Any, options: Any) -> Any:
        if name not in _SIZE_FREE:
            return super().call(name, function, arguments, options)
        with recording(None):
            return function(*bare(arguments), **bare(options))

    def _arange(self, result: Node, start: Any, stop: Any, step: Any) -> Node:
        bounds = (0, start, step) if stop is None else (start, stop, step)
        with recording(self):
            return like(result, "Range", *(cast(as_node(bound), result.dtype) for bound in bounds))

    def _broadcast_to(self, result: Node, x: Any, shape: Any) -> Node:
        with recording(self):
            return Broadcast(tuple(shape) if isinstance(shape, tuple | list) else (shape,))(as_node(x))

    def _uniform(self, result: Node, shape: Any, low: Any, high: Any) -> Node:
        low, high = 0.0 if low is None else low, 1.0 if high is None else high
        fractions = self.drawn("RandomUniformLike", shape, low, high)
        with recording(self):
            return fractions * (high - low) + low

    def _adaptive_pool(self, result: Node, x: Node, size: Any, *, averages: bool) -> Node:
        """ONNX has no such operator. Along each axis, every output picks the cells that overlap its span."""
        space = size if isinstance(size, tuple | list) else [size] * (x.ndim - 2)
        with recording(self):
            x = cast(x, FLOAT)
            for axis, new in enumerate(space, 1):
                if bare(new) == 1:
                    x = x.mean(axis, keepdims=True) if averages else x.max(axis, keepdims=True)
                    continue
                old, later = x.shape[axis], (1,) * (x.ndim - axis - 1)
                outputs, cells = functional.arange(new)[:, None], functional.arange(old)
                overlaps = (cells * new < (outputs + 1) * old) & ((cells + 1) * new > outputs * old)
                overlaps, rows = overlaps.reshape(new, old, *later), functional.expand_dims(x, axis)
                if averages:
                    x = where(overlaps, rows, 0.0).sum(axis + 1) / overlaps.sum(1)
                else:
                    x = where(overlaps, rows, -np.inf).max(axis + 1)
        return x

    def _as_node(self, result: Node, value: Any) -> Node:
        if type(value) is not Length:
            return result
        return like(result, "Squeeze", converted(self.lengths.node(value), result.dtype), constant([0]))

    def _primitive(self, result: Node, op: Any, inputs: tuple[Node, ...]) -> Node:
        if isinstance(op, Reshape):
            return self._reshape(result, inputs[0], op.shape)
        if isinstance(op, Broadcast):
            return like(result, "Expand", inputs[0], self.lengths.vector(op.shape))
        with suppress(*NEEDS_BARE_NUMBERS), recording(self):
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
        return like(result, "Reshape", x, self.lengths.vector(lengths))

    def _mean(self, result: Node, x: Any, axis: Any, keepdims: bool) -> Node:
        axes = tuple(sorted(resolve_axes(bare(axis), x.ndim)))
        return _Mean("sum", axes)(cast(x, FLOAT)).reshape(result.shape)

    def _global_max_pool(self, result: Node, x: Node, keepdims: bool) -> Node:
        return cast(x, FLOAT).max(range(1, x.ndim - 1), keepdims=keepdims)

    def _subscript(self, result: Node, x: Any, index: Any) -> Node:
        terms = list(index) if isinstance(index, tuple) else [index]
        bounds = [n for t in terms for n in ((t.start, t.stop, t.step) if isinstance(t, slice) else [t])]
        if not all(n is None or n is ... or isinstance(n, int | np.integer) for n in bounds):
            with recording(self):
                return indexing.subscript(as_node(x), index)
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
        start = first if piece.start is None else piece.start
        stop = last if piece.stop is None else piece.stop
        result = slice_along(x, axis, bare(piece))
        return like(result, "Slice", x, *map(self.lengths.node, (start, stop, axis, step)))

    def _pad(self, result: Node, x: Any, widths: Any, mode: str, value: float) -> Node:
        pairs = _pairs(widths, result.ndim)
        numbers = flat_pads(pairs)
        if not any(type(number) is Length for number in numbers):
            return result
        fill, onnx_mode = constant(bare(value), result.dtype), PAD_MODE_NAMES[PAD_MODES[mode]]
        return like(result, "Pad", as_node(x), self.lengths.vector(numbers), fill, mode=onnx_mode)

    def _conv(
        self, result: Node, x: Node, w: Any, stride: Any, padding: Any, mode: str, dilation: Any, groups: Any
    ) -> Node:
        x, w = cast(x, FLOAT), cast(w, FLOAT)
        window = sliding_window(x.shape[1:-1], w.shape[:-2], *bare((stride, dilation, padding)))
        if not is_named(padding, "same") or set(window.stride) == {1}:
            return result
        if PAD_MODES[mode] == "constant" and set(window.dilation) == {1}:
            options = {"auto_pad": "SAME_UPPER", "strides": window.stride, "group": bare(groups)}
            return with_channels_first(result, "Conv", x, filters_first(w), **options)
        with recording(self):
            axes = zip(x.shape[1:-1], window.span, window.stride, strict=True)
            needed = [span - 1 - (length - 1) % step for length, span, step in axes]
            totals = [(total + abs(total)) // 2 for total in needed]  # max(total, 0), with no comparison
            x = functional.pad(x, [(0, 0), *((n // 2, n - n // 2) for n in totals), (0, 0)], mode)
        return functional.conv(x, w, stride=window.stride, dilation=window.dilation, groups=bare(groups))

    def _pool(self, result: Node, x: Node, *given: Any) -> Node:
        # Only `avg_pool` has the option `count_include_pad`, so for `max_pool` that list is empty.
        size, stride, padding, ceil_mode, *counts_padding, dilation = bare(given)
        window = sliding_window(x.shape[1:-1], size, size if stride is None else stride, dilation, padding)
        is_same = is_named(padding, "same")
        if not (is_same or ceil_mode or counts_padding == [False]):
            return result
        options: dict[str, Any] = {"kernel_shape": window.size, "strides": window.stride}
        options |= {"dilations": window.dilation, "ceil_mode": int(ceil_mode and not is_same)}
        if is_same:
            options["auto_pad"] = "SAME_UPPER"
        else:
            options["pads"] = flat_pads(window.padding)
        if counts_padding:
            options["count_include_pad"] = int(*counts_padding)
        return with_channels_first(
            result, "AveragePool" if counts_padding else "MaxPool", cast(x, FLOAT), **options
        )


def _pairs(widths: Any, rank: int) -> list[Any]:
    """NumPy's broadcasting of padding to a pair for each axis, which leaves the lengths as they are."""
    rows = widths
    while np.ndim(bare(rows)) < 2:
        rows = [rows]
    return [(row[0], row[-1]) for row in rows] * (rank // len(rows))
