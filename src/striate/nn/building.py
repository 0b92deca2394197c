"""Runs layers' Python: gives each use of a layer its path and mode, and each layer its variables."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from striate.errors import ShapeError, StriateError
from striate.graph import Node, Shape, Variable, describe, scope
from striate.nn.initializers import Initializer
from striate.nn.inlining import for_evaluation
from striate.nn.network import ROOT, Tap
from striate.nn.script import mark_layer


class OtherVariables(ShapeError):
    """The layers, run again, ask for variables that the model was not built with."""


class VariableStore:
    """A model's variables. Every run of its layers, in either mode and at any size, finds the same ones."""

    def __init__(self) -> None:
        self.variables: dict[str, Variable] = {}
        self._initializers: dict[Variable, Initializer] = {}
        self._owned: dict[tuple[int, str], Variable] = {}
        self._owners: list[object] = []  # kept alive, so that their ids stay theirs
        self._is_initialized = False

    def owned_by(self, owner: object, name: str) -> Variable | None:
        return self._owned.get((id(owner), name))

    def add(self, owner: object, name: str, variable: Variable, init: Initializer) -> Variable:
        if self._is_initialized:
            raise OtherVariables(f"it needs the variable {variable.name}, which the model was not built with")
        self._owners.append(owner)
        self._owned[id(owner), name] = self.variables[variable.name] = variable
        self._initializers[variable] = init
        return variable

    def initialize(self, seed: int | None, values: Mapping[str, ArrayLike]) -> None:
        """Only now do the variables take memory."""
        if strangers := [path for path in values if path not in self.variables]:
            raise StriateError(f"the network has no variable {strangers[0]!r}")
        random = np.random.default_rng(seed)
        Variable.allocate_together(self._initializers)
        for variable, drawn in self._initializers.items():
            init = values.get(variable.name, drawn)
            array = np.asarray(init(variable.shape, random) if callable(init) else init)
            variable.initialize(array if array.ndim else np.broadcast_to(array, variable.shape))
        self._initializers.clear()
        self._is_initialized = True


class _Frame(NamedTuple):
    """A layer whose `forward` is running."""

    path: str
    suffixes: dict[int, deque[str]]  # by the id of each member, which may be held in several places
    is_in_evaluation: bool  # whatever the model's mode: by `training=False` on it or on a layer around it


class Builder:
    """One run of a network's layers, in one mode."""

    def __init__(self, store: VariableStore, *, training: bool) -> None:
        self.layers: dict[str, Tap] = {}
        self.mode_matters = False  # whether any layer asked if it is training
        self.used: dict[tuple[int, str], Variable] = {}
        self.found_by_path = False  # whether some variable's layer is new since the first run
        self._store, self._training = store, training
        self._frames: list[_Frame] = []
        self._uses: Counter[str] = Counter()
        self._explained: Exception | None = None

    @property
    def path(self) -> str:
        return self._frames[-1].path

    def is_training(self) -> bool:
        """The mode of the layer that is running, or of one that it is about to call."""
        if self._frames and self._frames[-1].is_in_evaluation:
            return False
        self.mode_matters = True
        return self._training

    @property
    def holds_evaluation(self) -> bool:
        """Whether batch norm and dropout must not train here, though the graph as a whole may."""
        return self._frames[-1].is_in_evaluation and (self._training or not self.mode_matters)

    def enter(
        self,
        layer: object,
        members: Iterable[tuple[str, object]],
        forward: Callable[[], Any],
        *,
        in_evaluation: bool = False,
    ) -> Any:
        """Run a layer's `forward` under its path, and note its output."""
        is_in_evaluation = in_evaluation or bool(self._frames and self._frames[-1].is_in_evaluation)
        frame = _Frame(self._path_for(layer), defaultdict(deque), is_in_evaluation)
        kind = type(layer).__name__
        for suffix, member in members:
            frame.suffixes[id(member)].append(suffix)
        self._frames.append(frame)
        try:
            with scope(frame.path):
                output = forward()
                if isinstance(output, Node):
                    mark_layer(output, kind)
                    self.layers[frame.path] = Tap(kind, output)
        except StriateError as error:
            if error is not self._explained:  # the innermost layer is the one to name
                error.args = (f"{frame.path} ({kind}): {error}",)
                self._explained = error
            raise
        finally:
            self._frames.pop()
        return output

    def _path_for(self, layer: object) -> str:
        """A layer that is held in several places takes those in turn. A path's second use ends in #2."""
        if not self._frames:
            return ROOT
        suffixes = self._frames[-1].suffixes.get(id(layer)) or deque([f".{type(layer).__name__}"])
        path = self.path + suffixes[0]
        suffixes.rotate(-1)
        self._uses[path] += 1
        return path if self._uses[path] == 1 else f"{path}#{self._uses[path]}"

    def variable(
        self, owner: object, name: str, shape: Shape, dtype: str, init: Initializer, trainable: bool
    ) -> Variable:
        """The owner's variable of this name: from this run, from an earlier run, or else new."""
        if (variable := self.used.get((id(owner), name))) is not None:
            if variable.shape != shape:
                raise ShapeError(
                    f"a layer used twice shares its weights, but {variable.name} is "
                    f"{describe(variable.shape)} and this use needs {describe(shape)}; make a second layer"
                )
            return variable
        path = self.path + (name if name.startswith(("[", ".")) else f".{name}")
        variable = self._store.owned_by(owner, name)
        if variable is None and path in self._store.variables:  # as for a layer made inside `forward`
            variable, self.found_by_path = self._store.variables[path], True
        if variable is None:
            declared = Variable.declared(shape, dtype, trainable=trainable, name=path)
            variable = self._store.add(owner, name, declared, init)
        if (variable.shape, variable.dtype) != (shape, dtype):
            raise OtherVariables(
                f"{variable.name} was built as {describe(variable.shape)}, and would be {describe(shape)}"
            )
        self.used[id(owner), name] = variable
        return variable


_current: ContextVar[Builder | None] = ContextVar("builder", default=None)
current_builder = _current.get


@contextmanager
def building(builder: Builder | None) -> Iterator[None]:
    token = _current.set(builder)
    try:
        yield
    finally:
        _current.reset(token)


def in_layers_mode(node: Node) -> Node:
    """A batch norm or a dropout, left undecided unless its layer is held in evaluation."""
    builder = current_builder()
    return for_evaluation(node) if builder is not None and builder.holds_evaluation else node
