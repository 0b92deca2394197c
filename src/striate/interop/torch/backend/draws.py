"""Moves a graph's random draws to its start, where PyTorch makes them.

They keep their order, shapes and layouts, so a seed gives the very masks that it gives without Striate.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import fx

from striate.interop.torch.backend.splitting import calls

aten = torch.ops.aten

# These take only a shape from their first argument. Each is drawn by its in-place form, as it was written.
_IN_PLACE = {
    aten.bernoulli.p: aten.bernoulli_.float,
    aten.uniform.default: aten.uniform_.default,
    aten.normal_functional.default: aten.normal_.default,
}
_LIKE = (aten.rand_like.default, aten.randn_like.default)


def is_random(node: fx.Node) -> bool:
    target: Any = node.target
    if torch.Tag.nondeterministic_seeded not in getattr(target, "tags", ()):
        return False
    options = {parameter.name: parameter.default_value for parameter in target._schema.arguments}
    options |= dict(zip(options, node.args, strict=False)) | node.kwargs
    is_training = options.get("train", options.get("training")) is not False
    return is_training and options.get("dropout_p", options.get("p")) != 0


def draw_first(module: fx.GraphModule) -> set[fx.Node]:
    """Returns the nodes that draw. One that depends on values stays in place, as do all after it."""
    graph, drawing = module.graph, set[fx.Node]()
    if not calls(module):
        return drawing
    with graph.inserting_before(calls(module)[0]):
        start = graph.call_function(tuple)  # marks the end of the draws
    for node in filter(is_random, calls(module)):
        if node.target in (aten.dropout.default, aten.feature_dropout.default) and node.args[1] == 1:
            continue
        with graph.inserting_before(start):
            moved = list(_drawn_early(node))
        if not moved:
            break
        drawing.update(moved)
        if node.target in (aten.dropout.default, aten.feature_dropout.default):
            _apply_mask(node, moved[-1])
        else:
            node.replace_all_uses_with(moved[-1])
        graph.erase_node(node)
    graph.erase_node(start)
    graph.eliminate_dead_code()
    return drawing


def _drawn_early(node: fx.Node) -> Iterator[fx.Node]:
    """Nodes that depend on no input, the last of which makes this node's draw."""
    target: Any = node.target
    if not node.all_input_nodes:
        yield node.graph.node_copy(node)
        return
    if target not in (aten.dropout.default, aten.feature_dropout.default, *_IN_PLACE, *_LIKE):
        return
    options = node.args[1:]
    example = node.all_input_nodes[0].meta["val"]
    with example.fake_mode:
        if target is aten.feature_dropout.default:
            example = example.new_empty((*example.shape[:2], *[1] * (example.ndim - 2)))
        example = torch.empty_like(example)
    layout = list(example.shape), list(example.stride())
    yield (blank := _call(node.graph, example, aten.empty_strided.default, *layout, dtype=example.dtype))
    if target in _IN_PLACE or target in _LIKE:
        yield _call(
            node.graph, node.meta["val"], _IN_PLACE.get(target, target), blank, *options, **node.kwargs
        )
    else:
        yield _call(node.graph, example, aten.bernoulli_.float, blank, 1 - _rate(node))


def _apply_mask(dropout: fx.Node, mask: fx.Node) -> None:
    graph = dropout.graph
    with graph.inserting_before(dropout):
        scaled = _call(graph, mask.meta["val"], aten.mul.Tensor, mask, 1 / (1 - _rate(dropout)))
        dropout.replace_all_uses_with(
            _call(graph, dropout.meta["val"], aten.mul.Tensor, dropout.args[0], scaled)
        )


def _rate(dropout: Any) -> float:
    return dropout.args[1]


def _call(graph: fx.Graph, example: torch.Tensor, target: Any, *arguments: Any, **options: Any) -> fx.Node:
    node = graph.call_function(target, arguments, options)
    node.meta["val"] = example
    return node
