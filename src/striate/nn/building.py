"""Traces layers into a network: gives each use of a layer its path, and each layer its variables."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from striate.errors import ShapeError, StriateError
from striate.graph import (
    BATCH,
    Constant,
    Graph,
    Input,
    Node,
    Operand,
    Shape,
    Variable,
    describe,
    scope,
    tracing,
)
from striate.nn.initializers import Initializer
from striate.nn.network import ROOT, Network, Tap


class _Frame(NamedTuple):
    """A layer whose `forward` is running."""

    path: str
    suffixes: dict[int, deque[str]]  # by the id of each member, which may be held in several places


class Builder:
    def __init__(self) -> None:
        self.variables: dict[str, Variable] = {}
        self.layers: dict[str, Tap] = {}
        self.initializers: dict[Variable, Initializer] = {}
        self._owned: dict[tuple[int, str], Variable] = {}
        self._owners: list[object] = []  # kept alive, so that their ids stay theirs
        self._frames: list[_Frame] = []
        self._uses: Counter[str] = Counter()
        self._explained: Exception | None = None

    @property
    def path(self) -> str:
        return self._frames[-1].path

    def enter(self, layer: object, members: Iterable[tuple[str, object]], forward: Callable[[], Any]) -> Any:
        """Run a layer's `forward` under its path, and note its output."""
        frame, kind = _Frame(self._path_for(layer), defaultdict(deque)), type(layer).__name__
        for suffix, member in members:
            frame.suffixes[id(member)].append(suffix)
        self._frames.append(frame)
        try:
            with scope(frame.path):
                output = forward()
        except StriateError as error:
            if error is not self._explained:  # the innermost layer is the one to name
                error.args, self._explained = (f"{frame.path} ({kind}): {error}",), error
            raise
        finally:
            self._frames.pop()
        if isinstance(output, Node):
            self.layers[frame.path] = Tap(kind, output)
        return output

    def _path_for(self, layer: object) -> str:
        if not self._frames:
            return ROOT
        suffixes = self._frames[-1].suffixes.get(id(layer)) or deque([f".{type(layer).__name__}"])
        path = self.path + suffixes[0]
        suffixes.rotate(-1)
        return self._unique(path)

    def _unique(self, path: str) -> str:
        self._uses[path] += 1
        return path if self._uses[path] == 1 else f"{path}#{self._uses[path]}"

    def variable(
        self, owner: object, name: str, shape: Shape, dtype: str, init: Initializer, trainable: bool
    ) -> Variable:
        if (id(owner), name) not in self._owned:
            path = self.path + (name if name.startswith(("[", ".")) else f".{name}")
            path = self._unique(path) if path in self.variables else path
            variable = Variable.declared(shape, dtype, trainable=trainable, name=path)
            self._owners.append(owner)
            self._owned[id(owner), name] = self.variables[path] = variable
            self.initializers[variable] = init
        variable = self._owned[id(owner), name]
        if variable.shape != shape:
            raise ShapeError(
                f"a layer used twice shares its weights, but {variable.name} is {describe(variable.shape)} "
                f"and this use needs {describe(shape)}; make a second layer"
            )
        return variable


_current: ContextVar[Builder | None] = ContextVar("builder", default=None)
current_builder = _current.get


def _refuse_leaked_batch(graph: Graph) -> None:
    """Python arithmetic on the open length, as in 1 / x.shape[0], leaves a telltale constant."""
    for node in graph.nodes:
        if isinstance(node.op, Constant) and node.ndim == 0 and (value := abs(node.op.array.item())):
            size = max(value, 1 / value)
            near_batch = BATCH / 4 < size < BATCH * 2**30 or math.isclose(size, BATCH**0.5, rel_tol=1e-6)
            if near_batch and not math.isclose(value, float(f"{value:.1e}"), rel_tol=1e-6):
                raise StriateError(
                    f"{node.path} computes with the batch size in Python, where it is not known yet; "
                    "use a mean, or divide a traced value by x.shape[0]"
                )


def build(
    net: Callable[[Node], Any], input_shape: Shape, seed: int | None, values: Mapping[str, ArrayLike]
) -> Network:
    """Trace `net` with an open batch axis. Only once it is known to fit are its variables made."""
    builder = Builder()
    token = _current.set(builder)
    try:
        with tracing() as trace:
            x = Input((BATCH, *input_shape))()
            result = net(x)
            results = result if isinstance(result, tuple | list) else [result]
            if not results or not all(isinstance(output, Operand) for output in results):
                raise StriateError(f"a network must return a traced value or a tuple of them, not {result!r}")
            graph = Graph((x,), tuple(output.traced() for output in results), trace.updates)
    finally:
        _current.reset(token)

    _refuse_leaked_batch(graph)
    network = Network.assembled(graph, builder.variables, builder.layers)
    network.require_fit()
    if strangers := [path for path in values if path not in builder.variables]:
        raise StriateError(f"the network has no variable {strangers[0]!r}")
    random = np.random.default_rng(seed)
    for variable, drawn in builder.initializers.items():
        init = values.get(variable.name, drawn)
        array = np.asarray(init(variable.shape, random) if callable(init) else init)
        variable.initialize(array if array.ndim else np.broadcast_to(array, variable.shape))
    return network
