"""Which nodes can work on a slice of the batch at a time, and how large a slice should be.

A thread takes a slice through many steps while it is in the cache. Only a sum over the batch, such as batch
norm's, makes all slices wait. The nodes between two such sums form a *level*, and share a slice size.
"""

from collections import defaultdict
from collections.abc import Iterator

from striate.codegen import Target
from striate.cpu.integers import largest_divisor
from striate.cpu.tuning import FLOAT_BYTES, tuning_of
from striate.graph import Broadcast, Elementwise, Embed, Gather, Graph, Input, Node, Reduce, Slice, Transpose
from striate.ops import Conv, ConvInputGradient, ConvWeightGradient, Pad, PadGradient

TOO_SMALL = 16  # slices this many times smaller than the best are not worth their calls


class Weights(Input):
    """An input that holds no samples, even if its first axis is as long as the batch."""


def _may_hold_samples(node: Node) -> bool:
    return isinstance(node.op, Input) and not isinstance(node.op, Weights)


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


def _sources(graph: Graph) -> list[Node]:
    """Where samples may begin: at the inputs, or at a convolution of values that are drawn or gathered."""
    return [node for node in graph.nodes if _may_hold_samples(node) or _slides(node)]


def _slides(node: Node) -> bool:
    return isinstance(node.op, Conv | ConvInputGradient) and node.op.window.rank > 0


def _batch_size(graph: Graph) -> int:
    """That of the largest convolution, or else of the largest input that is worked on sample by sample.

    So an argument that is unused, or is only a table to take samples from, plays no part.
    """
    candidates = [node for node in graph.nodes if _slides(node)] or list(_inputs_read_whole(graph))
    return max(candidates, key=lambda x: x.size).shape[0] if candidates else 0


def _inputs_read_whole(graph: Graph) -> Iterator[Node]:
    for node in graph.nodes:
        for position, x in enumerate(node.inputs):
            is_table = isinstance(node.op, Gather | Slice) and position == 0
            picks_samples = is_table and not keeps_samples_apart(node, position)
            if _may_hold_samples(x) and x.shape and not picks_samples:
                yield x


class Slicing:
    def __init__(self, graph: Graph, target: Target) -> None:
        self.batch = _batch_size(graph)
        self.batched = {x for x in _sources(graph) if self.batch and x.shape[:1] == (self.batch,)}
        self.target = target
        self.level: dict[Node, int] = {}
        self._sample_bytes: dict[int, int] = defaultdict(int)  # of each level's largest value
        for node in graph.nodes:
            self._place(node)
        self.samples = {level: self.sizes(level)[0] for level in self._sample_bytes}

    def _place(self, node: Node) -> None:
        """Find the node's level, and whether its first axis holds the samples."""
        after_inputs = (self.level[x] + 1 if sums_over_samples(x) else self.level[x] for x in node.inputs)
        level = self.level[node] = max(after_inputs, default=0)
        if any(x in self.batched and keeps_samples_apart(node, at) for at, x in enumerate(node.inputs)):
            self.batched.add(node)
        for x in self.batched.intersection((node, *node.inputs)):
            self._sample_bytes[level] = max(self._sample_bytes[level], FLOAT_BYTES * x.size // self.batch, 1)

    def sizes(self, level: int) -> list[int]:
        """The slice size that suits a level's values, and after it the larger ones that they could bear."""
        target, tuning, sample_bytes = self.target, tuning_of(self.target), self._sample_bytes[level]
        for_cache = target.l2 // tuning.live_values
        for_threads = self.batch * sample_bytes // tuning.even_slices
        slice_bytes = max(target.l1, min(for_cache, for_threads))
        best = largest_divisor(self.batch, slice_bytes / sample_bytes)
        if TOO_SMALL * best * sample_bytes < slice_bytes:  # a prime batch of tiny samples
            return [self.batch]
        most = min(self.batch // tuning.fewest_slices, int(target.l2 * tuning.block_share) // sample_bytes)
        return [best, *(size for size in range(best + 1, most + 1) if self.batch % size == 0)]

    def samples_for(self, node: Node) -> int | None:
        """The slice size for this node's work, or None if it is not about samples."""
        summed = sums_over_samples(node) and not self.batched.isdisjoint(node.inputs)
        return self.samples[self.level[node]] if node in self.batched or summed else None
