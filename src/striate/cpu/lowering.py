"""A graph becomes a list of steps.

Element-wise nodes and changes of shape make no step of their own. They grow a formula, which runs inside
whichever kernel needs its value, or in the epilogue of the convolution that feeds it.
"""

from collections import defaultdict
from functools import partial

from striate.codegen import Target
from striate.cpu import arrangement, convolution, pooling, reductions
from striate.cpu.epilogues import Epilogues
from striate.cpu.formulas import GIVEN, Formula, Operation, combine, effort, literal, moved, parts, views
from striate.cpu.planner import make_plans
from striate.cpu.slicing import Slicing, keeps_samples_apart, sums_over_samples
from striate.cpu.steps import Step, assignment
from striate.cpu.tensors import Tensors, is_blocked, widest
from striate.cpu.views import Buffer, View, allocate, constant, dense
from striate.graph import (
    Broadcast,
    Cast,
    Constant,
    Elementwise,
    Embed,
    Graph,
    Node,
    Operand,
    Read,
    Reduce,
    Reshape,
    Slice,
    Transpose,
    Variable,
)
from striate.ops import (
    Concatenate,
    Conv,
    ConvInputGradient,
    ConvWeightGradient,
    MaxPool,
    MaxPoolGradient,
    Pad,
    PadGradient,
    SumPool,
    SumPoolGradient,
    Winners,
)

CHEAP = 19  # operations that are quicker to repeat than to store and load; exp and its kin count as 20
LONGEST_FORMULA = 48
EPILOGUE_OPERANDS = 4  # for each of its nodes, since a kernel takes only so many


def _at_home(value: Operand, home: Variable | int, *, steady: bool = False) -> View:
    return dense(value.shape, Buffer(value.size, value.dtype, home, steady))


