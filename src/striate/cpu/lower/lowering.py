"""A graph becomes a list of steps, node by node."""

from collections.abc import Sequence

from striate.codegen import Target
from striate.cpu.ir.formulas import instruction_count, is_interleaved, parts, views
from striate.cpu.ir.steps import Step
from striate.cpu.ir.views import View, allocate
from striate.cpu.kernels.arithmetic import POLYNOMIAL
from striate.cpu.lower.context import Context, at_home
from striate.cpu.lower.convolution import convolve
from striate.cpu.lower.recorder import Recorder
from striate.cpu.lower.rules import RULES
from striate.cpu.lower.site import Site
from striate.cpu.plan.plans import Methods
from striate.cpu.plan.slicing import keeps_samples_apart, sums_over_samples
from striate.cpu.schedule.calls import assignment
from striate.graph import Elementwise, Graph, Node, Reshape, Transpose, topological

CHEAP = POLYNOMIAL - 1  # instructions that are quicker to repeat than to store and load: anything below exp
REPEATED_BACKWARDS = 2 * POLYNOMIAL  # likewise, where the value would wait in memory for the backward pass
LONGEST_FORMULA = 48  # operations and views; a longer formula is computed before it grows further

Lowered = tuple[list[Step], list[Step]]


def lower(graph: Graph, target: Target, methods: Methods) -> Lowered:
    """The steps that compute, and those that then copy each result to its output array or variable."""
    context = Context(graph, target, methods)
    homes = _output_homes(context.graph) + [context.variables[variable] for variable in graph.updates]
    return _lower_roots(context, context.graph.nodes, context.graph.roots, homes)


def lower_in_two(graph: Graph, early: int, target: Target, methods: Methods) -> tuple[Lowered, Lowered]:
    """The steps of the first `early` outputs, and those of the others, which may read their buffers."""
    context = Context(graph, target, methods)
    graph, homes = context.graph, _output_homes(context.graph)
    early_nodes = topological(graph.outputs[:early], stop=graph.inputs)
    first = _lower_roots(context, early_nodes, graph.outputs[:early], homes[:early])
    context.recorder, done = Recorder(target), set(early_nodes)
    context.copies.clear()  # making one again costs less than holding it for the whole batch
    for node in _moves_first([node for node in graph.nodes if node not in done]):
        if isinstance(node.op, Transpose) and node in context.roots and node.size:
            _lower_rearranged_result(context, node)
        else:
            _lower_node(context, node)
    return first, _lower_roots(context, [], graph.outputs[early:], homes[early:])


def _moves_first(nodes: list[Node]) -> list[Node]:
    """Each transpose or reshape comes straight after the node that it moves."""
    places: dict[Node, int] = {}
    for node in nodes:
        is_move = isinstance(node.op, Transpose | Reshape) and node.inputs[0] in places
        places[node] = places[node.inputs[0]] if is_move else node.serial
    return sorted(nodes, key=places.__getitem__)


def _lower_rearranged_result(context: Context, node: Node) -> None:
    """A gradient goes into the host's layout while it is in the cache, which frees its own memory."""
    site = Site.of(context, node)
    site.keep(node.inputs[0])
    _lower_node(context, node)
    context.values[node] = site.compute(node, context.values[node], interleaved=False)


def _output_homes(graph: Graph) -> list[View]:
    return [at_home(x, number) for number, x in enumerate(graph.outputs, len(graph.inputs))]


def _lower_roots(context: Context, nodes: list[Node], roots: Sequence[Node], homes: list[View]) -> Lowered:
    for node in nodes:
        _lower_node(context, node)
    copies = [
        Step.of(assignment(home, _result(context, root), context.target))
        for home, root in zip(homes, roots, strict=True)
        if root.size
    ]
    return context.recorder.finish(), copies


def _lower_node(context: Context, node: Node) -> None:
    site, values = Site.of(context, node), context.values
    if node not in values:  # an input has its value already, and so has the twin of a max pool
        _deinterleave_inputs(site, node)
        values[node] = RULES[type(node.op)](site, node)
    if (convolution := context.epilogues.ending_at.get(node)) is not None:
        values[node] = convolve(Site.of(context, convolution), convolution, node, values[node])
    elif node not in context.epilogues.members and _worth_keeping(context, node):
        site.keep(node)


def _deinterleave_inputs(site: Site, node: Node) -> None:
    """A node that mixes samples cannot take them in the lanes, nor may a small operand put them there."""
    large = [site.values[x] for x in node.inputs if x.size == node.size]
    large_in_memory = [view for value in large for view in views(value)]
    large_are_plain = bool(large_in_memory) and not any(view.interleaved for view in large_in_memory)
    stays_plain = isinstance(node.op, Elementwise) and large_are_plain
    for position, x in enumerate(node.inputs):
        mixes_samples = not keeps_samples_apart(node, position) and not sums_over_samples(node)
        if (mixes_samples or stays_plain) and is_interleaved(site.values[x]):
            site.values[x] = site.in_memory(x, interleaved=False)


def _worth_keeping(context: Context, node: Node) -> bool:
    """Whether to compute a formula once, into memory, and not again in each of its readers."""
    value = context.values[node]
    if isinstance(value, View) or not value.operands or not node.size:
        return False
    if node in context.roots or len(list(parts(value))) > LONGEST_FORMULA:
        return True
    large_operands = sum(view.distinct > node.size / 2 for view in views(value))
    readers = context.readers[node]
    # The backward pass may compute a value such as SiLU's again, so its readers do not count.
    if large_operands <= 1 and not node.backward and instruction_count(value) <= REPEATED_BACKWARDS:
        readers = [reader for reader in readers if not reader.backward]
    return len(readers) > 1 and (large_operands > 1 or instruction_count(value) > CHEAP)


def _result(context: Context, node: Node) -> View:
    """The node's value in a plain buffer that no update can overwrite."""
    site = Site.of(context, node)
    view = site.keep(node)
    may_be_overwritten = view.buffer.home is not None and not view.buffer.steady
    if not view.interleaved and not may_be_overwritten:
        return view
    copy = allocate(node.shape, node.dtype)
    site.write(copy, view)
    return copy
