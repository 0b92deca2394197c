"""A segment's forward and backward passes, compiled as one graph, and called with PyTorch's tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import fx

from striate.cpu import settings
from striate.cpu.plan.slicing import Weights
from striate.cpu.two_passes import TwoPasses
from striate.errors import StriateError
from striate.graph import FLOAT, Graph, Input, Node, StopGradient, expand, grad, tracing
from striate.interop.torch.backend.memory import Layout, borrow_block, openmp_team
from striate.interop.torch.translation import dtype_of, translate
from striate.nn.transposes import cancel_transposes
from striate.program.checks import label_checks
from striate.program.devices import chosen_precision
from striate.program.index_checks import index_checks


class Passes:
    """Gives the gradients of the `wanted` inputs from those of the `used` outputs, which are all by default.

    The graph's inputs are the segment's and then the upstream gradients. Its outputs are the segment's and
    then the inputs' gradients. Each has its axes in the order of PyTorch's memory, so it is used in place.
    """

    def __init__(self, module: fx.GraphModule, wanted: list[int], used: tuple[int, ...] | None) -> None:
        sources = module.graph.find_nodes(op="placeholder")
        self.input_count = len(sources)
        self._inputs = [Layout.like(node.meta["val"]) for node in sources]
        self._outputs = [Layout.like(node.meta["val"]) for node in module.graph.output_node().args[0]]
        with tracing() as trace:
            forward = self._forward_graph(module)
            inputs, outputs = forward.inputs, forward.outputs
            differentiable = _differentiable(forward, [inputs[at] for at in wanted])
            self.constant_outputs = [at for at in range(len(outputs)) if at not in differentiable]
            self.used = differentiable if used is None else used
            upstream = [Input(outputs[at].shape)() for at in self.used]
            gradients: dict[int, Node] = {}
            if self.used:
                first, *others = ((outputs[at] * x).sum() for at, x in zip(self.used, upstream, strict=True))
                found = zip(wanted, grad(sum(others, first), [inputs[at] for at in wanted]), strict=True)
                gradients = {at: gradient for at, gradient in found if gradient not in trace.unreached}
        self._reached = list(gradients)
        self._checks = label_checks(forward) + index_checks(forward)
        graph = expand(Graph((*inputs, *upstream), (*outputs, *gradients.values())))
        chosen = replace(settings.current(), threads=torch.get_num_threads())
        if chosen_precision() != "int16":
            chosen = replace(chosen, int16="never")
        self.program = TwoPasses(graph, len(outputs), chosen, openmp_team())

        # Each input is saved by autograd, as in eager PyTorch; or copied, as only our backward pass reads it;
        # or not needed again.
        self.saved = [at for at, node in enumerate(sources) if node.meta.get("is_saved", True)]
        self.copied = sorted(self.program.read_late.intersection(range(len(inputs))).difference(self.saved))
        self.unread = sorted(set(range(len(inputs))).difference(self.saved, self.copied))

    def _forward_graph(self, module: fx.GraphModule) -> Graph:
        inputs, values = [], []
        for node, layout in zip(module.graph.find_nodes(op="placeholder"), self._inputs, strict=True):
            is_statistic = len(layout.shape) == 1 and layout.dtype.is_floating_point
            kind = Weights if node.meta.get("is_weight") or is_statistic else Input
            shape_in_memory = tuple(layout.shape[axis] for axis in layout.order)
            inputs.append(kind(shape_in_memory, dtype_of(node.meta["val"]))())
            values.append(inputs[-1].transpose(np.argsort(layout.order).tolist()))
        outputs = zip(translate(module, values), self._outputs, strict=True)
        graph = Graph(tuple(inputs), tuple(y.transpose(layout.order) for y, layout in outputs))
        return cancel_transposes(graph, through_reshapes=True)

    def accepts(self, inputs: Sequence[torch.Tensor]) -> bool:
        """Not if an index is out of range. We would clamp it, and PyTorch raises an error."""
        if not self._checks:
            return True
        laid_out = zip(self._inputs, inputs, strict=True)
        arrays = [np.from_dlpack(layout.arranged(x).detach().permute(layout.order)) for layout, x in laid_out]
        try:
            for check in self._checks:
                check(arrays)
        except (StriateError, IndexError):
            return False
        return True

    def forward(self, inputs: Sequence[torch.Tensor]) -> tuple[list[torch.Tensor], torch.Tensor]:
        """The outputs, and what is kept for the backward pass."""
        given = list(map(Layout.arranged, self._inputs, inputs))
        outputs, kept = [layout.empty() for layout in self._outputs], borrow_block(self.program.kept_bytes)
        tensors = [*given, *[None] * len(self.used), *outputs, *[None] * len(self._reached)]
        self.program.forward(_addresses(tensors), kept.data_ptr())
        return outputs, kept

    def backward(
        self, inputs: Mapping[int, torch.Tensor], upstream: Sequence[Any], kept: torch.Tensor
    ) -> dict[int, torch.Tensor]:
        read = self.program.read_late
        given = [
            layout.arranged(inputs[at]) if at in read else None for at, layout in enumerate(self._inputs)
        ]
        given += [self._outputs[at].arranged(upstream[at]) for at in self.used]
        gradients = {at: self._inputs[at].empty() for at in self._reached}
        tensors = [*given, *[None] * len(self._outputs), *gradients.values()]
        self.program.backward(_addresses(tensors), kept.data_ptr())
        return gradients


def _addresses(tensors: Sequence[torch.Tensor | None]) -> list[int]:
    return [0 if x is None else x.data_ptr() for x in tensors]


def _differentiable(graph: Graph, sources: list[Node]) -> tuple[int, ...]:
    """The outputs from which a gradient reaches one of these inputs."""
    affected = set(sources)
    for node in graph.nodes:
        if (
            node.dtype == FLOAT
            and not isinstance(node.op, StopGradient)
            and not affected.isdisjoint(node.inputs)
        ):
            affected.add(node)
    return tuple(at for at, y in enumerate(graph.outputs) if y in affected)
