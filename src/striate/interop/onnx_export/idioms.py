"""The public functions that ONNX has an operator for, although they become other primitives here.

A model's script names each call, so the export makes the calls again and writes these as they are. A rule
takes the call's result, and then its arguments in the order of the function's signature.
"""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from striate.errors import StriateError
from striate.functional.resizing import with_defaults
from striate.graph import BOOL, FLOAT, INT, Graph, Node, as_node, cast, tracing
from striate.graph.recording import recording
from striate.graph.shapes import broadcast_shapes, resolve_axes
from striate.interop.onnx_export.composites import noise
from striate.interop.onnx_export.lengths import Lengths
from striate.interop.onnx_export.operators import OnnxOperator, constant, like, with_channels_first
from striate.nn.network import Network
from striate.nn.script.recorder import bare, settled

NEEDS_BARE_NUMBERS = (StriateError, TypeError)  # what a function may raise on meeting a Length


def idiomatic_graph(network: Network) -> Graph | None:
    """The network at its own size. None if its primitives say all that there is to say."""
    inputs = network.graph.inputs
    calls = Idioms(inputs[0])
    if network.script is None or not any(call.function in calls.rules for call in network.script.calls):
        return None
    with tracing(), recording(calls):
        return Graph(inputs, tuple(network.script.replay(inputs).outputs))


class Idioms:
    """A recorder that notes nothing, but puts operators in the place of calls."""

    def __init__(self, samples: Node) -> None:
        self.lengths = Lengths(samples)
        self.rules: dict[str, Callable[..., Any]] = {
            "argmax": partial(_position, "ArgMax"),
            "argmin": partial(_position, "ArgMin"),
            "log_softmax": partial(_softmax, "LogSoftmax"),
            "normal": self._normal,
            "resize": self._resize,
            "softmax": partial(_softmax, "Softmax"),
            "tril": partial(self._triangle, upper=0),
            "triu": partial(self._triangle, upper=1),
            "upsample": self._upsample,
        }

    def shape_of(self, node: Node) -> tuple[Any, ...]:
        return node.plain_shape

    def call(self, name: str, function: Callable[..., Any], arguments: Any, options: Any) -> Any:
        arguments = [settled(argument) for argument in arguments]
        options = {key: settled(option) for key, option in options.items()}
        if name not in self.rules:
            with suppress(*NEEDS_BARE_NUMBERS):
                return function(*arguments, **options)
        with recording(None):
            result = function(*bare(arguments), **bare(options))
            if name not in self.rules:
                return result
            bound = inspect.signature(function).bind(*arguments, **options)
            bound.apply_defaults()
            return self.rules[name](result, *bound.arguments.values())

    def drawn(self, kind: str, shape: Any, *parameters: Any) -> Node:
        """Noise of the shape that was given, or else of the one that its parameters have."""
        with recording(self):
            lengths = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
            return noise(kind, lengths or broadcast_shapes(*(as_node(x).shape for x in parameters)))

    def _normal(self, result: Node, shape: Any, mean: Any, std: Any) -> Node:
        standard = self.drawn("RandomNormalLike", shape, mean, std)
        with recording(self):
            return standard * std + mean

    def _triangle(self, result: Node, x: Any, k: int, *, upper: int) -> Node:
        diagonal = OnnxOperator("Squeeze", {}, (), INT)(self.lengths.node(k), constant([0]))
        return like(result, "Trilu", as_node(x), diagonal, upper=upper)

    def _upsample(self, result: Node, x: Any, scale: Any, mode: str) -> Node:
        coordinates = "asymmetric" if mode == "nearest" else "half_pixel"
        return self._resize(result, x, None, mode, scale, False, coordinates, "floor", None, None)

    def _resize(self, result: Node, x: Any, size: Any, mode: str, *given: Any) -> Node:
        scale, antialias, coordinates, rounding, coefficient, excludes = bare(given)
        options = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
        if mode != "nearest":
            coefficient, excludes = with_defaults(antialias, coefficient, excludes)
            options |= {
                "antialias": int(antialias),
                "cubic_coeff_a": float(coefficient),
                "exclude_outside": int(excludes),
            }
        cells, rank, absent = cast(x, FLOAT), result.ndim - 2, OnnxOperator("", {}, ())()
        if scale is not None:
            target = [constant([1, 1, *np.broadcast_to(scale, rank)], FLOAT)]
        else:
            space = size if isinstance(size, tuple | list | np.ndarray) else [size] * rank
            target = [absent, self.lengths.vector([cells.shape[0], cells.shape[-1], *space])]
        resized = with_channels_first(cast(result, FLOAT), "Resize", cells, absent, *target, **options)
        return cast(resized, result.dtype)


def _softmax(kind: str, result: Node, x: Any, axis: int) -> Node:
    return like(result, kind, cast(x, FLOAT), axis=bare(axis))


def _position(kind: str, result: Node, x: Any, axis: int | None, keepdims: bool) -> Node:
    values = as_node(x)
    if axis is None:  # ONNX's operators need one
        return result
    (axis,) = resolve_axes(axis, values.ndim)
    numbers = cast(values, INT) if values.dtype == BOOL else values
    return like(result, kind, numbers, axis=axis, keepdims=int(keepdims))
