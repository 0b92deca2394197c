"""Locks that `fork` waits for.

A forked child has only the thread that forked. A lock that another thread held would stay locked there for
ever, and what it guarded would be half changed.
"""

import functools
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

Result = TypeVar("Result")

_gate = threading.Lock()  # held throughout a fork, so that a busy thread cannot keep taking its lock again
_locks: weakref.WeakSet["Lock"] = weakref.WeakSet()
_library_locks: list[Any] = []
_held: list[Any] = []


class Lock:
    """For `with`. A thread that holds one must neither make nor take another."""

    def __init__(self) -> None:
        self.inner = threading.Lock()
        with _gate:
            _locks.add(self)

    def __enter__(self) -> None:
        if _gate.locked():
            with _gate:
                pass
        self.inner.acquire()

    def __exit__(self, *_: object) -> None:
        self.inner.release()


def cached_property(function: Callable[[Any], Result]) -> functools.cached_property[Result]:
    """As from Python 3.12, with no lock. That of 3.11 is shared by all instances of a class."""
    cached = functools.cached_property(function)
    vars(cached)["lock"] = nullcontext()
    return cached


def wait_at_fork(library_lock: Any) -> None:
    """Have each fork wait for a lock of another library too."""
    _library_locks.append(library_lock)


def _take_all() -> None:
    _gate.acquire()
    for lock in *(ours.inner for ours in _locks), *_library_locks:
        lock.acquire()
        _held.append(lock)


def _release_all() -> None:
    while _held:
        _held.pop().release()
    _gate.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_release_all)
