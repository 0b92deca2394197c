"""A graph, compiled for this CPU."""

import threading
from collections.abc import Sequence

import numpy as np

from striate.cpu import settings
from striate.cpu.lowering import Lowering
from striate.cpu.passes import simplify
from striate.cpu.profile import Profile, measure
from striate.cpu.stages import write_in_place
from striate.cpu.tables import Tables
from striate.graph import Array, Graph, Variable
from striate.graph.memory import require_memory
from striate.graph.shapes import aligned_empty


class Executable:
    """Takes a C-ordered array for each input, updates the variables, and returns a new array for each output.

    Steps that depend on no input and on no variable that the graph writes, such as packing weights for
    inference, form a program of their own. It runs again only when one of their variables has changed.
    """

    def __init__(self, graph: Graph) -> None:
        chosen, threads = settings.current(), settings.thread_count()
        self._outputs = [(x.shape, np.dtype(x.dtype)) for x in graph.outputs]
        require_memory(sum(x.nbytes for x in graph.outputs), "this result")
        graph = simplify(graph)
        steps, copies = Lowering(graph, chosen.machine, chosen.winograd).run()
        steps = steps + copies if chosen.guard else write_in_place(steps, copies)

        steady = {step for step in steps if all(buffer.steady for buffer in step.touched)}
        every_call = [step for step in steps if step not in steady]
        prepared = {buffer for step in steady for buffer in step.written}
        for buffer in prepared & {buffer for step in every_call for buffer in step.touched}:
            buffer.home = None if buffer.private else aligned_empty((buffer.size,), buffer.dtype)
        self.preparation = (
            Tables([step for step in steps if step in steady], 0, chosen, threads) if steady else None
        )
        self.tables = Tables(every_call, len(graph.inputs) + len(graph.outputs), chosen, threads)

        self._written = list(graph.updates)
        self._variables = [*graph.variables, *self._written]
        self._sources = [variable for variable in graph.variables if variable not in graph.updates]
        self._versions: list[object] | None = None
        self._clock: object = None
        self._lock = threading.Lock()

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        if self._clock is not Variable.clock:
            self._catch_up()
        outputs = [np.empty(shape, dtype) for shape, dtype in self._outputs]
        if not self._written:
            self.tables.run([*arrays, *outputs])
            return outputs
        with self._lock:
            try:
                self.tables.run([*arrays, *outputs])
            finally:  # Ctrl-C is raised only after the native call has finished
                Variable.mark_changed(*self._written)
        return outputs

    def _catch_up(self) -> None:
        with self._lock:
            clock, versions = Variable.clock, [variable.version for variable in self._sources]
            for variable in self._variables:
                if variable.fetch is not None:
                    variable.storage  # noqa: B018 (brings a device's newer value to the host)
            if self.preparation and versions != self._versions:
                self.preparation.run(())
            self._clock, self._versions = clock, versions

    def profile(self, arrays: Sequence[Array]) -> Profile:
        saved = [variable.numpy() for variable in self._written]
        try:
            return measure(self.tables, lambda: self(arrays))
        finally:
            for variable, value in zip(self._written, saved, strict=True):
                variable.assign(value)
