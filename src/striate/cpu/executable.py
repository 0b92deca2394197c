"""A graph, compiled for this CPU."""

from collections.abc import Sequence

import numpy as np

from striate import forks
from striate.cpu import settings
from striate.cpu.cache import images_of
from striate.cpu.plan.steady import steady_variables
from striate.cpu.runtime.native import NativeProgram
from striate.cpu.runtime.profile import Profile, measure
from striate.graph import Array, Graph, Variable
from striate.graph.memory import require_memory


class Executable:
    """Takes a C-ordered array for each input, updates the variables, and returns a new array for each output.

    Steps that depend on no input and on no variable that the graph writes, such as packing weights for
    inference, form a program of their own. It runs again only when one of their variables has changed.
    """

    def __init__(self, graph: Graph, precision: str = "float32") -> None:
        chosen = settings.current()
        require_memory(sum(x.nbytes for x in graph.outputs), "this result")
        self._outputs = [(x.shape, np.dtype(x.dtype)) for x in graph.outputs]
        steady, every_call = images_of(graph, chosen, precision)
        self._prepare = NativeProgram(steady, 0, chosen)
        self._run = NativeProgram(every_call, len(graph.inputs) + len(graph.outputs), chosen)

        self._written = list(graph.updates)
        self._variables = [*graph.variables, *self._written]
        self._sources = steady_variables(graph)
        self._versions: list[object] | None = None
        self._clock: object = None
        self._lock = forks.Lock()

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        if self._clock is not Variable.clock:
            self._catch_up()
        outputs = [np.empty(shape, dtype) for shape, dtype in self._outputs]
        if not self._written:
            self._run([*arrays, *outputs])
            return outputs
        with self._lock:
            try:
                self._run([*arrays, *outputs])
            finally:  # Ctrl-C is raised only after the native call has finished
                Variable.mark_changed(*self._written)
        return outputs

    def _catch_up(self) -> None:
        with self._lock:
            clock, versions = Variable.clock, [variable.version for variable in self._sources]
            for variable in self._variables:
                if variable.fetch is not None:
                    variable.storage  # noqa: B018 (brings a device's newer value to the host)
            if versions != self._versions:
                self._prepare(())
            self._clock, self._versions = clock, versions

    def profile(self, arrays: Sequence[Array]) -> Profile:
        saved = [variable.numpy() for variable in self._written]
        try:
            return measure(self._run, lambda: self(arrays))
        finally:
            for variable, value in zip(self._written, saved, strict=True):
                variable.assign(value)
