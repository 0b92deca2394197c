"""Which nodes can work on a slice of the batch at a time, and how large a slice should be.

A thread takes a slice through many steps while it is in the cache. Only a sum over the batch, such as batch
norm's, makes all slices wait. The nodes between two such sums form a *level*, and share a slice size.
"""

from collections import defaultdict

from striate.codegen import Target
from striate.cpu.schedules import largest_divisor
from striate.graph import Broadcast, Elementwise, Embed, Graph, Node, Reduce, Slice, Transpose
from striate.ops import Conv, ConvInputGradient, ConvWeightGradient, Pad, PadGradient


def sums_over_samples(node: Node) -> bool:
    return isinstance(node.op, ConvWeightGradient) or (isinstance(node.op, Reduce) and 0 in node.op.axes)


def keeps_samples_apart(node: Node, position: int) -> bool:
    """Whether each index along the first axis of this input leads only to the same index of the result."""
    op, x = node.op, node.inputs[position]
    if not x.shape or node.shape[:1] != x.shape[:1] or sums_over_samples(node):
        return False
    if isinstance(op, Elementwise | Broadcast):
        return x.ndim == node.ndim
    if isinstance(op, Slice | Embed):
        return op.steps[0] == 1
    if isinstance(op, Transpose):
        return op.axes[0] == 0
    if isinstance(op, Pad | PadGradient):
        return op.widths[0] == (0, 0)
    return position == 0 or not isinstance(op, Conv | ConvInputGradient)


class Slicing:
    def __init__(self, graph: Graph, target: Target) -> None:
        largest = max(graph.inputs, key=lambda x: x.size, default=None)
        self.batch = largest.shape[0] if largest is not None and largest.shape else 0
        self.batched = {x for x in graph.inputs if self.batch and x.shape[:1] == (self.batch,)}
        self.level: dict[Node, int] = {}
        sample_bytes: dict[int, int] = defaultdict(int)
        for node in graph.nodes:
            self.level[node] = max((self.level[x] + sums_over_samples(x) for x in node.inputs), default=0)
            if any(x in self.batched and keeps_samples_apart(node, at) for at, x in enumerate(node.inputs)):
                self.batched.add(node)
            for x in self.batched.intersection((node, *node.inputs)):
                sample_bytes[self.level[node]] = max(sample_bytes[self.level[node]], 4 * x.size // self.batch)
        self.samples = {level: self._slice_size(size, target) for level, size in sample_bytes.items()}

    def _slice_size(self, sample_bytes: int, target: Target) -> int:
        """About eight values are in use at once, and sixteen slices keep threads evenly busy."""
        budget = max(target.l1, min(target.l2 // 8, self.batch * sample_bytes // 16))
        samples = largest_divisor(self.batch, budget / max(sample_bytes, 1))
        return (
            samples if 16 * samples * sample_bytes >= budget else self.batch
        )  # a prime batch of tiny samples

    def samples_for(self, node: Node) -> int | None:
        """The slice size for this node's work, or None if it is not about samples."""
        summed = sums_over_samples(node) and not self.batched.isdisjoint(node.inputs)
        return self.samples[self.level[node]] if node in self.batched or summed else None
