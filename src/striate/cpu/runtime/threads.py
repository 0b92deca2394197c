"""The team of threads. Workers are Python threads that work in generated code and sleep in Python."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from striate.codegen import TARGETS, Library, object_codes, runnable_targets
from striate.cpu.kernels import dispatch
from striate.graph.shapes import Array, aligned_empty
from striate.resources import usable_cores

SPINS = 1_500  # about 30 microseconds of waiting, after which a thread offers its core to others
LINGER = 4_000  # an idle worker goes back to Python, to sleep, after about a millisecond
_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)


def _immortal(value: Any) -> Any:
    """A worker may still be spinning in native code while the interpreter frees everything at exit."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


@cache
def entry_point(role: dispatch.Leader | dispatch.Worker | dispatch.Guest) -> Callable[[Any, int, int], None]:
    target = TARGETS[runnable_targets()[0]]
    library = _immortal(Library(object_codes([role], target), target))
    return _SIGNATURE(library.addresses[0])


def _yield_address() -> int | None:
    if sys.platform == "win32":
        return ctypes.cast(ctypes.windll.kernel32.SwitchToThread, ctypes.c_void_p).value
    return ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value


def team_words(threads: int, linger: int) -> Array:
    """The words of `dispatch.Team`, before any call."""
    words = aligned_empty((dispatch.Team.RANGES + threads * dispatch.APART,), "int64")
    words[:] = 0
    words[dispatch.Team.THREADS], words[dispatch.Team.YIELD] = threads, _yield_address()
    oversubscribed = threads > usable_cores()  # the thread that is waited for may need this very core
    words[dispatch.Team.SPINS], words[dispatch.Team.LINGER] = 0 if oversubscribed else SPINS, linger
    return words


class Team:
    def __init__(self, threads: int) -> None:
        self.threads, self.disbanded = threads, False
        self.busy = threading.Lock()  # held by the thread that leads a call
        self._sleepers: list[threading.Lock] = []
        self.address = _immortal(team_words(threads, LINGER)).ctypes.data
        work = entry_point(dispatch.Worker())
        for thread in range(1, threads):
            threading.Thread(target=self._serve, args=(work, thread), name="striate", daemon=True).start()

    def _serve(self, work: Callable[[Any, int, int], None], thread: int) -> None:
        gate = threading.Lock()
        gate.acquire()
        while True:
            self._sleepers.append(gate)
            if self.disbanded or self.busy.locked():  # the call to wake up may have come just too early
                self.wake()
            gate.acquire()
            if self.disbanded:
                return
            work(self.address, thread, 0)

    def wake(self) -> None:
        try:
            while self._sleepers:
                self._sleepers.pop().release()
        except IndexError:  # another thread woke the last one
            pass


_team: Team | None = None


def team_of(threads: int) -> Team:
    global _team
    team = _team
    if team is None or team.threads != threads:
        if team is not None:
            team.disbanded = True
            team.wake()
        team = _team = Team(threads)
    return team


def _forget_team() -> None:
    """A forked child has none of its parent's threads."""
    global _team
    _team = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_team)
