"""A forward and a backward pass, compiled as one graph, for a host that computes the loss in between."""

from collections.abc import Sequence

from striate.cpu.cache import passes_of
from striate.cpu.runtime.hosted import HostedProgram, Parallel
from striate.cpu.settings import Settings
from striate.graph import Graph


class TwoPasses:
    """The forward pass computes the graph's first `early` outputs, and the backward pass the others.

    Each takes an address for every input and output of the graph, of which those that it does not use may be
    0, and that of `kept_bytes` of memory. There the forward pass leaves what the backward pass needs. So any
    number of calls can wait for their backward pass. That pass then overwrites this memory with its own work.
    """

    def __init__(self, graph: Graph, early: int, settings: Settings, parallel: Parallel | None) -> None:
        forward, backward, self._offsets, self.kept_bytes, self.read_late = passes_of(graph, settings, early)
        arguments = len(graph.inputs) + len(graph.outputs) + len(self._offsets)
        self._forward = HostedProgram(forward, arguments, settings, parallel)
        self._backward = HostedProgram(backward, arguments, settings, parallel)

    def forward(self, addresses: Sequence[int], kept: int) -> None:
        self._forward.run_at([*addresses, *(kept + offset for offset in self._offsets)])

    def backward(self, addresses: Sequence[int], kept: int) -> None:
        self._backward.run_at([*addresses, *(kept + offset for offset in self._offsets)])
