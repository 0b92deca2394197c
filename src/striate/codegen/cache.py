"""Routines are compiled once, kept on disk, and shared in memory for as long as a program needs them."""

import hashlib
import re
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from weakref import WeakValueDictionary

import llvmlite

from striate.codegen.machine import Source, compile_object, link
from striate.codegen.target import Target
from striate.files import cache_folder, replacing

FILES_KEPT = 20_000  # about 100 MB
_IMPORT = re.compile(rb"^ *from (striate[\w.]*) import", re.MULTILINE)


class Routine:
    """Machine code in memory, which is freed with this object."""

    def __init__(self, code: bytes, target: Target) -> None:
        self.address, self._owner = link(code, target)


_loaded: WeakValueDictionary[tuple[Source, Target], Routine] = WeakValueDictionary()


def load(source: Source, target: Target) -> Routine:
    routine = _loaded.get((source, target))
    if routine is None:
        routine = _loaded[source, target] = Routine(_object_code(source, target), target)
    return routine


def _object_code(source: Source, target: Target) -> bytes:
    """A missing, damaged or unwritable cache costs time and nothing else."""
    generator = _source_digest(type(source).__module__), llvmlite.__version__
    key = hashlib.sha256(repr((generator, target, target.triple, source)).encode())

    def checksum(code: bytes) -> bytes:
        return hashlib.sha256(key.digest() + code).digest()

    with suppress(OSError):
        stored = (cache_folder("kernels") / key.hexdigest()).read_bytes()
        if stored[:32] == checksum(stored[32:]):
            return stored[32:]
    code = compile_object(source, target)
    with suppress(OSError):
        _prune(cache_folder("kernels"))
        with replacing(cache_folder("kernels") / key.hexdigest(), durable=False) as temporary:
            temporary.write_bytes(checksum(code) + code)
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


@cache  # once in a process
def _prune(folder: Path) -> None:
    files = list(folder.iterdir())
    if len(files) > FILES_KEPT:
        for file in sorted(files, key=lambda file: file.stat().st_mtime)[: -FILES_KEPT // 2]:
            file.unlink()
