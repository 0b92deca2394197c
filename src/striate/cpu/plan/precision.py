"""Whether int16 would shorten a whole training run, which must first compile its further kernels."""

from collections import Counter

from striate.cpu import settings
from striate.cpu.plan.costs import Problem
from striate.cpu.plan.planner import Choice, cheapest
from striate.cpu.plan.plans import ConvShape, Methods
from striate.graph import Graph, Op, bind
from striate.ops import Conv, ConvInputGradient, ConvWeightGradient

# One pass of one layer takes about 0.05 s longer to compile in int16. These are the cycles that four cores
# run meanwhile; their real number plays no part, so that results do not depend on it.
COMPILING = 0.05 * 4 * 3e9
LEAST_SAVING = 0.05  # of the convolutions' cycles; the count is too rough to be sure of less


def int16_pays(graph: Graph, batch: int, steps: int) -> bool:
    """`graph` is a network's forward pass, with an open batch axis."""
    chosen = settings.current()

    def best_plan(direction: type[Op], conv: ConvShape, int16: settings.When) -> Choice:
        methods = Methods(chosen.winograd, int16)
        problem = Problem(direction, conv, steady=False, methods=methods, target=chosen.machine)
        return cheapest(problem, False)

    layers = Counter(_at(batch, ConvShape.of(node)) for node in graph.nodes if isinstance(node.op, Conv))
    in_float32 = in_int16 = compiling = 0.0
    for conv, count in layers.items():
        for direction in Conv, ConvInputGradient, ConvWeightGradient:
            exact, rounded = best_plan(direction, conv, "never"), best_plan(direction, conv, "auto")
            in_float32 += count * exact.cycles
            in_int16 += count * rounded.cycles
            if rounded.plan.int16:
                compiling += COMPILING
    saving = in_float32 - in_int16
    return saving > LEAST_SAVING * in_float32 and steps * saving > compiling


def _at(batch: int, conv: ConvShape) -> ConvShape:
    x, y = (tuple(int(bind(length, batch)) for length in shape) for shape in (conv.x, conv.y))
    return conv._replace(x=x, y=y)
