"""Compiles routines side by side: this thread writes their IR, while others turn it into object code.

llvmlite lets only one thread into LLVM at a time. LLVM itself asks only that each have its own context and
target machine, so the one slow call is made past llvmlite's lock.
"""

import ctypes
import gc
import threading
from collections import defaultdict
from collections.abc import Mapping
from queue import Queue
from typing import Any

from llvmlite.binding import ffi

from striate.codegen.machine import Source, compiling, new_machine, parsed
from striate.codegen.target import Target
from striate.resources import default_threads

THREADS = 4  # the IR comes no faster than this many compile it
MOST_WAITING = 32  # modules, which take far more memory than their object code
_emit_unlocked = ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn
_idle_machines: dict[Target, list[Any]] = defaultdict(list)


def compile_objects(sources: Mapping[str, Source], target: Target) -> dict[str, bytes]:
    """Both the routines and their object code are keyed by symbol."""
    waiting: Queue[tuple[str, Any, Any] | None] = Queue(MOST_WAITING)
    objects: dict[str, bytes] = {}
    errors: list[Exception] = []

    def serve(machine: Any) -> None:
        for symbol, context, module in iter(waiting.get, None):
            try:
                with context, module:
                    objects[symbol] = _emit(machine, module)
            except Exception as error:
                errors.append(error)
        _idle_machines[target].append(machine)

    count = min(THREADS, default_threads(), len(sources))  # more would take the core that writes the IR
    with compiling:
        threads = [threading.Thread(target=serve, args=(_borrow_machine(target),)) for _ in range(count)]
        try:
            for thread in threads:
                thread.start()
            for symbol, source in sources.items():
                waiting.put((symbol, *parsed(source, target, symbol)))
                gc.collect(generation=0)  # llvmlite's IR is full of cycles, and the collector may be paused
        finally:
            for _ in threads:
                waiting.put(None)
        for thread in threads:
            thread.join()
    if errors:
        raise errors[0]
    return objects


def _borrow_machine(target: Target) -> Any:
    idle = _idle_machines[target]
    return idle.pop() if idle else new_machine(target)


def _emit(machine: Any, module: Any) -> bytes:
    as_object = 1  # and not as assembly
    with ffi.OutputString() as message:
        buffer = _emit_unlocked(machine, module, as_object, message)
        if not buffer:
            raise RuntimeError(str(message))
    start, size = ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer)
    content = ctypes.string_at(start, size)
    ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
    return content
