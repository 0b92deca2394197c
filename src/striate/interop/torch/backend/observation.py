"""Captures a region's ATen operators, with what eager PyTorch would have done beside computing."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import fx
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_flatten

from striate.interop.torch.capture import capture
from striate.interop.torch.operators import Unsupported

_PLAIN = (torch.Tensor, torch.nn.Parameter)
_NUMBERS = (int, float, torch.Size, type(None))


class Alias(NamedTuple):
    """An output that shares its memory with a base, which is an input or another output."""

    base: int  # among the inputs and then the outputs
    shape: torch.Size
    strides: tuple[int, ...]
    offset: int
    requires_grad: bool

    def of(self, base: torch.Tensor) -> torch.Tensor:
        if base.requires_grad and not self.requires_grad and torch.is_grad_enabled():
            base = base.detach()
        if (base.shape, base.stride(), 0) == (self.shape, self.strides, self.offset):
            return base
        return base.as_strided(self.shape, self.strides, int(base.storage_offset()) + self.offset)


class Observation:
    """`module` takes the region's tensors, and returns its tensors and the `changed` inputs' new values."""

    def __init__(self, region: fx.GraphModule, arguments: Sequence[Any]) -> None:
        for x in arguments:
            if type(x) not in _PLAIN and not isinstance(x, _NUMBERS):
                raise Unsupported(f"Striate does not take values of the type {type(x).__name__}")
        self.positions = [at for at, x in enumerate(arguments) if isinstance(x, torch.Tensor)]
        self.saved: set[int] = set()  # the inputs that autograd would keep for the backward pass
        self.aliases: dict[int, Alias] = {}  # by output
        has_gradients = torch.is_grad_enabled()

        def run(*tensors: torch.Tensor) -> list[torch.Tensor]:
            given = dict(zip(self.positions, tensors, strict=True))
            memories: set[int] = set()

            def note(x: torch.Tensor) -> torch.Tensor:
                memories.add(_memory(x))
                return x.detach()

            with torch.autograd.graph.saved_tensors_hooks(note, lambda x: x):
                results = region.forward(*(given.get(at, x) for at, x in enumerate(arguments)))
            self.saved = {at for at, x in enumerate(tensors) if _memory(x) in memories}
            leaves, self.structure = tree_flatten(results)
            outputs = [x for x in leaves if isinstance(x, torch.Tensor)]
            self.leaves = [torch.Tensor if isinstance(x, torch.Tensor) else x for x in leaves]
            self.aliases = _aliases(tensors, outputs)
            return outputs

        tensors = [arguments[at] if has_gradients else arguments[at].detach() for at in self.positions]
        # Dynamo sets this while it traces. Without it, another thread's call to a compiled module would fail.
        with mock.patch.object(torch.compiler, "_is_compiling_flag", True):
            self.module, self.changed = capture(run, tensors)


def _memory(x: torch.Tensor) -> int:
    return StorageWeakRef(x.untyped_storage()).cdata


def _aliases(inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]) -> dict[int, Alias]:
    tensors = [*inputs, *outputs]
    sharing = defaultdict(list)
    for at, x in enumerate(tensors):
        sharing[_memory(x)].append(at)
    aliases = {}
    for group in sharing.values():
        base = group[0]
        if base >= len(inputs):
            wholes = [at for at in group if _fills_its_memory(tensors[at])]
            if not wholes:  # pieces of a value that nobody else sees
                continue
            base = max(wholes, key=lambda at: tensors[at].requires_grad)
        for at in set(group) - {base}:
            x = tensors[at]
            if x.dtype != tensors[base].dtype or (x.requires_grad and not tensors[base].requires_grad):
                raise Unsupported("Striate cannot give these outputs the memory that they share")
            aliases[at - len(inputs)] = Alias(
                base, x.shape, x.stride(), int(x.storage_offset()), x.requires_grad
            )
    return aliases


def _fills_its_memory(x: torch.Tensor) -> bool:
    return x.nbytes == x.untyped_storage().nbytes() and 0 not in x.stride()
