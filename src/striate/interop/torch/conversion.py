"""A module as a Model, with variables of its own under the module's names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from striate.errors import StriateError
from striate.graph import (
    BATCH,
    Graph,
    Input,
    Node,
    Read,
    Reshape,
    Transpose,
    Variable,
    as_node,
    describe,
    tracing,
)
from striate.graph.leaves import canonical_dtype
from striate.graph.node import current_path
from striate.interop.state_dict import own_axes
from striate.interop.torch.modules import ModuleGraph, capture_module, clone, tensors_of
from striate.interop.torch.operators import Modes, Unsupported
from striate.interop.torch.translation import dtype_of, translate
from striate.nn import Model
from striate.nn.network import Network, Tap
from striate.nn.sizes import Shapes
from striate.nn.transposes import cancel_transposes
from striate.ops import BatchNorm, Dropout
from striate.text import excerpt


def convert(module: Any, example: Any, *, channels_last: bool = False, seed: int | None = 0) -> Model:
    """With `channels_last`, the example and the Model have Striate's layout, and not the module's."""
    if not isinstance(module, torch.nn.Module) or isinstance(module, torch.jit.ScriptModule):
        raise StriateError(f"expected a torch.nn.Module written in Python, not a {type(module).__name__}")
    module = getattr(module, "_orig_mod", module)  # what torch.compile wrapped
    examples = [x.detach().numpy() if isinstance(x, torch.Tensor) else x for x in tree_leaves(example)]
    if not examples or not all(isinstance(x, np.ndarray) and x.ndim for x in examples):
        raise StriateError("the example must be a batch, as a tensor or an array, or a tuple of those")
    dtypes = [canonical_dtype(x.dtype) for x in examples]
    converter = _Converter(module, dtypes, channels_last, seed)
    network = converter.network(tuple(x.shape[1:] for x in examples))
    network.require_fit()
    return Model.from_network(network, converter.network)


class _Converter(Modes):
    """Every size and both modes share one set of variables."""

    def __init__(self, module: torch.nn.Module, dtypes: list[str], channels_last: bool, seed: int | None):
        if any(map(torch.nn.parameter.is_lazy, tensors_of(module).values())):
            raise StriateError("the module has lazy layers; call it once, so that they have their weights")
        self._module, self._dtypes, self._channels_last = clone(module), dtypes, channels_last
        self._random = np.random.default_rng(seed)
        self._variables: dict[str, Variable] = {}
        self._axes: dict[str, tuple[int, ...]] = {}

    def network(self, shapes: Shapes) -> Network:
        inputs = [Input((BATCH, *shape), dtype) for shape, dtype in zip(shapes, self._dtypes, strict=True)]
        try:
            evaluation, training = (self._capture(inputs, training=mode) for mode in (False, True))
            if not self._variables:
                self._make_variables(evaluation, training)
            network = self._translate(evaluation, inputs)
            if training.captured.module.code == evaluation.captured.module.code:
                return self._with_buffers_held(network)
            return self._with_buffers_held(network.with_training(self._translate(training, inputs)))
        except Unsupported as error:
            raise StriateError(
                f"cannot convert {type(self._module).__name__}: {error}. "
                'torch.compile(module, backend="striate") leaves such parts to PyTorch'
            ) from error

    def _capture(self, inputs: list[Input], *, training: bool) -> ModuleGraph:
        try:
            return capture_module(self._module, inputs, training=training, channels_last=self._channels_last)
        except StriateError:
            raise
        except torch._subclasses.fake_tensor.DataDependentOutputException as error:
            raise Unsupported("its Python reads the values in a tensor, as .item() and `if` do") from error
        except torch._subclasses.fake_tensor.DynamicOutputShapeException as error:
            raise Unsupported(f"the shape of {error.func.__name__} depends on a tensor's values") from error
        except Exception as error:  # the module is the user's code, and may raise anything
            shapes = " and ".join(describe(self._as_given(x.shape)) for x in inputs)
            raise StriateError(
                f"{type(self._module).__name__} fails on {shapes}: {excerpt(error)}"
            ) from error

    def _as_given(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (shape[0], shape[-1], *shape[1:-1]) if self._channels_last else shape

    def _make_variables(self, evaluation: ModuleGraph, training: ModuleGraph) -> None:
        """Weights take Striate's layouts. A buffer that is neither saved nor changed is a constant."""
        saved, changed = self._module.state_dict().keys(), training.captured.changed
        kinds = {**evaluation.kinds, **training.kinds}
        for position, (name, tensor) in enumerate(tensors_of(self._module).items()):
            if name.endswith("num_batches_tracked") or (name not in saved and position not in changed):
                continue
            dtype_of(tensor)
            self._axes[name] = own_axes(name, tensor.ndim, kinds)
            values = tensor.detach().numpy().transpose(self._axes[name])
            self._variables[name] = Variable(values, trainable=tensor.requires_grad, name=name)

    def _read(self, name: str, tensor: torch.Tensor) -> Node:
        if name not in self._variables:
            return as_node(tensor.detach().numpy())
        return self._variables[name].transpose(np.argsort(self._axes[name]).tolist())

    def _translate(self, graph: ModuleGraph, inputs: Sequence[Input]) -> Network:
        tensors, given = tensors_of(self._module), tuple(x() for x in inputs)
        with tracing():
            state = [self._read(name, tensor) for name, tensor in tensors.items()]
            results = translate(graph.captured.module, [*state, *given], self)
            roots = cancel_transposes(Graph(given, tuple(results)), through_reshapes=True).outputs
        # The module's outputs come first, then each layer's output, and then the changed tensors' values.
        first_value = len(roots) - len(graph.captured.changed)
        first_tap = first_value - len(graph.kinds)
        outputs, taps, values = roots[:first_tap], roots[first_tap:first_value], roots[first_value:]
        names = dict(enumerate(tensors))
        updates = {
            self._variables[names[position]]: value
            for position, value in zip(graph.captured.changed, values, strict=True)
            if names.get(position) in self._variables and not _is_unchanged(value, names[position])
        }
        whole = Graph(given, outputs, updates)
        nodes = set(whole.nodes)
        layers = {
            path: Tap(kind, _within(tap, nodes, set(outputs)))
            for (path, kind), tap in zip(graph.kinds.items(), taps, strict=True)
        }
        return Network.assembled(whole, self._variables, layers)

    def _with_buffers_held(self, network: Network) -> Network:
        """A variable that a graph assigns to is no weight, so nothing can train it."""
        buffers = dict(self._module.named_buffers())
        with tracing():
            held: Mapping[Variable, Node] = {x: x.traced() for x in network.weights if x.name in buffers}
        return replace(network, graph=replace(network.graph, updates={**held, **network.graph.updates}))

    def dropout(self, x: Node, rate: float) -> Node:
        name = f"{current_path()}.counter"
        if name not in self._variables:
            self._variables[name] = Variable(self._random.integers(2**62), name=name)
        return Dropout(float(rate))(x, self._variables[name].traced())

    def batch_norm(self, op: BatchNorm, *inputs: Node) -> tuple[Node, Node, Node]:
        """Left undecided, as the layer is, so that the Model keeps the statistics and can be frozen."""
        _, scale, _, mean, variance = inputs
        if all(isinstance(x.op, Read) for x in inputs[1:]) and _is_learned(scale):
            return op(*inputs), mean, variance
        return op.train(op(*inputs))


def _is_learned(x: Node) -> bool:
    return isinstance(x.op, Read) and x.op.variable.trainable


def _is_unchanged(value: Node, name: str) -> bool:
    return isinstance(value.op, Read) and value.op.variable.name == name


def _within(output: Node, nodes: set[Node], results: set[Node]) -> Node:
    """The value that stands for a layer's output, now that the transposes round it are gone."""
    while output not in results and (
        isinstance(output.op, Transpose) or (isinstance(output.op, Reshape) and output not in nodes)
    ):
        (output,) = output.inputs
    return output
