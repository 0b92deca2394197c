"""One trace of a function, ready to run."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

from striate.errors import TraceError
from striate.graph import INT, UINT8, Array, Graph, Input, Node, Trace, as_node, cast, tracing
from striate.program.checks import Check, finite_check, label_checks
from striate.program.comparison import differing_numbers
from striate.program.devices import Executable, build
from striate.program.draws import Feed, with_keys
from striate.program.index_checks import index_checks
from striate.program.printing import show
from striate.program.purity import trace_pure
from striate.program.trees import LEAF, Structure, flatten, objects_in, read_variables, unflatten


class _Traced(NamedTuple):
    graph: Graph  # its outputs are the results, and then the values to print
    trace: Trace
    structure: Structure  # of the results
    result_count: int


def _trace(function: Callable[..., Any], structure: Structure, arrays: Sequence[Array]) -> _Traced:
    inputs = tuple(Input(array.shape, array.dtype.name)() for array in arrays)
    with tracing(is_program=True) as trace:
        args, kwargs = unflatten(structure, (cast(x, INT) if x.dtype == UINT8 else x for x in inputs))
        results: list[Any] = []
        result_structure = flatten(read_variables(function(*args, **kwargs)), results)
        for stranger in objects_in(result_structure):
            if not isinstance(stranger, Hashable) or _holds_traced_values(stranger):
                raise TraceError(
                    "a compiled function returns arrays and numbers, in tuples, lists and dicts, "
                    f"and not {type(stranger).__name__}"
                )
        printed = [node for _, nodes in trace.printouts for node in nodes]
        graph = Graph(inputs, (*map(as_node, results), *printed), trace.updates)
    if {x for x in graph.nodes if isinstance(x.op, Input)} - set(inputs):
        raise TraceError("the function used a traced value that was kept from another trace")
    return _Traced(graph, trace, result_structure, len(results))


def _holds_traced_values(value: Any) -> bool:
    return any(isinstance(member, Node) for member in getattr(value, "__dict__", {}).values())


class Program:
    """One trace of a function, compiled, with the checks that go before each call.

    `previous` is the stale program that this one replaces. If the two differ in nothing but some numbers,
    those become run-time inputs. So a global that keeps changing costs a trace each time, but only one more
    compilation.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        structure: Structure,
        arrays: Sequence[Array],
        *,
        debug: bool,
        precision: str | None,
        previous: "Program | None",
    ) -> None:
        self._generation = Trace.generation
        self._revision: object = None  # at which the assumptions were last found to hold
        trace_once = partial(_trace, function, structure, arrays)
        traced, self._watch = trace_pure(trace_once, [function, *objects_in(structure)])
        for label in self._watch.costly:
            warnings.warn(
                f"a compiled function reads the large array {label}, so each call checks it for changes. "
                "Pass it as an argument, keep it in an st.Variable, or set its flags.writeable to False",
                stacklevel=4,  # past Compiled's prepare and __call__
            )
        self._assumptions = list(traced.trace.assumptions.values())
        self._structure, self._result_count = traced.structure, traced.result_count
        self._texts = [text for text, _ in traced.trace.printouts]
        self._keyed_graph, key_feeds = with_keys(traced.graph, traced.trace.generators)

        self._varying: set[int] = set()  # the positions among the nodes of the numbers that become inputs
        same = None  # the previous program, if its machine code still serves
        if previous is not None and previous._generation == self._generation:
            changed = differing_numbers(previous._keyed_graph, self._keyed_graph)
            if changed is not None:
                self._varying = previous._varying | changed
                same = previous if changed <= previous._varying else None
        self.graph, number_feeds = _with_inputs_at(self._keyed_graph, sorted(self._varying))
        self._feeds = key_feeds + number_feeds
        nodes = set(self.graph.nodes)
        self.used = {position for position, x in enumerate(self.graph.inputs) if x in nodes}
        if same is not None:
            self._checks: list[Check] = same._checks
            self.executable: Executable = same.executable
        else:
            self._checks = label_checks(self.graph) + index_checks(self.graph)
            if debug:
                self._checks.append(finite_check(self.graph))
            self.executable = build(self.graph, precision)

    def is_stale(self) -> bool:
        if self._revision is not Trace.revision:
            revision = Trace.revision
            if self._generation != Trace.generation or not all(x.holds() for x in self._assumptions):
                return True
            self._revision = revision
        return self._watch.changed()

    def what_changed(self) -> str:
        broken = (assumption.label for assumption in self._assumptions if not assumption.holds())
        return self._watch.what_changed() or next(broken, "")

    def fed(self, arrays: Sequence[Array]) -> list[Array]:
        """The arguments, and then this call's random keys and varying numbers."""
        return [*arrays, *(feed() for feed in self._feeds)]

    def __call__(self, arrays: Sequence[Array]) -> Any:
        if self._feeds:
            arrays = self.fed(arrays)
        for check in self._checks:
            check(arrays)
        results = self.executable(arrays)
        if self._texts:
            show(self._texts, iter(results[self._result_count :]))
        return results[0] if self._structure is LEAF else unflatten(self._structure, iter(results))


def _with_inputs_at(graph: Graph, positions: list[int]) -> tuple[Graph, list[Feed]]:
    """The graph with inputs in place of the constants at these positions, and the feeds of their values."""
    if not positions:
        return graph, []
    constants: list[Any] = [graph.nodes[position] for position in positions]
    inputs = {node: Input(())() for node in constants}
    feeds = [node.op.array.view for node in constants]  # each is called, and gives its array
    return graph.substituted(inputs, inputs.values()), feeds
