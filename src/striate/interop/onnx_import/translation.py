"""Runs the rules over a file's operators, and settles whether its batch axis and its space are open."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from striate.errors import StriateError
from striate.graph import (
    BATCH,
    FLOAT,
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
from striate.interop.onnx_import.calls import OPEN_BATCH, RULES, Call, Earlier, Store, Tensor, traced_lengths
from striate.interop.onnx_import.file import OnnxFile, Operator, dtype_of
from striate.interop.onnx_import.weights import Weights
from striate.nn import Model
from striate.nn.batching import keeps_samples_apart
from striate.nn.network import Network
from striate.nn.script import Recorder
from striate.nn.script.lengths import Length
from striate.nn.sizes import InputShape, Shapes
from striate.nn.transposes import cancel_transposes
from striate.text import excerpt

# What a rule raises when a file gives it options or inputs of the wrong kind.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
# Of a shape whose lengths are open: the operators that take it as an option, those that make a tensor
# from it, those that make another shape, and those that combine it with values.
_TAKE_LENGTHS = ("AffineGrid", "Expand", "Pad", "Reshape", "Resize", "Slice")
_MAKE_FROM_LENGTHS = ("ConstantOfShape", "Range", "Shape", "Size")
_PASS_LENGTHS_ON = (
    "Abs", "Add", "Cast", "Concat", "Div", "Equal", "Gather", "Identity", "Mod", "Mul", "Neg", "ReduceProd",
    "Reshape", "Slice", "Squeeze", "Sub", "Transpose", "Unsqueeze", "Where",
)  # fmt: skip
_COMPUTE_WITH_LENGTHS = (
    "Add", "Div", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min", "Mod", "Mul",
    "Sub",
)  # fmt: skip


def read(path: Path, input_shape: InputShape | None, patterns: Sequence[str]) -> Model:
    file = OnnxFile(path)
    translator, given = _Translator(file, patterns), inputs.given_shapes(file, input_shape)
    shapes = inputs.settled_shapes(file, given)
    try:
        network = translator.network(shapes)
    except StriateError as error:
        if given is not None or not inputs.has_open_space(file):
            raise
        open_shapes = " and ".join(map(inputs.describe_sample, file.inputs))
        raise StriateError(
            f"its samples have the open shape {open_shapes}; settle it with input_shape=. "
            f"Tried at {' and '.join(map(describe, shapes))}, {error}"
        ) from error

    def at_other_sizes(translate: Callable[[Shapes], Network]) -> Callable[[Shapes], Network] | None:
        if not inputs.has_open_space(file):
            return None
        return lambda other: translate(inputs.settled_shapes(file, other))

    if translator.squeezes_batch and network.has_open_batch:
        with contextlib.suppress(StriateError):  # then the file itself cannot take a single sample
            single = Model.from_network(translator.single(shapes), at_other_sizes(translator.single))
            model = _SqueezingModel.from_network(network, at_other_sizes(translator.network))
            model.for_one_sample = single
            return model
    return Model.from_network(network, at_other_sizes(translator.network))


class _SqueezingModel(Model):
    """A Squeeze with no axes drops the batch axis of a single sample, which one graph cannot express."""

    for_one_sample: Model | None = None  # over the same variables

    def __call__(self, *samples: Any, training: bool | None = None) -> Any:
        if self.for_one_sample is not None and samples and np.shape(samples[0])[:1] == (1,):
            return self.for_one_sample(*samples, training=training)
        return super().__call__(*samples, training=training)


class _ShapeRecorder(Recorder):
    """The rules check for themselves what is done with the open batch axis, so it stays a bare number."""

    def shape_of(self, node: Node) -> Shape:
        return tuple(BATCH if plain(length) == BATCH else length for length in super().shape_of(node))


class _Translator:
    def __init__(self, file: OnnxFile, patterns: Sequence[str]) -> None:
        self._file, self._operators = file, _needed(file)
        if unsupported := sorted({operator.kind for operator in self._operators} - RULES.keys()):
            raise StriateError(f"these operators are not supported: {', '.join(unsupported)}")
        self._weights = Weights(file, self._operators, patterns)
        may_repeat = inputs.has_open_space(file) or any(x.kind == "Squeeze" for x in self._operators)
        self._earlier: Earlier | None = {} if may_repeat else None
        self.squeezes_batch = False

    def single(self, samples: Shapes) -> Network:
        """The network for a batch of exactly one sample."""
        return self._translate([(1, *sample) for sample in samples], None, with_script=False)

    def network(self, samples: Shapes) -> Network:
        """The network with an open batch axis, unless it depends on a batch size that the file fixes."""
        opened = [(BATCH, *sample) for sample in samples]
        if (batch := inputs.declared_batch(self._file)) is None:
            return self._opened(opened, None)
        firsts = [x.shape[0] if x.shape and x.shape[0] else batch for x in self._file.inputs]
        with contextlib.suppress(StriateError):
            if set(firsts) == {batch}:
                network = self._opened(opened, batch)
                if keeps_samples_apart(network.graph):
                    return network
        # The network depends on its declared batch size, so it keeps that.
        shapes = [(first, *sample) for first, sample in zip(firsts, samples, strict=True)]
        return self._translate(shapes, None, with_script=False)

    def _opened(self, shapes: Sequence[Shape], fixed_batch: int | None) -> Network:
        network = self._translate(shapes, fixed_batch, with_script=False)
        if not inputs.has_open_space(self._file):
            return network
        # A length that meets values can be traced, unless a size is then computed from the result.
        for traces_lengths in True, False:
            with contextlib.suppress(StriateError):
                scripted = self._translate(
                    shapes, fixed_batch, with_script=True, traces_lengths=traces_lengths
                )
                return replace(network, script=scripted.script)
        return network  # each size is translated afresh

    def _translate(
        self,
        shapes: Sequence[Shape],
        fixed_batch: int | None,
        *,
        with_script: bool,
        traces_lengths: bool = False,
    ) -> Network:
        file, store = self._file, Store(self._file.stored_numbers, self._earlier)
        store.traces_lengths = traces_lengths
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
                        _apply(Call(operator, file.opset, store, fixed_batch), values, self._weights)
                    made_so_far = as_node(0).serial - given[0].serial  # nodes are numbered as they are made
                    limits.check_count(made_so_far, limits.PRIMITIVES, "primitives")
                except _MALFORMED as error:
                    cause = error if isinstance(error, StriateError) else f"it is malformed ({error})"
                    raise StriateError(f"{operator.name} ({operator.kind}): {excerpt(cause)}") from error
            graph = Graph(given, tuple(as_node(_bare(_look_up(values, name))) for name in file.outputs))
        self.squeezes_batch |= store.squeezes_batch
        for node in graph.nodes:
            limits.check_tensor(node.shape)
        kinds = {operator.name: operator.kind for operator in self._operators}
        network = Network.by_paths(cancel_transposes(graph), {}, kinds)
        network.require_fit()
        script = recorder.script(graph.outputs) if with_script else None
        if script is None:
            return network
        return replace(network, script=replace(script.trimmed(), is_imported=True))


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


def _apply(call: Call, values: dict[str, Tensor], weights: Weights) -> None:
    given = [_look_up(values, name) if name else None for name in call.operator.inputs]
    if not _follows_lengths(call, given):
        given = [traced_lengths(x) if _is_traced(call, x) else _bare(x) for x in given]
    call.store.spend(sum(x.size for x in given if isinstance(x, np.ndarray)))
    call, given = _with_weights(call, given, weights)
    results: Any = RULES[call.operator.kind](call, *given)
    if not isinstance(results, tuple | list):
        results = [results]
    for name, result in zip(call.operator.outputs, results, strict=False):
        if name and name in values:
            raise StriateError(f"the name {name!r} is given to two tensors")
        tensor = np.fromiter([result], object).reshape(()) if type(result) in (Length, int) else result
        limits.check_tensor(np.shape(tensor))
        values[name] = tensor if isinstance(tensor, Node) else _known(call.store, tensor)


def _with_weights(call: Call, given: list[Any], weights: Weights) -> tuple[Call, list[Any]]:
    """Tell the call which operands are constants, and make variables of the weights that no layer owns."""
    operator = call.operator
    arrays = {position: x for position, x in enumerate(given) if isinstance(x, np.ndarray)}
    constants = (id(x) for at, x in arrays.items() if weights.is_constant(operator, operator.inputs[at]))
    call, operands = replace(call, constants=frozenset(constants)), list(given)
    for position, array in arrays.items():
        if role := weights.role(operator, position, array):
            # Exporters merge weights that start out equal, and those hold one number throughout.
            may_be_merged = array.size > 1 and array.min() == array.max()
            operands[position] = call.weight(role, array, owner=None if may_be_merged else id(array))
    return call, operands


def _follows_lengths(call: Call, given: Sequence[Tensor | None]) -> bool:
    """Whether the rule can take open lengths as they are. Any other fixes them, in the script."""
    kind, is_shape = call.operator.kind, [x is None or _is_shape(x) for x in given]
    if kind in _MAKE_FROM_LENGTHS or (kind in _TAKE_LENGTHS and not is_shape[0]):
        return True
    if kind == "Cast" and dtype_of(call.option("to")) != INT:
        return call.store.traces_lengths
    return kind in _PASS_LENGTHS_ON and all(is_shape)


def _is_traced(call: Call, x: Tensor | None) -> bool:
    holds_lengths = x is not None and x.dtype == object
    return holds_lengths and call.store.traces_lengths and call.operator.kind in _COMPUTE_WITH_LENGTHS


def _is_shape(x: Tensor) -> bool:
    return isinstance(x, np.ndarray) and x.dtype != FLOAT


def _bare(tensor: Any) -> Any:
    """An array of lengths as plain integers, which fixes in the script any that depend on the size."""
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
