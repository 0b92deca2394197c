"""The pool that a call borrows its working memory from."""

import mmap
import sys
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from striate.cpu.tuning import LINE_BYTES
from striate.errors import StriateError
from striate.graph import Array

GAP = 3 * LINE_BYTES  # after each buffer, so that neighbours of one size do not fall on the same cache sets
HUGE_PAGE = 2 << 20
CANARY = 0xFF  # as floats these are NaN, so reading what was never written shows too


def new_arena(size: int) -> Array:
    """Bytes on huge pages where the system has them: kernels stride through far more than a TLB's worth."""
    # A forked child needs its own copy. Windows never forks, and would count a copy's memory twice.
    access = mmap.ACCESS_WRITE if sys.platform == "win32" else mmap.ACCESS_COPY
    try:
        memory = mmap.mmap(-1, size + 2 * HUGE_PAGE, access=access)
    except OSError as error:
        raise StriateError(f"this program needs {size / 1e9:,.1f} GB of memory: {error.strerror}") from None
    with suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    raw = np.frombuffer(memory, np.uint8)
    start = -raw.ctypes.data % HUGE_PAGE
    return raw[start : start + size + HUGE_PAGE]


idle_arenas: list[Array] = []  # as many as calls have ever run at once, each as large as any that it served


def borrow_arena(size: int) -> Array:
    """Give it back by appending it to `idle_arenas`."""
    try:
        arena = idle_arenas.pop()
    except IndexError:
        return new_arena(size)
    return arena if len(arena) >= size else new_arena(size)


def check_canaries(arena: Array, gaps: Iterable[int]) -> None:
    if any((arena[start : start + GAP] != CANARY).any() for start in gaps):
        raise AssertionError("a kernel wrote outside its buffer")
