"""Routines are compiled once, kept on disk, and shared in memory for as long as a program needs them."""

import hashlib
import re
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from pathlib import Path
from weakref import WeakValueDictionary

import llvmlite

from striate.codegen.machine import ObjectCode, Source, compile_object
from striate.codegen.store import Store
from striate.codegen.target import Target

_STORE = Store("kernels", files_kept=20_000)  # about 100 MB
_IMPORT = re.compile(rb"^ *from (striate[\w.]*) import", re.MULTILINE)
_in_use: WeakValueDictionary[tuple[Source, Target], ObjectCode] = WeakValueDictionary()


def toolchain(target: Target) -> str:
    """All that machine code depends on, besides what it is generated from."""
    return repr((llvmlite.__version__, target, target.triple))


def object_codes(sources: Iterable[Source], target: Target) -> list[ObjectCode]:
    return [_object_code(source, target) for source in sources]


def _object_code(source: Source, target: Target) -> ObjectCode:
    code = _in_use.get((source, target))
    if code is None:
        description = _source_digest(type(source).__module__), toolchain(target), source
        key = hashlib.sha256(repr(description).encode()).hexdigest()
        symbol = f"run_{key}"
        content = _STORE.read(key)
        if content is None:
            content = compile_object(source, target, symbol)
            _STORE.write(key, content)
        code = _in_use[source, target] = ObjectCode(symbol, content)
    return code


@cache
def _source_digest(module: str) -> str:
    """A digest of an emitter's source, and of all that it imports from this package, directly or not."""
    sources: dict[Path, bytes] = {}
    waiting = [module]
    while waiting:
        for file in _files_of(waiting.pop()):
            if file not in sources:
                sources[file] = file.read_bytes()
                waiting += [name.decode() for name in _IMPORT.findall(sources[file])]
    return hashlib.sha256(b"".join(sources.values())).hexdigest()


def _files_of(module: str) -> list[Path]:
    """A package counts with all its modules, since any of them can be imported from it."""
    file = Path(import_module(module).__file__ or "")
    return sorted(file.parent.glob("*.py")) if file.name == "__init__.py" else [file]
