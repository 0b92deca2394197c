"""The Python that a model was built from, which can be run again over the same variables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from striate.errors import StriateError
from striate.graph import (
    BATCH,
    FLOAT,
    INT,
    Cast,
    Graph,
    Input,
    Node,
    Operand,
    Shape,
    Trace,
    Variable,
    tracing,
)
from striate.graph.recording import recording
from striate.nn.building import Builder, OtherVariables, VariableStore, building
from striate.nn.layer import Layer
from striate.nn.network import Network
from striate.nn.script import Recorder
from striate.ops import Print
from striate.program.purity import trace_pure
from striate.program.watch import Watch, libraries
from striate.program.watch.places import MISSING
from striate.text import printable


class _Run(NamedTuple):
    network: Network
    trace: Trace
    mode_matters: bool

    @property
    def graph(self) -> Graph:
        return self.network.graph


class Source:
    def __init__(self, net: Layer, dtypes: Sequence[str | None]) -> None:
        """An input whose dtype is None holds floats, unless it holds an embedding's indices."""
        self._net, self._dtypes = net, list(dtypes)
        self._store = VariableStore()
        self._asked: dict[bool, set[Variable]] = {}  # the variables of the first run in each mode
        self.watch: Watch | None = None  # on all that the user's layers read, if there are any
        self.edition = 0  # how many times that has changed
        self._change = ""  # the name of what changed last
        self._has_lost_code = False  # whether something that the layers read has been deleted

    def has_changed_since(self, edition: int) -> bool:
        if (watch := self.watch) is not None and watch.changed():
            self._change = watch.what_changed()
            self._has_lost_code = any(x.has_changed() and x.read() is MISSING for x in watch.places)
            self.watch, self.edition = None, self.edition + 1
        return edition != self.edition

    def follow(self, make: Callable[[], Network]) -> Network | None:
        """A network made again after a change. None if its code has been deleted, which changes no model."""
        try:
            return make()
        except Exception as error:
            if self._has_lost_code:
                return None
            if not isinstance(error, OtherVariables):
                raise
            raise StriateError(
                f"{self._change} changed after the model was built, which its variables cannot follow: "
                f"{error}. Change it back, or build a new model, and give `values=` the variables to keep"
            ) from None

    def build(self, shapes: Sequence[Shape], seed: int | None, values: Mapping[str, ArrayLike]) -> Network:
        """The first network. Only once it is known to fit are its variables made."""
        network = self.network(shapes)
        if indices := [at for at, dtype in enumerate(self._dtypes) if not dtype and _is_index(network, at)]:
            self._dtypes = [INT if at in indices else dtype for at, dtype in enumerate(self._dtypes)]
            network = self.network(shapes)
        network.require_fit()
        self._store.initialize(seed, values)
        return network

    def network(self, shapes: Sequence[Shape]) -> Network:
        """Run the layers on samples of these shapes: once, and once more if any asks whether it trains."""
        with recording(None):
            run = self._checked_run(shapes, training=False)
            if not run.mode_matters:
                return run.network
            return run.network.with_training(self._checked_run(shapes, training=True).network)

    def _checked_run(self, shapes: Sequence[Shape], *, training: bool) -> _Run:
        run_once = partial(self._run, shapes, training=training)
        if _has_no_user_code(self._net):
            run = run_once()
            self.watch = Watch(*run.trace.consulted) if run.trace.consulted else None  # of models within it
        else:
            run, self.watch = trace_pure(run_once, [self._net])
        return run

    def _run(self, shapes: Sequence[Shape], *, training: bool) -> _Run:
        pairs = zip(shapes, self._dtypes, strict=True)
        inputs = tuple(Input((BATCH, *shape), dtype or FLOAT)() for shape, dtype in pairs)
        builder, recorder = Builder(self._store, training=training), Recorder(inputs)
        with tracing() as trace, building(builder), recording(recorder):
            first, *others = _outputs(self._net(*inputs))
            for text, printed in trace.printouts:
                first = Print(printable(text))(first, *printed)
        outputs = (first, *others)
        self._require_same_variables(builder, training)
        variables = self._store.variables
        if (script := recorder.script(outputs)) is not None:
            network = Network.replayed(script.trimmed(), inputs, variables)
        else:
            network = Network.assembled(Graph(inputs, outputs, trace.updates), variables, builder.layers)
            network = replace(network, fixed_by=recorder.lost_at or "")
        return _Run(network, trace, builder.mode_matters)

    def _require_same_variables(self, builder: Builder, training: bool) -> None:
        """A layer made inside `forward` is known only by its turn, so every run must make the same ones."""
        asked = set(builder.used.values())
        if builder.found_by_path and asked != self._asked.get(training, self._asked[False]):
            raise OtherVariables(
                "the layers that are made inside `forward` differ from one run to the next; "
                "make them in __init__"
            )
        self._asked.setdefault(training, asked)


def _has_no_user_code(part: object) -> bool:
    """The library's own layers are pure and never change, so they need no checking or watching."""
    if isinstance(part, Layer) and not libraries.is_users(part):
        members = (member for _, member in part.members() if callable(member))
        return all(map(_has_no_user_code, members))
    return libraries.package(part) == "striate"


def _outputs(result: Any) -> tuple[Node, ...]:
    results = result if isinstance(result, tuple | list) else [result]
    if not results or not all(isinstance(output, Operand) for output in results):
        raise StriateError(f"a network must return a traced value or a tuple of them, not {result!r}")
    return tuple(output.traced() for output in results)


def _is_index(network: Network, position: int) -> bool:
    """Whether this input goes only to embeddings, or to models that take it as integers."""
    x = network.graph.inputs[position]
    users = [node for node in network.graph.nodes if any(operand is x for operand in node.inputs)]
    paths = {path for path, tap in network.layers.items() if tap.kind in ("Embedding", "Model")}
    return bool(users) and all(node.op == Cast(INT) and node.path in paths for node in users)
