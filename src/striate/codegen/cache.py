"""Routines are compiled once, kept on disk, and shared in memory for as long as a program needs them."""

import hashlib
import re
from collections.abc import Collection
from functools import cache
from importlib import import_module
from pathlib import Path
from weakref import WeakValueDictionary

import llvmlite

from striate.codegen.machine import ObjectCode, Source
from striate.codegen.parallel import compile_objects
from striate.codegen.store import Store
from striate.codegen.symbols import unresolved_symbols
from striate.codegen.target import Target

_STORE = Store("kernels", files_kept=20_000)  # about 100 MB
_SOURCE_ROOT = Path(__file__).parents[2]  # which holds the package
_IMPORT = re.compile(rb"^ *from (striate[\w.]*) import", re.MULTILINE)
_in_use: WeakValueDictionary[tuple[Source, Target], ObjectCode] = WeakValueDictionary()


def toolchain(target: Target) -> str:
    """All that machine code depends on, besides what it is generated from."""
    return repr((llvmlite.__version__, target))


def object_codes(sources: Collection[Source], target: Target) -> list[ObjectCode]:
    """From memory, or else from the disk. The rest are compiled together."""
    codes: dict[Source, ObjectCode] = {}
    symbols: dict[Source, str] = {}  # of the misses
    for source in sources:
        if code := _in_use.get((source, target)):
            codes[source] = code
        elif content := _STORE.read(symbol := _symbol(source, target)):
            codes[source] = _in_use[source, target] = ObjectCode(symbol, content)
        else:
            symbols[source] = symbol
    if symbols:
        compiled = compile_objects({symbol: source for source, symbol in symbols.items()}, target)
        for source, symbol in symbols.items():
            if missing := ", ".join(unresolved_symbols(compiled[symbol])):
                raise RuntimeError(f"the {target.name} code for {source} has unresolved symbols: {missing}")
            _STORE.write(symbol, compiled[symbol])
            codes[source] = _in_use[source, target] = ObjectCode(symbol, compiled[symbol])
    return [codes[source] for source in sources]


def _symbol(source: Source, target: Target) -> str:
    """It is also the routine's key on the disk."""
    description = _source_digest(type(source).__module__), toolchain(target), source
    return f"run_{hashlib.sha256(repr(description).encode()).hexdigest()}"


@cache
def _source_digest(module: str) -> str:
    """A digest of an emitter's source, and of all that it imports from this package, directly or not."""
    sources: dict[Path, bytes] = {}
    waiting = [Path(import_module(module).__file__ or "")]
    while waiting:
        if (file := waiting.pop()) not in sources:
            sources[file] = file.read_bytes()
            for name in _IMPORT.findall(sources[file]):
                waiting += _files_of(name.decode())
    return hashlib.sha256(b"".join(sources.values())).hexdigest()


def _files_of(module: str) -> list[Path]:
    """A package counts with all its modules, since any of them can be imported from it.

    Nothing is imported to find them, as it might need a library that is not installed.
    """
    path = _SOURCE_ROOT.joinpath(*module.split("."))
    return sorted(path.glob("*.py")) if path.is_dir() else [path.with_suffix(".py")]
