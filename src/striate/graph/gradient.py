"""Reverse-mode differentiation. Gradients are more nodes of the same graph."""

from collections.abc import Iterable
from dataclasses import dataclass

from striate.errors import ShapeError, TraceError
from striate.graph.graph import Graph, rebuild, topological
from striate.graph.leaves import as_node
from striate.graph.movement import Broadcast
from striate.graph.node import Cellwise, Gradients, Node, Operand, scope
from striate.graph.recording import recorded
from striate.graph.shapes import BATCH, FLOAT, Shape, bind, describe, is_open
from striate.graph.variable import Variable, current_trace


@recorded
def grad(scalar: Node, targets: Iterable[Operand]) -> list[Node]:
    """The gradients of a traced scalar, as a list with one for each of `targets`.

    Call it inside a compiled function. A target is a float variable, argument or intermediate value. Each
    gradient has its target's shape, and is zero if the scalar does not depend on that target. It can be
    differentiated again.
    """
    trace = current_trace()
    if trace is None or not isinstance(scalar, Operand):
        raise TraceError("st.grad works on traced values; call it inside a function under @st.compile")
    if scalar.shape != ():
        raise ShapeError(f"st.grad needs a scalar, not shape {describe(scalar.shape)}; sum or average it")
    if isinstance(targets, Operand):
        raise TraceError("st.grad takes a list of targets, such as [x]")
    wanted = list(targets)
    for target in wanted:
        if not isinstance(target, Operand) or target.dtype != FLOAT:
            raise TraceError(f"st.grad needs float variables or traced values as targets, not {target!r}")

    # A variable that was assigned during the trace has held several values, and each may have been used.
    held = [trace.values.get(x, []) if isinstance(x, Variable) else [x.traced()] for x in wanted]
    gradients = _backpropagate(scalar.traced(), {node for nodes in held for node in nodes})
    results = []
    for target, nodes in zip(wanted, held, strict=True):
        parts = [gradients[node] for node in nodes if node in gradients]
        results.append(sum(parts[1:], parts[0]) if parts else Broadcast(target.shape)(as_node(0.0)))
        if not parts:
            trace.unreached.add(results[-1])
    return results


def _backpropagate(scalar: Node, targets: set[Node]) -> dict[Node, Node]:
    order = topological([scalar])
    affected = set(targets)
    for node in order:
        if node.dtype == FLOAT and not affected.isdisjoint(node.inputs):
            affected.add(node)

    gradients = {scalar: as_node(1.0)}
    for node in reversed(order):
        if node not in gradients or affected.isdisjoint(node.inputs):
            continue
        with scope(node.path, backward=True):
            for x, part in zip(node.inputs, node.op.gradient(node, gradients[node]), strict=True):
                if part is not None and x in affected:
                    part = _unbroadcast(part, x.shape)
                    gradients[x] = gradients[x] + part if x in gradients else part
    return gradients


def _unbroadcast(gradient: Node, shape: Shape) -> Node:
    """Sum over the axes along which a value of `shape` was stretched."""
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    stretched = [axis for axis, length in enumerate(gradient.shape) if length != padded[axis]]
    return (gradient.sum(stretched, keepdims=True) if stretched else gradient).reshape(shape)


@dataclass(frozen=True)
class CustomGradient(Cellwise):
    """(result, *arguments) -> result, with a gradient rule of the user's own.

    The rule is a graph, so that it can be saved: (upstream, result, *arguments) -> each argument's gradient.
    """

    rule: Graph

    def infer(self, *inputs: Node) -> tuple[Shape, str]:
        result, *arguments = inputs
        batch = self._batch(inputs)
        formal = [tuple(bind(n, batch) for n in x.shape) for x in (*self.rule.inputs, *self.rule.outputs)]
        if formal != [x.shape for x in (result, *inputs, *arguments)]:
            shapes = ", ".join(describe(x.shape) for x in arguments)
            raise ShapeError(
                f"a gradient rule must return one gradient for each argument, of shapes {shapes}"
            )
        return result.shape, result.dtype

    def _batch(self, inputs: tuple[Node, ...]) -> int:
        """The length that the rule's open batch axis has in this use."""
        for formal, actual in zip(self.rule.inputs[1:], inputs, strict=False):
            for length, known in zip(formal.shape, actual.shape, strict=False):
                if is_open(length):
                    return known // bind(length, 1)
        return BATCH

    def gradient(self, node: Node, upstream: Node) -> Gradients:
        actual = dict(zip(self.rule.inputs, (upstream, node, *node.inputs[1:]), strict=True))
        copies = rebuild(self.rule.outputs, actual, batch=self._batch(node.inputs))
        return None, *(copies[output] for output in self.rule.outputs)

    def expand(self, node: Node) -> Node:
        return node.inputs[0]
