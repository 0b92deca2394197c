"""What is *steady*: the same on every call, until a variable is assigned from outside the program.

Constants are steady, so are the variables that the graph does not update, and so is all that is computed from
those alone, such as packed weights at inference. The planner asks this of nodes. In lowering the variables'
buffers start steady, and `Step.steady` hands it on to what is written from them.
"""

from striate.graph import Graph, Input, Node, Read, Variable


def steady_variables(graph: Graph) -> list[Variable]:
    return [variable for variable in graph.variables if variable not in graph.updates]


def steady_nodes(graph: Graph) -> set[Node]:
    variables = set(steady_variables(graph))
    steady: set[Node] = set()
    for node in graph.nodes:
        if isinstance(node.op, Read):
            is_steady = node.op.variable in variables
        else:
            is_steady = not isinstance(node.op, Input) and steady.issuperset(node.inputs)
        if is_steady:
            steady.add(node)
    return steady
