"""Whole programs are kept on disk, so that a warm start neither plans nor lowers, nor imports what does.

The key holds the graph, the settings, the compiler's source, and the versions of all that it runs on. An
image refers to the graph's variables and constant arrays by number, so their values stay out of the files.
"""

import hashlib
import io
import pickle
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from striate.codegen import Store, toolchain
from striate.collector import collector_paused
from striate.cpu.runtime.image import Image, PassImages
from striate.cpu.settings import Settings, current
from striate.cpu.tuning import tuning_of
from striate.graph import Array, Graph, Variable

_STORE = Store("programs", files_kept=500)  # from 5 kB each, to 1 MB for a ResNet's training step
_PACKAGES = "codegen", "cpu", "graph", "ops"  # the compiler, and all that it imports
Leaf = Variable | Array


def _compiler_digest() -> bytes:
    root, digest = Path(__file__).parents[1], hashlib.sha256()
    for package in _PACKAGES:
        for file in sorted((root / package).rglob("*.py")):
            digest.update(file.read_bytes())
    return digest.digest()


_COMPILER = _compiler_digest()


def images_of(graph: Graph, settings: Settings, precision: str) -> tuple[Image, Image]:
    """As `compile_images`, but from the cache where it can be."""
    return _cached(
        graph, settings, ("images", precision), lambda: _compiler().compile_images(graph, settings, precision)
    )


def passes_of(graph: Graph, settings: Settings, early: int) -> PassImages:
    """As `compile_passes`, but from the cache where it can be."""
    return _cached(
        graph, settings, ("passes", early), lambda: _compiler().compile_passes(graph, settings, early)
    )


def _compiler() -> Any:
    """It is imported only on a miss."""
    from striate.cpu import compiler

    return compiler


def graph_key(graph: Graph, options: object) -> str:
    """It differs wherever a program's results may, given the same inputs and values of its variables."""
    return _key_of(graph, replace(current(), threads=1), options)[0]


@collector_paused()
def _cached(graph: Graph, settings: Settings, options: object, compile_it: Callable[[], Any]) -> Any:
    key, leaves = _key_of(graph, settings, options)
    if settings.cache_programs and (stored := _STORE.read(key)) is not None:
        return _Loader(stored, leaves).load()

    images = compile_it()
    if settings.cache_programs and _source_is_as_imported():
        file = io.BytesIO()
        _Saver(file, leaves).dump(images)
        _STORE.write(key, file.getvalue())
    return images


@cache  # the phases are imported once
def _source_is_as_imported() -> bool:
    """The phases are imported late, by when an upgrade may have replaced the files that the key describes."""
    return _compiler_digest() == _COMPILER


def _key_of(graph: Graph, settings: Settings, options: object) -> tuple[str, list[Leaf]]:
    """The key, and the graph's variables and constant arrays in the order that numbers them."""
    target = settings.machine
    numbers = {node: number for number, node in enumerate(dict.fromkeys([*graph.inputs, *graph.nodes]))}
    file = io.BytesIO()
    describer = _Describer(file)
    describer.dump(
        [
            (_COMPILER, toolchain(target), tuning_of(target), sys.version, np.__version__),
            (replace(settings, threads=settings.thread_count, target=target), options),
            [(node.op, [numbers[x] for x in node.inputs], node.path, node.backward) for node in numbers],
            [[numbers[node] for node in nodes] for nodes in (graph.inputs, graph.nodes, graph.outputs)],
            [(variable, numbers[node]) for variable, node in graph.updates.items()],
        ]
    )
    return hashlib.sha256(file.getbuffer()).hexdigest(), describer.leaves


class _Describer(pickle.Pickler):
    """Writes bytes that differ wherever two graphs do. They are never read back."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.fast = True  # or the bytes would depend on which of two equal strings are the same object
        self.leaves: list[Leaf] = []
        self._numbers: dict[int, int] = {}

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, Variable | np.ndarray):
            return NotImplemented
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self.leaves)
            self.leaves.append(value)
        # A variable's value is read when the program runs, but a constant's may be compiled in.
        content = None if isinstance(value, Variable) else hashlib.sha256(value.tobytes()).digest()
        return tuple, ([self._numbers[id(value)], tuple(map(int, value.shape)), str(value.dtype), content],)


class _Saver(pickle.Pickler):
    def __init__(self, file: io.BytesIO, leaves: list[Leaf]) -> None:
        super().__init__(file)
        self._numbers = {id(leaf): number for number, leaf in enumerate(leaves)}

    def persistent_id(self, value: Any) -> int | None:
        return self._numbers.get(id(value))


class _Loader(pickle.Unpickler):
    """A pickle can run code. So can the machine code in it, and both come from the user's private folder."""

    def __init__(self, stored: bytes, leaves: list[Leaf]) -> None:
        super().__init__(io.BytesIO(stored))
        self._leaves = leaves

    def persistent_load(self, number: int) -> Leaf:
        return self._leaves[number]
