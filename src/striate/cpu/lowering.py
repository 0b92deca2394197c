"""A graph becomes a list of steps.

Element-wise nodes and changes of shape make no step of their own. They grow a formula, which runs inside
whichever kernel needs its value, or in the epilogue of the convolution that feeds it.
"""

import heapq
from collections import defaultdict

from striate.codegen import Target
from striate.cpu import arrangement, convolution
from striate.cpu.formulas import GIVEN, Formula, Operation, combine, effort, literal, moved, parts, views
from striate.cpu.planner import make_plans
from striate.cpu.slicing import Slicing, keeps_samples_apart, sums_over_samples
from striate.cpu.steps import Step
from striate.cpu.tensors import Tensors, is_blocked, widest
from striate.cpu.views import Buffer, View, allocate, dense
from striate.graph import (
    Broadcast,
    Cast,
    Constant,
    Elementwise,
    Embed,
    Graph,
    Input,
    Node,
    Read,
    Reduce,
    Reshape,
    Slice,
    Transpose,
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
LONGEST_EPILOGUE = 12  # nodes


class Lowering:
    def __init__(self, graph: Graph, target: Target, winograd: str) -> None:
        self.graph, self.slicing = graph, Slicing(graph, target)
        self.tensors = Tensors(self.slicing, target)
        self.values = self.tensors.values
        self.readers: dict[Node, list[Node]] = defaultdict(list)
        self.roots, steady = set(graph.roots), set[Node]()
        for node in graph.nodes:
            for x in dict.fromkeys(node.inputs):
                self.readers[x].append(node)
            changes = isinstance(node.op, Input) or (
                isinstance(node.op, Read) and node.op.variable in graph.updates
            )
            if not changes and steady.issuperset(node.inputs):
                steady.add(node)

        self.plans = make_plans(graph.nodes, self.slicing, steady, target, winograd)
        self.heads: dict[Node, Node] = {}  # the convolution whose epilogue ends at each of these nodes
        self.in_epilogue: set[Node] = set()
        for node, plan in sorted(self.plans.items(), key=lambda item: -item[0].serial):
            for x, halo in convolution.halos(node, plan):
                self.tensors.halos[x] = widest(self.tensors.halos.get(x, ()), halo)
            if not isinstance(node.op, ConvWeightGradient):
                chain = self._epilogue(node)
                self.heads[chain[-1]] = node
                self.in_epilogue.update(chain)
        self.variables = {
            variable: dense(
                variable.shape, Buffer(variable.size, variable.dtype, variable, variable not in graph.updates)
            )
            for variable in (*graph.variables, *graph.updates)
        }
        for position, x in enumerate(graph.inputs):
            self.values[x] = dense(x.shape, Buffer(x.size, x.dtype, position, steady=False))

    def _epilogue(self, head: Node) -> list[Node]:
        """The longest run of element-wise nodes after a convolution, of which others read only the last."""
        chain, length, queue, queued = [head], 1, list[tuple[int, Node]](), set[Node]()
        while chain[-1] not in self.roots and len(chain) < LONGEST_EPILOGUE:
            for reader in set(self.readers[chain[-1]]) - queued:
                heapq.heappush(queue, (reader.serial, reader))
                queued.add(reader)
            node = heapq.heappop(queue)[1]
            if (
                not isinstance(node.op, Elementwise | Cast)
                or node.shape != head.shape
                or node in self.in_epilogue
            ):
                break
            chain.append(node)
            if not queue and node.dtype == head.dtype:
                length = len(chain)
        return chain[:length]

    def run(self) -> tuple[list[Step], list[Step]]:
        """The steps that compute, and those that then copy each result to its output array or variable."""
        tensors = self.tensors
        for node in self.graph.nodes:
            if node not in self.values:
                self._focus(node)
                self._unblock_inputs(node)
                self.values[node] = self._lower(node)
            if node in self.heads:
                head = self.heads[node]
                self._focus(head)
                self.values[node] = convolution.convolve(
                    tensors, head, self.plans[head], node, self.values[node]
                )
            elif node not in self.in_epilogue and node.size and self._worth_keeping(node):
                tensors.keep(node)

        first_output = len(self.graph.inputs)
        outputs = [
            dense(x.shape, Buffer(x.size, x.dtype, position, steady=False))
            for position, x in enumerate(self.graph.outputs, first_output)
        ]
        homes = [*outputs, *(self.variables[variable] for variable in self.graph.updates)]
        results = [(home, self._result(x)) for home, x in zip(homes, self.graph.roots, strict=True) if x.size]
        tensors.samples = None
        return tensors.recorder.finish(), [
            Step.of(tensors.call("store", home, view)) for home, view in results
        ]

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
        """A node that mixes samples cannot take them in the lanes."""
        for position, x in enumerate(node.inputs):
            if not (keeps_samples_apart(node, position) or sums_over_samples(node)) and is_blocked(
                self.values[x]
            ):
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
            case Constant():
                return (
                    literal(op.array.item(), node.dtype) if node.size == 1 else arrangement.constant(op.array)
                )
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
                return moved(
                    self.values[node.inputs[0]], lambda view: view.lattice(op.starts, op.shape, op.steps)
                )
            case Reduce():
                (x,) = node.inputs
                return (
                    self.values[x]
                    if x.shape == node.shape
                    else tensors.reduce(op.kind, node, self.values[x], x.shape)
                )
            case Conv() | ConvInputGradient():
                return GIVEN
            case ConvWeightGradient():
                return convolution.weight_gradient(tensors, node, self.plans[node])
            case MaxPool() | Winners() | SumPool():
                twins = MaxPool(op.window), Winners(op.window)
                together = (
                    [x for x in self.readers[node.inputs[0]] if x.op in twins] if op in twins else [node]
                )
                arrangement.pool(tensors, together)
                return self.values[node]
            case MaxPoolGradient() | SumPoolGradient():
                return arrangement.unpool(tensors, node)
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
        value = self.values[x]
        if x.size < node.size and isinstance(value, Operation) and value.operands:
            samples, self.tensors.samples = self.tensors.samples, self.slicing.samples_for(x)
            value, self.tensors.samples = self.tensors.keep(x), samples  # once, and not once for every repeat
        elif node in self.in_epilogue and x not in self.in_epilogue and len(views(value)) > 4:
            value = self.tensors.keep(x)  # a kernel takes only so many operands
        return value if x.shape == node.shape else moved(value, lambda view: view.broadcast(node.shape))

    def _reshaped(self, x: Node, node: Node) -> Formula:
        value = self.values[x]
        if not all(view.reshape(node.shape) for view in views(value)):
            copy = allocate(x.shape, x.dtype, block_of=self.tensors.target.lanes * is_blocked(value))
            self.tensors.write(copy, value)
            value = copy
        return moved(value, lambda view: view.reshape(node.shape) or view)
