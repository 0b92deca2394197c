"""A graph with AllSum in it, cut into segments that any back end can run, with MPI between them."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from striate.graph import Array, Elementwise, Graph, Input, Node, Variable, rebuild, topological
from striate.ops import AllSum
from striate.program.cluster import require_same
from striate.program.job import Job

RANK_STRIDE = 0x1B03738712FAD5C9  # odd, and spread over both halves of a key


class Segment(NamedTuple):
    """A graph of its own, and the nodes of the whole graph that its inputs and outputs stand for."""

    graph: Graph
    takes: list[Node]
    gives: list[Node]
    sums: list[Node]  # the AllSum nodes that MPI computes once it has run


def split(graph: Graph) -> list[Segment]:
    """Cut the graph at its sums. Sums that do not depend on one another share a cut.

    What depends on an argument or a sum is computed as early as it can be, so that activations do not cross
    a cut. All else is computed wherever it is used. That is sound since only the last segment updates.
    """
    stage = dict.fromkeys(graph.inputs, 0)  # the first segment that can compute each node
    for node in graph.nodes:
        earlier = [stage[x] for x in node.inputs if x in stage]
        if isinstance(node.op, AllSum):
            stage[node] = max(earlier, default=0) + 1
        elif earlier:
            stage[node] = max(earlier)
    sums = [node for node in graph.nodes if isinstance(node.op, AllSum)]
    last = max((stage[node] for node in sums), default=0)

    segments: list[Segment] = []
    wanted_later: list[Node] = []
    for number in range(last, -1, -1):
        summed = [node for node in sums if stage[node] == number + 1]
        given = {*graph.inputs, *sums, *(node for node in stage if stage[node] < number)}
        wanted = [node for node in wanted_later if node not in given and stage[node] == number]
        gives = [*(graph.outputs if number == last else wanted), *(node.inputs[0] for node in summed)]
        gives = list(dict.fromkeys(gives))
        updates = graph.updates if number == last else {}
        roots = [*gives, *updates.values()]
        takes = [node for node in topological(roots, stop=given) if node in given]
        inputs = {node: Input(node.shape, node.dtype)() for node in takes}
        copies = rebuild(roots, inputs)
        part = Graph(
            tuple(inputs.values()),
            tuple(copies[node] for node in gives),
            {variable: copies[node] for variable, node in updates.items()},
        )
        segments.insert(0, Segment(part, takes, gives, summed))
        wanted_later += takes
    return segments


def _vary_randomness(graph: Graph, rank: int) -> Graph:
    """Give each rank its own random numbers. Counters stay equal, so one rank's state resumes them all."""

    def rekey(node: Node) -> Node:
        if node.op != Elementwise("uniform"):
            return node
        key, index = node.inputs
        return node.op(key + rank * RANK_STRIDE % 2**63, index)

    return graph.rewritten(rekey)


_compared: WeakValueDictionary[int, Variable] = WeakValueDictionary()  # found equal on all ranks, by id


class Segmented:
    """Runs an expanded graph on this rank of a job."""

    def __init__(self, graph: Graph, job: Job, build: Callable[[Graph], Any]) -> None:
        self.graph, self.job = _vary_randomness(graph, job.rank), job
        self.segments = split(self.graph)
        self.executables = [build(segment.graph) for segment in self.segments]
        self._uncompared = self.graph.variables

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        self._compare_variables()
        values = dict(zip(self.graph.inputs, arrays, strict=True))
        for segment, run in zip(self.segments, self.executables, strict=True):
            values.update(zip(segment.gives, run([values[node] for node in segment.takes]), strict=True))
            if segment.sums:
                parts = [values[node.inputs[0]] for node in segment.sums]
                values.update(zip(segment.sums, self._sum(parts), strict=True))
        return [values[node] for node in self.graph.outputs]

    def profile(self, arrays: Sequence[Array]) -> Any:
        """The first segment's profile: the forward and backward passes."""
        values = dict(zip(self.graph.inputs, arrays, strict=True))
        return self.executables[0].profile([values[node] for node in self.segments[0].takes])

    def _compare_variables(self) -> None:
        """Ranks that start from different weights would drift apart in silence."""
        if fresh := [variable for variable in self._uncompared if id(variable) not in _compared]:
            require_same("starting weights; give the model the same seed on every rank", *fresh)
            _compared.update({id(variable): variable for variable in fresh})
        self._uncompared = []

    def _sum(self, parts: list[Array]) -> list[Array]:
        buffer = np.concatenate([part.reshape(-1) for part in parts])
        self.job.sum(buffer)
        bounds = pairwise(accumulate((part.size for part in parts), initial=0))
        return [
            buffer[start:end].reshape(part.shape) for part, (start, end) in zip(parts, bounds, strict=True)
        ]
