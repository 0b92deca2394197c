"""Copies a model's graph into the function being traced. Here batch norm and dropout learn their mode."""

from collections.abc import Callable, Mapping, Sequence

from striate.errors import ShapeError
from striate.graph import (
    BATCH,
    Graph,
    Node,
    Read,
    Shape,
    StopGradient,
    Value,
    Variable,
    bind,
    cast,
    current_trace,
    describe,
    rebuild,
)
from striate.ops import BatchNorm, Dropout, Print
from striate.text import counted


def batch_size(graph: Graph, shapes: Sequence[Shape]) -> int:
    """The number of samples in inputs of these shapes, which must be what the graph takes."""
    if len(shapes) != len(graph.inputs):
        raise ShapeError(f"the model takes {counted(len(graph.inputs), 'input')}, not {len(shapes)}")
    pairs = list(zip((x.shape for x in graph.inputs), shapes, strict=True))
    batch = next((given[0] for wanted, given in pairs if wanted[:1] == (BATCH,) and given), 1)
    for wanted, given in pairs:
        if given != tuple(bind(length, batch) for length in wanted):
            raise ShapeError(
                f"the model takes {describe(wanted)}, not {describe(given)}{layout_hint(wanted, given)}"
            )
    return batch


def layout_hint(wanted: Shape, given: Shape) -> str:
    """The end of a message about a wrong shape: the likely remedy, or nothing."""
    if len(given) == len(wanted) - 1:
        if given == wanted[1:] or (given[-1:] == wanted[-1:] and len(given) > 1):
            return "; for one sample, pass x[None]"
        return "; for one channel, pass x[..., None]" if wanted[-1] == 1 else ""
    has_channels_first = len(given) == len(wanted) > 2 and given[1] == wanted[-1] != given[-1]
    return "; channels come last" if has_channels_first else ""


def inline(
    graph: Graph,
    inputs: Sequence[Node],
    training: bool | None,
    stand_ins: Mapping[Variable, Variable] | None = None,
    rename: Callable[[str], str] = str,
) -> dict[Node, Node]:
    """Copy the graph onto these inputs, and return each node's copy.

    With `training=None`, batch norm and dropout stay undecided. `stand_ins` replaces variables by others, and
    `rename` changes each node's layer path.
    """
    batch = batch_size(graph, [x.shape for x in inputs])
    given: dict[Node, Node] = {x: cast(y, x.dtype) for x, y in zip(graph.inputs, inputs, strict=True)}
    stand_ins = stand_ins or {}
    sources: dict[Node, Variable] = {}

    def rewrite(node: Node) -> Node:
        if isinstance(node.op, Read):
            variable = stand_ins.get(node.op.variable, node.op.variable)
            sources[variable.traced()] = variable
            return variable.traced()
        if isinstance(node.op, Print) and (trace := current_trace()) is not None:
            trace.printouts.append((node.op.text, node.inputs[1:]))
            return node.inputs[0]
        if training is None:
            return node
        return _for_training(node, sources) if training else for_evaluation(node)

    copies = rebuild(graph.roots, given, rewrite, batch, rename)
    if training:
        for variable, value in graph.updates.items():
            stand_ins.get(variable, variable).assign(copies[value])
    return copies


def _for_training(node: Node, sources: Mapping[Node, Variable]) -> Node:
    """A batch norm or dropout in its training form, unless it is frozen or its state is no variable."""
    if not isinstance(node.op, BatchNorm | Dropout):
        return node
    first_of_state = 3 if isinstance(node.op, BatchNorm) else 1  # after x, and batch norm's scale and shift
    operands, held = node.inputs[:first_of_state], node.inputs[first_of_state:]
    learned = [sources[x] for x in operands[1:] if x in sources]
    frozen = bool(learned) and not any(variable.trainable for variable in learned)
    if frozen or any(x not in sources for x in held):
        return node
    # A layer used twice must see the state that its first use left.
    state = [sources[x] for x in held]
    result, *values = node.op.train(node.op(*operands, *(variable.traced() for variable in state)))
    for variable, value in zip(state, values, strict=True):
        variable.assign(value)
    return result


def for_evaluation(node: Node) -> Node:
    """A batch norm or dropout in its evaluation form, even if its model is a layer of one that trains."""
    if isinstance(node.op, BatchNorm):
        return node.op(*node.inputs[:3], *map(StopGradient(), node.inputs[3:]))
    return node.inputs[0] if isinstance(node.op, Dropout) else node


def one_or_all(values: Sequence[Value]) -> object:
    return values[0] if len(values) == 1 else tuple(values)
