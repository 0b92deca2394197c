"""Cuts an FX graph into the runs of nodes that we take, with PyTorch's nodes in between."""

import operator
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any

from torch import fx

Runner = Callable[..., Sequence[Any]]

_warned: set[str] = set()


def warn_of_fallback(cause: str) -> None:
    """Says why PyTorch runs something, once, however many layers and shapes it concerns."""
    if cause not in _warned:
        _warned.add(cause)
        warnings.warn(
            f"Striate leaves part of this network to PyTorch, at its own speed: {cause}", stacklevel=1
        )


def calls(module: fx.GraphModule) -> list[fx.Node]:
    return [node for node in module.graph.nodes if node.op.startswith("call_")]


def split(
    module: fx.GraphModule,
    theirs: Collection[fx.Node],
    wrap: Callable[[fx.GraphModule], Runner],
    cut_after: Collection[fx.Node] = (),
) -> Runner:
    """The same function, in which each run of nodes that are not `theirs` goes through `wrap`."""
    graph = fx.Graph()
    copies = {
        node: graph.node_copy(node) for node in module.graph.nodes if node.op in ("placeholder", "get_attr")
    }
    run: list[fx.Node] = []

    def end_run() -> None:
        if run:
            piece, takes, gives = _piece(run)
            results = graph.call_function(_named(wrap(piece)), tuple(copies[x] for x in takes))
            for position, node in enumerate(gives):
                copies[node] = graph.call_function(operator.getitem, (results, position))
            run.clear()

    for node in [*calls(module), module.graph.output_node()]:
        if node in theirs or node.op == "output":
            end_run()
            copies[node] = graph.node_copy(node, copies.__getitem__)
        else:
            run.append(node)
            if node in cut_after:
                end_run()
    return fx.GraphModule(module, graph).forward


def _piece(run: list[fx.Node]) -> tuple[fx.GraphModule, list[fx.Node], list[fx.Node]]:
    """The run as a graph of its own, and the nodes that its inputs and its outputs stand for."""
    inside, graph = set(run), fx.Graph()
    takes = list(dict.fromkeys(x for node in run for x in node.all_input_nodes if x not in inside))
    gives = [node for node in run if not inside.issuperset(node.users)]
    copies = {x: graph.placeholder(x.name) for x in takes}
    for x in takes:
        copies[x].meta = x.meta
    for node in run:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output([copies[node] for node in gives])
    return fx.GraphModule({}, graph), takes, gives


def _named(runner: Runner) -> Runner:
    """FX calls only what has a name."""

    def piece(*arguments: Any) -> Sequence[Any]:
        return runner(*arguments)

    return piece
