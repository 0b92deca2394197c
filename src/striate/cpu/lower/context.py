"""What the rules share while one graph is lowered."""

from collections import defaultdict

from striate.codegen import Target
from striate.cpu.ir.formulas import Formula
from striate.cpu.ir.views import Buffer, Margins, View, dense, widest
from striate.cpu.lower.recorder import Recorder
from striate.cpu.plan.epilogues import Epilogues
from striate.cpu.plan.margins import halos
from striate.cpu.plan.planner import make_plans
from striate.cpu.plan.plans import Methods
from striate.cpu.plan.slicing import Slicing
from striate.cpu.plan.steady import steady_variables
from striate.cpu.plan.strides import without_strides
from striate.graph import Graph, Node, Operand, Variable
from striate.ops import ConvWeightGradient


def at_home(value: Operand, home: Variable | int, *, steady: bool = False) -> View:
    """A view of a variable's own memory, or of the input or output array with this number."""
    return dense(value.shape, Buffer(value.size, value.dtype, home, steady))


class Context:
    def __init__(self, graph: Graph, target: Target, methods: Methods) -> None:
        # Settled before any step is made:
        self.graph = graph = without_strides(graph, target, methods)
        self.target = target
        self.roots = set(graph.roots)
        self.readers: dict[Node, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            for x in dict.fromkeys(node.inputs):
                self.readers[x].append(node)
        self.slicing = Slicing(graph, target)
        self.plans = make_plans(graph, self.slicing, target, methods)
        with_epilogues = [node for node in self.plans if not isinstance(node.op, ConvWeightGradient)]
        self.epilogues = Epilogues(with_epilogues, self.readers, self.roots)
        self.halos: dict[Node, Margins] = {}  # the zeros that convolutions will read around a node
        for node, plan in self.plans.items():
            for x, halo in halos(node, plan):
                self.halos[x] = widest(self.halos.get(x, ()), halo)
        self.variables = {
            variable: at_home(variable, variable, steady=True) for variable in steady_variables(graph)
        }
        self.variables |= {variable: at_home(variable, variable) for variable in graph.updates}

        # Filled in by the rules:
        self.recorder = Recorder(target)
        self.values: dict[Node, Formula] = {x: at_home(x, number) for number, x in enumerate(graph.inputs)}
        self.copies: dict[tuple[Node, int, bool], View] = {}  # by node, level, and whether it is interleaved
