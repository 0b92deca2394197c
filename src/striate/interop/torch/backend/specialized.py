"""A region at one set of shapes: its pure graph, cut where we lack an operator, and its writes to inputs."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves, tree_unflatten

from striate.interop.torch.backend.draws import draw_first, is_random
from striate.interop.torch.backend.observation import Observation
from striate.interop.torch.backend.segment import Segment
from striate.interop.torch.backend.splitting import Runner, calls, split, warn_of_fallback
from striate.interop.torch.operators import Unsupported
from striate.interop.torch.translation import why_unsupported

aten = torch.ops.aten


class Specialized:
    def __init__(self, region: fx.GraphModule, arguments: Sequence[Any]) -> None:
        self._region = region
        self._seen = seen = Observation(region, arguments)
        graph = seen.module.graph
        inputs = graph.find_nodes(op="placeholder")
        tensors = [arguments[at] for at in seen.positions]
        if any(tensors[at].is_leaf and tensors[at].requires_grad for at in seen.changed):
            raise Unsupported("Striate does not change a parameter in place")
        for at, (node, x) in enumerate(zip(inputs, tensors, strict=True)):
            node.meta["is_weight"] = isinstance(x, torch.nn.Parameter)
            node.meta["is_saved"] = at in seen.saved

        results = list(graph.output_node().args[0])
        self._count = len(results) - len(seen.changed)
        # The changed inputs, each with the place of its new value among the results.
        self._statistics: dict[int, int] = {}  # batch norm's, which change behind autograd's back
        self._overwritten: dict[int, int] = {}
        for place, at in enumerate(seen.changed, self._count):
            if _is_statistic(results[place]) or _only_counts(inputs[at], results[place]):
                self._statistics[at] = place
                inputs[at].meta["is_saved"] = False
                results[place] = _detached(results[place])
            else:
                self._overwritten[at] = place
        graph.output_node().args = ([None if at in seen.aliases else x for at, x in enumerate(results)],)

        theirs = draw_first(seen.module)
        theirs |= _unsupported([node for node in calls(seen.module) if node not in theirs])
        self._run = split(seen.module, theirs, _segment)

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        seen = self._seen
        tensors = [arguments[at] for at in seen.positions]
        if seen.changed and _changes_shared_memory(tensors, seen.changed):
            warn_of_fallback("Striate does not change an input that shares its memory with another")
            return self._region.forward(*arguments)
        given = tensors.copy()
        for at in self._overwritten:  # the backward pass may need the old value
            given[at] = tensors[at].clone()
        results = self._run(*given)
        if self._statistics:
            statistics = [tensors[at].data for at in self._statistics]
            torch._foreach_copy_(statistics, [results[place] for place in self._statistics.values()])
        for at, place in self._overwritten.items():
            tensors[at].copy_(results[place])

        outputs = list(results[: self._count])
        for at, alias in seen.aliases.items():
            outputs[at] = alias.of([*tensors, *outputs][alias.base])
        remaining = iter(outputs)
        return tree_unflatten(
            [next(remaining) if x is torch.Tensor else x for x in seen.leaves], seen.structure
        )


def _segment(piece: fx.GraphModule) -> Runner:
    """Work on integers alone, such as counting batches, is not worth a program."""
    values = tree_leaves([node.meta.get("val") for node in piece.graph.nodes])
    has_floats = any(isinstance(x, torch.Tensor) and x.is_floating_point() for x in values)
    return Segment(piece) if has_floats else piece.forward


def _is_statistic(node: fx.Node) -> bool:
    if node.target is not operator.getitem:
        return False
    is_batch_norm = node.all_input_nodes[0].target is aten._native_batch_norm_legit_functional.default
    return is_batch_norm and node.args[1] != 0


def _only_counts(old: fx.Node, new: fx.Node) -> bool:
    """Whether this is a counter on which nothing else depends."""
    is_increment = new.all_input_nodes == [old] and not old.meta["val"].is_floating_point()
    return is_increment and len(old.users) == 1 and all(user.op == "output" for user in new.users)


def _detached(node: fx.Node) -> fx.Node:
    with node.graph.inserting_after(node):
        detached = node.graph.call_function(aten.detach.default, (node,))
    detached.meta = node.meta.copy()
    return detached


def _unsupported(nodes: list[fx.Node]) -> set[fx.Node]:
    """The nodes that PyTorch must run. One message names their operators and the causes."""
    theirs: set[fx.Node] = set()
    causes: dict[str, dict[str, None]] = {}  # each with its operators, in order
    for node in nodes:
        if node.target is operator.getitem:
            if node.all_input_nodes[0] in theirs:
                theirs.add(node)
            continue
        refusal = "Striate does not draw these numbers" if is_random(node) else why_unsupported(node)
        if refusal:
            theirs.add(node)
            name = getattr(node.target, "__name__", "").partition(".")[0]
            causes.setdefault(refusal.split(": ", 1)[-1], {})[name] = None
    if causes:
        warn_of_fallback("; ".join(f"{', '.join(names)} ({cause})" for cause, names in causes.items()))
    return theirs


def _changes_shared_memory(tensors: list[torch.Tensor], changed: list[int]) -> bool:
    memories = [x.untyped_storage()._cdata for x in tensors]
    return len(set(memories)) < len(memories) and any(memories.count(memories[at]) > 1 for at in changed)
