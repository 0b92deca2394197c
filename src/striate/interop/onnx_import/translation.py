"""Runs the rules over a file's operators, and settles whether its batch axis and its space are open."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from striate.errors import StriateError
from striate.graph import (
    BATCH,
    INT,
    Graph,
    Input,
    Node,
    Shape,
    as_array,
    as_node,
    bind,
    describe,
    is_open,
    scope,
    tracing,
)
from striate.graph.recording import recording
from striate.graph.shapes import plain
from striate.interop.onnx_import import inputs, limits
from striate.interop.onnx_import.calls import OPEN_BATCH, RULES, Call, Earlier, Store, Tensor
from striate.interop.onnx_import.file import OnnxFile, Operator, dtype_of
from striate.nn import Model
from striate.nn.batching import keeps_samples_apart
from striate.nn.network import Network
from striate.nn.script import Recorder
from striate.nn.script.lengths import Length
from striate.nn.sizes import InputShape, Shapes
from striate.nn.transposes import cancel_transposes
from striate.text import excerpt

# What a rule raises when a file gives it options or inputs of the wrong kind.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
# Of a shape whose lengths are open: the operators that take it as an option, and those that make another.
_TAKE_LENGTHS = ("Pad", "Reshape", "Resize", "Slice")
_PASS_LENGTHS_ON = (
    "Abs", "Add", "Cast", "Concat", "Div", "Gather", "Identity", "Mod", "Mul", "Neg", "Reshape", "Slice",
    "Squeeze", "Sub", "Transpose", "Unsqueeze",
)  # fmt: skip


def read(path: Path, input_shape: InputShape | None = None) -> Model:
    file = OnnxFile(path)
    translator, given = _Translator(file), inputs.given_shapes(file, input_shape)
    shapes = inputs.settled_shapes(file, given)
    if not inputs.has_open_space(file):
        return Model.from_network(translator.network(shapes))
    try:
        network = translator.network(shapes)
    except StriateError as error:
        if given is not None:
            raise
        open_shapes = " and ".join(map(inputs.describe_sample, file.inputs))
        raise StriateError(
            f"its samples have the open shape {open_shapes}; settle it with input_shape=. "
            f"Tried at {' and '.join(map(describe, shapes))}, {error}"
        ) from error
    return Model.from_network(network, lambda other: translator.network(inputs.settled_shapes(file, other)))


class _ShapeRecorder(Recorder):
    """The rules check for themselves what is done with the open batch axis, so it stays a bare number."""

    def shape_of(self, node: Node) -> Shape:
        return tuple(BATCH if plain(length) == BATCH else length for length in super().shape_of(node))


class _Translator:
    def __init__(self, file: OnnxFile) -> None:
        self._file, self._operators = file, _needed(file)
        if unsupported := sorted({operator.kind for operator in self._operators} - RULES.keys()):
            raise StriateError(f"these operators are not supported: {', '.join(unsupported)}")
        self._earlier: Earlier | None = {} if inputs.has_open_space(file) else None

    def network(self, samples: Shapes) -> Network:
        opened = [(BATCH, *sample) for sample in samples]
        if (batch := inputs.declared_batch(self._file)) is None:
            return self._opened(opened, None)
        firsts = [(x.shape or (None,))[0] or batch for x in self._file.inputs]
        with contextlib.suppress(StriateError):
            if set(firsts) == {batch} and keeps_samples_apart((network := self._opened(opened, batch)).graph):
                return network
        # The network depends on its declared batch size, so it keeps that.
        shapes = [(first, *sample) for first, sample in zip(firsts, samples, strict=True)]
        return self._translate(shapes, None, with_script=False)

    def _opened(self, shapes: Sequence[Shape], fixed_batch: int | None) -> Network:
        network = self._translate(shapes, fixed_batch, with_script=False)
        if inputs.has_open_space(self._file):
            with contextlib.suppress(StriateError):  # then each size is translated afresh
                return replace(network, script=self._translate(shapes, fixed_batch, with_script=True).script)
        return network

    def _translate(self, shapes: Sequence[Shape], fixed_batch: int | None, *, with_script: bool) -> Network:
        file, store = self._file, Store(self._file.stored_numbers, self._earlier)
        given = tuple(Input(shape, x.dtype)() for shape, x in zip(shapes, file.inputs, strict=True))
        values: dict[str, Tensor] = {
            **file.constants,
            **{x.name: y for x, y in zip(file.inputs, given, strict=True)},
        }
        recorder = _ShapeRecorder(given)
        with tracing(), recording(recorder if with_script else None), np.errstate(all="ignore"):
            for operator in self._operators:
                try:
                    with scope(operator.name):
                        _apply(Call(operator, file.opset, store, fixed_batch), values)
                    limits.check_count(as_node(0).serial - given[0].serial, limits.PRIMITIVES, "primitives")
                except _MALFORMED as error:
                    cause = error if isinstance(error, StriateError) else f"it is malformed ({error})"
                    raise StriateError(f"{operator.name} ({operator.kind}): {excerpt(cause)}") from error
            graph = Graph(given, tuple(as_node(_bare(_look_up(values, name))) for name in file.outputs))
        for node in graph.nodes:
            limits.check_tensor(node.shape)
        kinds = {operator.name: operator.kind for operator in self._operators}
        network = Network.by_paths(cancel_transposes(graph), {}, kinds)
        network.require_fit()
        script = recorder.script(graph.outputs) if with_script else None
        return replace(network, script=script and replace(script.trimmed(), is_imported=True))


def _needed(file: OnnxFile) -> list[Operator]:
    """The operators that an output depends on."""
    wanted, needed = set(file.outputs), []
    for operator in reversed(file.operators):
        if not wanted.isdisjoint(operator.outputs):
            wanted.update(filter(None, operator.inputs))
            needed.append(operator)
    return needed[::-1]


def _look_up(values: dict[str, Tensor], name: str) -> Tensor:
    if name not in values:
        raise StriateError(
            f"nothing before it makes {name!r}; pooling's indices and dropout's mask are not supported"
        )
    return values[name]


def _apply(call: Call, values: dict[str, Tensor]) -> None:
    given = [_look_up(values, name) if name else None for name in call.operator.inputs]
    if not _follows_lengths(call.operator, given):
        given = [_bare(x) for x in given]
    call.store.spend(sum(x.size for x in given if isinstance(x, np.ndarray)))
    results = RULES[call.operator.kind](call, *given)
    for name, result in zip(
        call.operator.outputs, results if isinstance(results, tuple | list) else [results], strict=False
    ):
        if name and name in values:
            raise StriateError(f"the name {name!r} is given to two tensors")
        tensor = np.fromiter([result], object).reshape(()) if type(result) is Length else result
        limits.check_tensor(np.shape(tensor))
        values[name] = tensor if isinstance(tensor, Node) else _known(call.store, tensor)


def _follows_lengths(operator: Operator, given: Sequence[Tensor | None]) -> bool:
    """Whether the rule can take open lengths as they are. Any other fixes them, in the script."""
    if operator.kind in _TAKE_LENGTHS and isinstance(given[0], Node):
        return True
    are_whole = all(x is None or (isinstance(x, np.ndarray) and x.dtype in (INT, object)) for x in given)
    stays_whole = operator.kind != "Cast" or dtype_of(operator.attributes["to"]) == INT
    return operator.kind in _PASS_LENGTHS_ON and are_whole and stays_whole


def _bare(tensor: Any) -> Any:
    if not isinstance(tensor, np.ndarray) or tensor.dtype != object:
        return tensor
    lengths = [int(length) if type(length) is Length else length for length in tensor.flat]
    return np.array(lengths, object if any(map(is_open, lengths)) else INT).reshape(tensor.shape)


def _known(store: Store, value: object) -> Tensor:
    """A constant in one of Striate's dtypes, or in Python's objects if it holds an open length."""
    array = np.asarray(value)
    store.spend(array.size)
    if array.dtype != object:
        return as_array(array)
    limits.check_count(array.size, limits.WINDOW, "numbers computed from a shape")
    lengths = [plain(length) for length in array.flat]
    if not all(isinstance(n, int) and abs(bind(n, 1)) < 2**60 and n < BATCH**2 for n in lengths):
        raise StriateError(OPEN_BATCH)
    if any(is_open(length) or type(length) is Length for length in array.flat):
        return array
    return as_array(array.tolist()).reshape(array.shape)
