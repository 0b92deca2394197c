"""Which batch sizes evaluate a given number of samples. The choice depends on shapes alone."""

from dataclasses import dataclass

from striate.graph import BATCH, Graph, Node, Reshape, Size, bind, is_open
from striate.graph.node import Cellwise
from striate.ops import Draw, Print

BATCH_SIZES = (1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256)
LARGEST_VALUE_BYTES = 2**28  # a batch is cut into pieces before any one value in the network passes this
_CALL_BYTES = 2**17  # as many as could be computed in the time that one more call takes
_TOLERATED_WASTE = 0.1  # of the whole job, to save compiling for another size


@dataclass(frozen=True)
class Batching:
    """The batch sizes that a graph is compiled for, and what a call costs, counted in bytes moved."""

    sizes: tuple[int, ...]
    input_bytes: int  # of one sample
    sample_bytes: int  # of the values that one sample gives rise to, other than those that fuse away
    call_bytes: int  # that a call costs whatever its size, chiefly the weights

    @staticmethod
    def of(graph: Graph, largest_value: int) -> "Batching":
        stored = (x for x in graph.nodes if is_open(x.size) and not isinstance(x.op, Cellwise | Reshape))
        return Batching(
            tuple(n for n in BATCH_SIZES if n == 1 or n * largest_value <= LARGEST_VALUE_BYTES),
            sum(bind(x.nbytes, 1) for x in graph.inputs),
            sum(bind(x.nbytes, 1) for x in stored),
            sum(variable.nbytes for variable in graph.variables) + _CALL_BYTES,
        )

    def pieces(self, count: int) -> list[int]:
        """Sizes that cover `count` samples. Only the last can need padding."""
        whole, left = divmod(count, self.sizes[-1])
        pieces = [self.sizes[-1]] * whole
        allowance = self.call_bytes + _TOLERATED_WASTE * count * self.sample_bytes
        while left > 0:
            above = next(size for size in self.sizes if size >= left)
            below = next(size for size in reversed(self.sizes) if size <= left)
            # Pad the rest if that is cheap, by preference to the last size, which is compiled anyway.
            # Otherwise take off the largest piece that needs no padding.
            paddable = [size for size in (*pieces[-1:], above) if size >= left]
            cheap = (size for size in paddable if self._padding_cost(left, size) <= allowance)
            pieces.append(next(cheap, below))
            left -= pieces[-1]
        return pieces

    def _padding_cost(self, count: int, size: int) -> int:
        """The wasted samples, and the copy of the input."""
        return (size - count) * self.sample_bytes + 2 * size * self.input_bytes


def keeps_samples_apart(graph: Graph) -> bool:
    """Whether each sample's rows depend on that sample alone, so that a batch can be padded or cut."""

    def by_sample(node: Node) -> bool:
        return node.ndim > 0 and is_open(node.shape[0]) and not is_open(node.size // BATCH)

    def concerns_the_batch(node: Node) -> bool:
        if isinstance(node.op, Draw):
            return node.op.kind == "permutation" or not by_sample(node)
        return isinstance(node.op, Size | Print)

    touched = [x for x in graph.nodes if is_open(x.size) or any(is_open(y.size) for y in x.inputs)]
    return (
        all(x.shape[:1] == (BATCH,) for x in graph.inputs)
        and all(map(by_sample, [*touched, *graph.outputs]))
        and not any(map(concerns_the_batch, graph.nodes))
    )
