"""A list of calls: how to make them again, and how to cut a part out."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

from striate.errors import StriateError
from striate.graph import Node, Variable, scope
from striate.graph.recording import FUNCTIONS

MARK, REQUIRE, ASSIGN, PRIMITIVE = "mark_layer", "require", "Variable.assign", "Op.__call__"
_ON_LENGTHS = ("axis_count", "axis_length", "calculate")
# What a function raises when a length or a damaged file gives it arguments that it cannot use.
_FAILURES = (ArithmeticError, AttributeError, LookupError, MemoryError, TypeError, ValueError)


@dataclass(frozen=True)
class Result:
    """Stands for a value. The inputs are numbered first, and then the calls."""

    number: int


@dataclass(frozen=True, eq=False)
class Record:
    """Stands for a dataclass, such as a primitive, whose fields may hold results."""

    name: str
    make: Callable[..., Any]
    fields: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Call:
    function: str  # a key of FUNCTIONS
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    path: str

    @cached_property
    def leaves(self) -> list[Any]:
        found: list[Any] = []
        _mapped(found.append, (self.arguments, self.options))
        return found

    @cached_property
    def needs(self) -> set[int]:
        return {leaf.number for leaf in self.leaves if isinstance(leaf, Result)}

    @cached_property
    def variables(self) -> set[Variable]:
        return {leaf for leaf in self.leaves if isinstance(leaf, Variable)}


class Replay(NamedTuple):
    outputs: list[Node]
    layers: dict[str, tuple[str, Node]]  # each one's kind and output, by path
    values: list[Any]  # by the number of each result


@dataclass(frozen=True, eq=False)
class Script:
    """The calls that a model's layers made, in order. Replaying them makes the graph for any input size."""

    inputs: int
    calls: tuple[Call, ...]
    outputs: tuple[Result, ...]
    is_imported: bool = False  # it marks no layers, and the transposes round each window are yet to cancel

    def replay(
        self,
        inputs: Sequence[Node],
        *,
        stand_ins: Mapping[Variable, Variable] | None = None,
        rename: Callable[[str], str] = str,
        rewrite: Callable[[Node], Node] = lambda node: node,
        assigns: bool = True,
    ) -> Replay:
        """Make the calls on these inputs. Each primitive that a layer applied passes through `rewrite`."""
        values: list[Any] = list(inputs)
        layers = {}

        def actual(leaf: Any) -> Any:
            if isinstance(leaf, Result):
                return values[leaf.number]
            if isinstance(leaf, Record):
                return leaf.make(**leaf.fields)
            return stand_ins.get(leaf, leaf) if stand_ins and isinstance(leaf, Variable) else leaf

        def make(call: Call) -> Any:
            arguments = [_mapped(actual, argument) for argument in call.arguments]
            options = {name: _mapped(actual, option) for name, option in call.options.items()}
            if call.function == ASSIGN and not assigns:
                return None
            value = FUNCTIONS[call.function](*arguments, **options)
            if call.function == MARK:
                output, kind = arguments
                layers[call.path] = kind, output
            return rewrite(value) if call.function == PRIMITIVE else value

        for path, calls in groupby(self.calls, key=lambda call: call.path):
            try:
                with scope(rename(path)):
                    for call in calls:
                        values.append(make(call))
            except _FAILURES as error:
                blamed = type(error) if isinstance(error, StriateError) else StriateError
                raise blamed(f"{self._named(path)}: {error}") from None
        return Replay([values[result.number] for result in self.outputs], layers, values)

    def lengths_in_conditions(self, inputs: Sequence[Node]) -> list[int]:
        """The lengths of axes on which Python's own decisions depended, as they are for these inputs."""
        values, needed = self.replay(inputs).values, set()
        for number, call in reversed(self._numbered()):
            if call.function == REQUIRE or (call.function == "calculate" and number in needed):
                needed |= call.needs
        return [values[n] for n, call in self._numbered() if n in needed and call.function == "axis_length"]

    def _named(self, path: str) -> str:
        kinds = (call.arguments[-1] for call in self.calls if call.function == MARK and call.path == path)
        kind = next(kinds, None)
        return path if kind is None else f"{path} ({kind})"

    @cached_property
    def variables(self) -> set[Variable]:
        return {variable for call in self.calls for variable in call.variables}

    def _numbered(self) -> list[tuple[int, Call]]:
        return list(enumerate(self.calls, self.inputs))

    def _mark(self, path: str) -> tuple[int, Result]:
        """The number of the call that ends this layer, and its output."""
        marks = {x.path: (number, x.arguments[0]) for number, x in self._numbered() if x.function == MARK}
        if path not in marks:
            raise StriateError(f"the model's script has no layer {path!r}")
        return marks[path]

    def trimmed(self) -> Script:
        """Without the calls whose results nothing uses."""
        effects = [number for number, x in self._numbered() if x.function in (MARK, REQUIRE, ASSIGN)]
        kept = self._needed([*effects, *(result.number for result in self.outputs)])
        return self._of(range(self.inputs), kept, self.outputs)

    def until(self, path: str) -> Script | None:
        end, output = self._mark(path)
        return replace(self, calls=self.calls[: end + 1 - self.inputs])._part(range(self.inputs), (output,))

    def after(self, path: str) -> Script | None:
        """None if what follows the layer uses the lengths of what came before it."""
        return self._part([self._mark(path)[1].number], self.outputs)

    def _part(self, inputs: Sequence[int], outputs: tuple[Result, ...]) -> Script | None:
        """The script that computes `outputs` from the results numbered `inputs`. None if it needs others."""
        calls = dict(self._numbered())
        # The old inputs that the part does not have, and all that depends on them.
        missing = set(range(self.inputs)) - set(inputs)
        for number, call in calls.items():
            if number not in inputs and not missing.isdisjoint(call.needs):
                missing.add(number)
        # The calls that give the outputs, and those that update the variables which they read.
        used = self._needed([result.number for result in outputs], inputs)
        variables = {variable for number in used for variable in calls[number].variables}
        updates = [n for n, x in calls.items() if x.function == ASSIGN and x.arguments[0] in variables]
        used = self._needed([*used, *updates], inputs)
        paths = {calls[number].path for number in used if calls[number].function not in _ON_LENGTHS}
        # Lengths, conditions and the ends of layers stay if they need nothing more.
        known = {*inputs, *used}
        for number, call in calls.items():
            if call.function in (*_ON_LENGTHS, REQUIRE, MARK) and call.needs <= known:
                known.add(number)
        # A condition on any other value matters only to the layer that made it, and to those inside that.
        conditions = [
            number
            for number, call in calls.items()
            if call.function == REQUIRE
            and number not in known
            and any(is_within(x, call.path) for x in paths)
        ]
        kept = self._needed([*known, *conditions], inputs)
        return self._of(inputs, kept, outputs).trimmed() if missing.isdisjoint(kept) else None

    def _needed(self, roots: Sequence[int], given: Sequence[int] = ()) -> set[int]:
        """The calls that these results come from, as far back as the `given` ones."""
        needed = set(roots)
        for number, call in reversed(self._numbered()):
            if number in needed and number not in given:
                needed |= call.needs
        return needed - {*given, *range(self.inputs)}

    def _of(self, inputs: Sequence[int], kept: set[int], outputs: tuple[Result, ...]) -> Script:
        """The script of the `kept` calls, numbered afresh."""
        numbers = {old: Result(new) for new, old in enumerate([*inputs, *sorted(kept)])}

        def renumbered(leaf: Any) -> Any:
            return numbers[leaf.number] if isinstance(leaf, Result) else leaf

        calls = []
        for number, call in self._numbered():
            if number in kept:
                arguments, options = _mapped(renumbered, (call.arguments, call.options))
                calls.append(Call(call.function, arguments, options, call.path))
        return Script(len(inputs), tuple(calls), _mapped(renumbered, outputs))


def is_within(path: str, layer: str) -> bool:
    """Whether the path is that of this layer, or of something inside it."""
    return path == layer or path.startswith((f"{layer}.", f"{layer}["))


_BRANCHES = frozenset({tuple, list, dict, slice, Record})


def _mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """The tree with `function` applied to each leaf, and to each record after its fields."""
    if type(tree) not in _BRANCHES:
        return function(tree)
    if type(tree) in (tuple, list):
        return type(tree)([_mapped(function, item) for item in tree])
    if type(tree) is dict:
        return {key: _mapped(function, item) for key, item in tree.items()}
    if type(tree) is slice:
        return slice(*_mapped(function, (tree.start, tree.stop, tree.step)))
    return function(Record(tree.name, tree.make, _mapped(function, tree.fields)))
