"""Runs the rules over a file's operators, and settles whether its batch axis can be open."""

import contextlib
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from striate.errors import StriateError
from striate.graph import (
    BATCH,
    Graph,
    Input,
    Node,
    Shape,
    as_array,
    as_node,
    bind,
    is_open,
    scope,
    tracing,
)
from striate.interop.layout import cancel_transposes
from striate.interop.onnx_import import limits
from striate.interop.onnx_import.calls import OPEN_BATCH, RULES, Call, Store, Tensor
from striate.interop.onnx_import.file import Declaration, OnnxFile, Operator
from striate.nn import Model
from striate.nn.batching import keeps_samples_apart
from striate.text import excerpt

# What a rule raises when a file gives it options or inputs of the wrong kind.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


def read(path: Path, input_shape: Sequence[int] | None = None) -> Model:
    file = OnnxFile(path)
    kinds = {operator.name: operator.kind for operator in file.operators}
    return Model.from_graph(_graph(file, input_shape), kinds=kinds)


def _graph(file: OnnxFile, input_shape: Sequence[int] | None) -> Graph:
    operators = _needed(file)
    if unsupported := sorted({operator.kind for operator in operators} - RULES.keys()):
        raise StriateError(f"these operators are not supported: {', '.join(unsupported)}")
    if len(file.inputs) != 1:
        names = ", ".join(repr(declared.name) for declared in file.inputs)
        raise StriateError(f"a Model takes one input, but the file has {len(file.inputs)} ({names})")
    batch, *sample = _input_shape(file.inputs[0], input_shape)
    if batch is None:
        return _translate(file, operators, (BATCH, *sample), None)
    with contextlib.suppress(StriateError):
        graph = _translate(file, operators, (BATCH, *sample), batch)
        if keeps_samples_apart(graph):
            return graph
    # The network depends on its declared batch size, so it keeps that.
    return _translate(file, operators, (batch, *sample), None)


def _needed(file: OnnxFile) -> list[Operator]:
    """The operators that an output depends on."""
    wanted, needed = set(file.outputs), []
    for operator in reversed(file.operators):
        if not wanted.isdisjoint(operator.outputs):
            wanted.update(filter(None, operator.inputs))
            needed.append(operator)
    return needed[::-1]


def _input_shape(declared: Declaration, sample: Sequence[int] | None) -> tuple[int | None, *Shape]:
    shape = declared.shape if declared.shape is not None else (None,) * (1 + len(sample or [0]))
    if not shape:
        raise StriateError("its input is a single number, with no batch axis")
    text = str(shape[1:]).replace("None", "?")
    if sample is None:
        if None in shape[1:]:
            raise StriateError(f"its samples have the open shape {text}; settle it with input_shape=")
        sample = [length or 0 for length in shape[1:]]
    if len(sample) != len(shape) - 1 or any(
        a not in (None, b) for a, b in zip(shape[1:], sample, strict=True)
    ):
        raise StriateError(f"its samples have the shape {text}, not input_shape={tuple(sample)}")
    limits.check_count(math.prod(sample) * (shape[0] or 1), limits.TENSOR_NUMBERS, "numbers in its input")
    return shape[0], *sample


def _translate(file: OnnxFile, operators: list[Operator], shape: Shape, fixed_batch: int | None) -> Graph:
    (declared,), store = file.inputs, Store(file.stored_numbers)
    with tracing(), np.errstate(all="ignore"):
        x = Input(shape, declared.dtype)()
        values: dict[str, Tensor] = {**file.constants, declared.name: x}
        for operator in operators:
            try:
                with scope(operator.name):
                    _apply(Call(operator, file.opset, store, fixed_batch), values)
                limits.check_count(as_node(0).serial - x.serial, limits.PRIMITIVES, "primitives")
            except _MALFORMED as error:
                cause = error if isinstance(error, StriateError) else f"it is malformed ({error})"
                raise StriateError(f"{operator.name} ({operator.kind}): {excerpt(cause)}") from error
        graph = Graph((x,), tuple(as_node(_look_up(values, name)) for name in file.outputs))
    for node in graph.nodes:
        limits.check_tensor(node.shape)
    return cancel_transposes(graph)


def _look_up(values: dict[str, Tensor], name: str) -> Tensor:
    if name not in values:
        raise StriateError(
            f"nothing before it makes {name!r}; pooling's indices and dropout's mask are not supported"
        )
    return values[name]


def _apply(call: Call, values: dict[str, Tensor]) -> None:
    inputs = [_look_up(values, name) if name else None for name in call.operator.inputs]
    call.store.spend(sum(x.size for x in inputs if isinstance(x, np.ndarray)))
    results = RULES[call.operator.kind](call, *inputs)
    for name, result in zip(
        call.operator.outputs, results if isinstance(results, tuple | list) else [results], strict=False
    ):
        if name and name in values:
            raise StriateError(f"the name {name!r} is given to two tensors")
        limits.check_tensor(np.shape(result))
        values[name] = result if isinstance(result, Node) else _known(call.store, result)


def _known(store: Store, value: object) -> Tensor:
    """A constant in one of Striate's dtypes, or in Python's integers if it holds the open batch axis."""
    array = np.asarray(value)
    store.spend(array.size)
    if array.dtype != object:
        return as_array(array)
    limits.check_count(array.size, limits.WINDOW, "numbers computed from a shape")
    lengths = array.ravel().tolist()
    if not all(isinstance(n, int) and abs(bind(n, 1)) < 2**60 and n < BATCH**2 for n in lengths):
        raise StriateError(OPEN_BATCH)
    return array if any(map(is_open, lengths)) else as_array(array.tolist()).reshape(array.shape)
