"""Captures a module in one mode, with its layers' names and with the batch size left open."""

import copy
import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.utils._pytree import tree_leaves

from striate.graph import BATCH, Input
from striate.interop.torch.capture import Captured, capture
from striate.interop.torch.operators import Unsupported
from striate.nn.network import ROOT

# Two captures show which numbers are multiples of the batch size. Neither is 1, which would broadcast.
_BATCH_SIZES = 3, 8
_KINDS: dict[str, tuple[type, ...]] = {
    "Conv": (torch.nn.Conv1d, torch.nn.Conv2d, torch.nn.Conv3d),
    "ConvTranspose": (torch.nn.ConvTranspose1d, torch.nn.ConvTranspose2d, torch.nn.ConvTranspose3d),
    "Dense": (torch.nn.Linear,),
}


@dataclass(frozen=True)
class ModuleGraph:
    """Takes the module's tensors, then the inputs. Gives the outputs, each layer's, then the changes."""

    captured: Captured
    kinds: dict[str, str]  # of the layers, by path


def tensors_of(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """The parameters and the buffers. One that is tied goes by its first name."""
    return {**dict(module.named_parameters()), **dict(module.named_buffers())}


def clone(module: torch.nn.Module) -> torch.nn.Module:
    """A copy that shares the tensors, which a capture never writes to."""
    shared = {id(tensor): tensor for tensor in tensors_of(module).values()}
    for part in module.modules():  # weight norm leaves a computed tensor behind, which deepcopy refuses
        shared |= {id(x): x.detach() for x in vars(part).values() if isinstance(x, torch.Tensor)}
    return copy.deepcopy(module, shared)


def capture_module(
    module: torch.nn.Module, inputs: Sequence[Input], *, training: bool, channels_last: bool
) -> ModuleGraph:
    """With `channels_last`, the graph takes and returns that layout, and the module sees its own."""
    first, second = (_capture(module, inputs, batch, training, channels_last) for batch in _BATCH_SIZES)
    _open_batch(first.captured.module, second.captured.module)
    return first


def _capture(
    original: torch.nn.Module, inputs: Sequence[Input], batch: int, training: bool, channels_last: bool
) -> ModuleGraph:
    module, tensors = clone(original), tensors_of(original)
    held = [part for part in module.modules() if module.training and not part.training]
    module.train(training)
    for part in held:  # as a batch norm is, to keep its statistics
        part.training = False
    layers = _Layers()
    layers.watch(module)

    def forward(*given: torch.Tensor) -> list[torch.Tensor]:
        state = dict(zip(tensors, given, strict=False))
        samples = [x.clone() for x in given[len(tensors) :]]  # which the module may change in place
        if channels_last:
            samples = [x.movedim(-1, 1) for x in samples]
        results = tree_leaves(torch.func.functional_call(module, state, tuple(samples)))
        outputs = [y for y in results if y is not None]
        if not outputs or not all(isinstance(y, torch.Tensor) for y in outputs):
            raise Unsupported("it must return tensors, alone or in a tuple, a list or a dict")
        for old, new in zip(given, state.values(), strict=False):
            if new is not old:  # the module gave the buffer's name to another tensor
                old.copy_(new.detach())
        if channels_last:
            outputs = [y.movedim(1, -1) if y.ndim > 2 else y for y in outputs]
        return [*outputs, *layers.outputs]

    examples = [torch.empty(batch, *x.shape[1:], dtype=getattr(torch, x.dtype)) for x in inputs]
    for x in examples:  # so that autograd shows any backward pass that cannot be followed
        x.requires_grad_(x.is_floating_point())
    return ModuleGraph(capture(forward, [*tensors.values(), *examples]), layers.kinds)


@dataclass
class _Layers:
    """Gives each node the path of the module that made it, and keeps each module's output."""

    kinds: dict[str, str] = field(default_factory=dict)
    outputs: list[torch.Tensor] = field(default_factory=list)
    _running: list[str] = field(default_factory=lambda: [""])
    _uses: Counter[str] = field(default_factory=Counter)

    def watch(self, root: torch.nn.Module) -> None:
        own_name = type(root).__name__ if hasattr(root, ROOT) else ROOT
        for name, module in root.named_modules():
            module.register_forward_pre_hook(
                lambda *_, name=name or own_name: self._enter(name), prepend=True
            )
            module.register_forward_hook(self._leave)

    def _enter(self, name: str) -> None:
        self._name_new_nodes()
        self._uses[name] += 1
        self._running.append(name if self._uses[name] == 1 else f"{name}#{self._uses[name]}")

    def _leave(self, module: torch.nn.Module, inputs: Any, output: Any) -> None:
        self._name_new_nodes()
        path = self._running.pop()
        if isinstance(output, torch.Tensor):
            kinds = (kind for kind, classes in _KINDS.items() if isinstance(module, classes))
            self.kinds[path] = next(kinds, type(module).__name__)
            self.outputs.append(output.clone())  # a later layer may change it in place

    def _name_new_nodes(self) -> None:
        mode: Any = get_proxy_mode()
        for node in reversed(mode.tracer.graph.nodes):
            if "path" in node.meta:
                break
            node.meta["path"] = self._running[-1]


def _open_batch(first: fx.GraphModule, second: fx.GraphModule) -> None:
    """Put the open length in the first graph, wherever a number is proportional to the batch size."""
    for node, other in zip(first.graph.nodes, second.graph.nodes, strict=False):
        try:
            if node.target != other.target:
                raise ValueError
            if node.op == "get_attr" and not torch.equal(
                *map(operator.attrgetter(node.target), (first, second))
            ):
                raise ValueError
            node.args, node.kwargs = _opened((node.args, node.kwargs), (other.args, other.kwargs))
        except ValueError:
            raise Unsupported(
                f"{node.meta.get('path') or 'it'} computes with the batch size in Python, "
                "but a Model takes any batch size"
            ) from None


def _opened(a: Any, b: Any) -> Any:
    """Raises ValueError unless the two arguments are the same but for the batch size."""
    if isinstance(a, tuple | list):
        items = [_opened(*pair) for pair in zip(a, b, strict=True)]
        return tuple(items) if isinstance(a, tuple) else items
    if isinstance(a, dict):
        return dict(zip(a, _opened(list(a.values()), list(b.values())), strict=True))
    if str(a) == str(b):  # nodes by their names, and NaN too
        return a
    small, large = _BATCH_SIZES
    if type(a) is not int or a % small or a // small * large != b:
        raise ValueError
    return a // small * BATCH