class Lowering:
    def __init__(self, graph: Graph, target: Target, winograd: str) -> None:
        self.graph, self.roots, self.slicing = graph, set(graph.roots), Slicing(graph, target)
        self.readers: dict[Node, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            for x in dict.fromkeys(node.inputs):
                self.readers[x].append(node)
        self.plans = make_plans(graph, self.slicing, target, winograd)
        heads = (node for node in self.plans if not isinstance(node.op, ConvWeightGradient))
        self.epilogues = Epilogues(heads, self.readers, self.roots)

        self.tensors = Tensors(self.slicing, target)
        for node, plan in self.plans.items():
            for x, halo in convolution.halos(node, plan):
                self.tensors.halos[x] = widest(self.tensors.halos.get(x, ()), halo)
        self.values = self.tensors.values
        self.values.update({x: _at_home(x, position) for position, x in enumerate(graph.inputs)})
        self.variables = {v: _at_home(v, v, steady=True) for v in graph.variables}
        self.variables |= {v: _at_home(v, v) for v in graph.updates}

    def run(self) -> tuple[list[Step], list[Step]]:
        """The steps that compute, and those that then copy each result to its output array or variable."""
        graph, tensors, values = self.graph, self.tensors, self.values
        for node in graph.nodes:
            if node not in values:
                self._focus(node)
                self._unblock_inputs(node)
                values[node] = self._lower(node)
            if (head := self.epilogues.ending_at.get(node)) is not None:
                self._focus(head)
                values[node] = convolution.convolve(tensors, head, self.plans[head], node, values[node])
            elif node not in self.epilogues.members and node.size and self._worth_keeping(node):
                tensors.keep(node)

        homes = [_at_home(x, position) for position, x in enumerate(graph.outputs, len(graph.inputs))]
        homes += [self.variables[variable] for variable in graph.updates]
        results = [(home, self._result(x)) for home, x in zip(homes, graph.roots, strict=True) if x.size]
        copies = [Step.of(assignment(home, view, tensors.target)) for home, view in results]
        return tensors.recorder.finish(), copies

    def _result(self, node: Node) -> View:
        """The node's value in a plain buffer that no update can overwrite."""
        self._focus(node)
        view = self.tensors.keep(node)
        if view.block or (view.buffer.home is not None and not view.buffer.steady):
            source, view = view, allocate(node.shape, node.dtype)
            self.tensors.write(view, source)
        return view

    def _focus(self, node: Node) -> None:
        tensors, name = self.tensors, getattr(node.op, "name", type(node.op).__name__)
        tensors.samples, tensors.level = self.slicing.samples_for(node), self.slicing.level[node]
        tensors.recorder.label = f"{node.path} {name}{' (backward)' * node.backward}".strip()

    def _unblock_inputs(self, node: Node) -> None:
        """A node that mixes samples cannot take them in the lanes, nor may a small operand put them there."""
        large = [self.values[x] for x in node.inputs if x.size == node.size]
        plain = (
            isinstance(node.op, Elementwise) and any(map(views, large)) and not any(map(is_blocked, large))
        )
        for position, x in enumerate(node.inputs):
            mixes = not keeps_samples_apart(node, position) and not sums_over_samples(node)
            if (mixes or plain) and is_blocked(self.values[x]):
                self.values[x] = self.tensors.in_memory(x, blocked=False)

    def _worth_keeping(self, node: Node) -> bool:
        value = self.values[node]
        if isinstance(value, View) or not value.operands:
            return False
        if node in self.roots or sum(1 for _ in parts(value)) > LONGEST_FORMULA:
            return True
        streams = sum(2 * view.distinct > node.size for view in views(value))
        return len(self.readers[node]) > 1 and (streams > 1 or effort(value) > CHEAP)

    def _lower(self, node: Node) -> Formula:
        tensors, op = self.tensors, node.op
        match op:
            case Read():
                return self.variables[op.variable]
            case Constant() if node.size == 1:
                return literal(op.array.item(), node.dtype)
            case Constant():
                return constant(op.array)
            case Elementwise() | Cast():
                operands = [self._stretched(x, node) for x in node.inputs]
                return combine(getattr(op, "name", "cast"), operands, node.dtype)
            case Broadcast():
                return self._stretched(node.inputs[0], node)
            case Reshape():
                return self._reshaped(node.inputs[0], node)
            case Transpose():
                return moved(self.values[node.inputs[0]], lambda view: view.permute(op.axes))
            case Slice():
                lattice = partial(View.lattice, starts=op.starts, counts=op.shape, steps=op.steps)
                return moved(self.values[node.inputs[0]], lattice)
            case Reduce():
                return reductions.reduce(tensors, op.kind, node)
            case Conv() | ConvInputGradient():
                return GIVEN
            case ConvWeightGradient():
                return convolution.weight_gradient(tensors, node, self.plans[node])
            case MaxPool() | Winners():
                twins = MaxPool(op.window), Winners(op.window)
                pooling.pool(tensors, op.window, [x for x in self.readers[node.inputs[0]] if x.op in twins])
                return self.values[node]
            case SumPool():
                pooling.pool(tensors, op.window, [node])
                return self.values[node]
            case MaxPoolGradient() | SumPoolGradient():
                return pooling.unpool(tensors, op.window, node)
            case Pad():
                return arrangement.pad(tensors, node)
            case PadGradient():
                return arrangement.fold(tensors, node)
            case Embed():
                return arrangement.embed(tensors, node)
            case Concatenate():
                return arrangement.concatenate(tensors, node)
        raise NotImplementedError(f"the CPU back end has no rule for {op}")

    def _stretched(self, x: Node, node: Node) -> Formula:
        """An operand in the shape of the node that reads it."""
        value, members = self.values[x], self.epilogues.members
        repeated = x.size < node.size  # so it is better computed once, beforehand
        crowded = node in members and x not in members and len(views(value)) > EPILOGUE_OPERANDS
        if isinstance(value, Operation) and value.operands and (repeated or crowded):
            self._focus(x)
            value = self.tensors.keep(x)
            self._focus(node)
        return value if x.shape == node.shape else moved(value, lambda view: view.broadcast(node.shape))

    def _reshaped(self, x: Node, node: Node) -> Formula:
        value = self.values[x]
        if not all(view.reshape(node.shape) for view in views(value)):
            copy = allocate(x.shape, x.dtype, block_of=self.tensors.target.lanes * is_blocked(value))
            self.tensors.write(copy, value)
            value = copy
        return moved(value, lambda view: view.reshape(node.shape) or view)
