"""A graph compiled by XLA, and the copies of variables that stay on the device between calls."""

import threading
import weakref
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple, NoReturn

import jax
import numpy as np

from striate.errors import StriateError
from striate.graph import Array, Graph, Node, Read, Variable, expand
from striate.ops.attention import from_whole_matrices
from striate.xla.rules import lower


def find_device(name: str, index: int = 0) -> Any:
    """A GPU for "gpu", counting round this host's GPUs to `index`; XLA's CPU target for "xla"."""
    try:
        devices = jax.local_devices(backend="gpu" if name == "gpu" else "cpu")
    except RuntimeError as error:
        raise StriateError(
            'no GPU was found. Check that nvidia-smi lists one and that pip install ".[gpu]" has been run '
            f"in the Striate folder, or use the cpu device. JAX said: {error}"
        ) from error
    return devices[index % len(devices)]


class Resident(NamedTuple):
    """A device's copy of a variable, good for as long as the variable keeps this version."""

    version: object
    device: Any
    value: jax.Array


_residents: dict[int, Resident] = {}  # by id, since a weak dictionary would compare variables with ==
_updating = threading.Lock()


def _keep(variable: Variable, resident: Resident) -> None:
    if id(variable) not in _residents:
        weakref.finalize(variable, _residents.pop, id(variable), None)
    _residents[id(variable)] = resident


def _on_device(variable: Variable, device: Any) -> jax.Array:
    version, resident = variable.version, _residents.get(id(variable))
    if resident is None or resident.version is not version or resident.device != device:
        # The CPU target would share the memory that it is given, which `assign` later overwrites.
        resident = Resident(version, device, jax.device_put(variable.storage.copy(), device))
        _keep(variable, resident)
    return resident.value


def _evaluate(graph: Graph, arrays: Sequence[Any], state: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    held = dict(zip(graph.variables, state, strict=True))
    values: dict[Node, Any] = dict(zip(graph.inputs, arrays, strict=True))
    for node in graph.nodes:
        if isinstance(node.op, Read):
            values[node] = held[node.op.variable]
        elif node not in values:
            values[node] = lower(node, *(values[x] for x in node.inputs))
    return [values[node] for node in graph.outputs], [values[node] for node in graph.updates.values()]


class Executable:
    """Runs an expanded graph. Only arguments and results cross to and from the device."""

    def __init__(self, graph: Graph, device: str, index: int = 0) -> None:
        graph = expand(graph.rewritten(from_whole_matrices))
        self.graph, self.device = graph, find_device(device, index)
        self._run = jax.jit(partial(_evaluate, graph))

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        # These settings hold in this block and thread alone, so the caller's own JAX code is untouched.
        with (
            _updating if self.graph.updates else nullcontext(),
            jax.enable_x64(True),
            jax.default_device(self.device),
            jax.numpy_rank_promotion("allow"),
        ):
            state = [_on_device(variable, self.device) for variable in self.graph.variables]
            try:
                outputs, updates = jax.block_until_ready(self._run(list(arrays), state))
            except jax.errors.JaxRuntimeError as error:
                if "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                raise StriateError(f"the device ran out of memory; use a smaller batch. {error}") from error
            if updates:
                Variable.mark_changed(*self.graph.updates)
            for variable, value in zip(self.graph.updates, updates, strict=True):
                variable.fetch = partial(np.asarray, value)
                _keep(variable, Resident(variable.version, self.device, value))
        return [np.array(output, order="C") for output in outputs]

    def profile(self, arrays: Sequence[Array]) -> NoReturn:
        raise StriateError("st.profile times the CPU's kernels; on a GPU, use jax.profiler.trace")
