"""Refuses a function whose Python would do something else on a second call.

Python runs only while a function is traced, so a number from np.random, a clock or an iterator would be the
same for ever. Most functions reach nothing that could give one, and are traced once. The others are traced a
second time, and the two traces must agree.
"""

import datetime
import io
import os
import pickle
import random
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from types import FrameType
from typing import Any, Protocol, TypeVar

import numpy as np

from striate.errors import TraceError
from striate.graph import Graph, Trace
from striate.program.comparison import differing_numbers
from striate.program.watch import Watch, libraries
from striate.program.watch.places import MISSING

_CLOCKS = [
    getattr(time, name + unit)
    for name in ("time", "monotonic", "perf_counter", "process_time", "thread_time")
    for unit in ("", "_ns")
] + [time.localtime, time.gmtime, datetime.datetime.now, datetime.datetime.today, datetime.date.today]


class Traced(Protocol):
    @property
    def graph(self) -> Graph: ...
    @property
    def trace(self) -> Trace: ...


Result = TypeVar("Result", bound=Traced)


def trace_pure(trace_once: Callable[[], Result], roots: Sequence[Any]) -> tuple[Result, Watch]:
    """Trace code that must be pure, and return the trace with a watch on all that it read.

    `roots` are the user's functions and objects that `trace_once` runs.
    """
    before = Watch(*roots)
    first = trace_once()
    written = [place.label for place in (*before.places, *before.logs) if place.has_changed()]
    watch = Watch(*roots, *first.trace.consulted)
    rewritten = before.what_changed()
    if watch.impure or rewritten:
        try:
            cause = _difference(trace_once, first, watch, rewritten)
        finally:
            _undo(watch, written)
        if cause:
            raise TraceError(
                f"the code being traced {cause}, but its Python runs only once, so every call would "
                "repeat the same values. Draw random numbers with st.random, as in "
                "st.random.normal(x.shape); keep a count in an st.Variable; pass all else as an argument"
            )
    return first, watch


def _difference(trace_once: Callable[[], Traced], first: Traced, watch: Watch, rewritten: str) -> str | None:
    """Trace again, and say what the code does that makes one run unlike another."""
    states = _generator_states(watch)
    silence = redirect_stdout(io.StringIO()) if "print" in watch.names else nullcontext()
    try:
        with silence, _outside_calls(watch) as causes:
            second = trace_once()
    except Exception as error:
        return f"fails when it is run again ({error!r})"
    if causes:
        return causes[0]
    # A branch on a random number may well go the same way twice, but it still moves the generator on.
    # A layer may draw its starting weights in Python, though, and those are used only once by design.
    makes_weights = not first.trace.is_program and "parameter" in watch.names
    if _generator_states(watch) != states and not makes_weights:
        return "draws from a random generator of NumPy's, Python's or PyTorch's"
    # A model that is built twice has two sets of variables.
    identity = id if first.trace.is_program else lambda variable: variable.name
    if differing_numbers(first.graph, second.graph, identity) == set():
        return None
    return f"changes {rewritten}, which it also reads" if rewritten else "gives another result on each run"


def _generator_states(watch: Watch) -> list[bytes]:
    states: list[Any] = []
    for source in watch.impure:
        if isinstance(source, np.random.Generator | np.random.RandomState | np.random.BitGenerator):
            states.append(source)
        elif isinstance(source, random.Random) and not isinstance(source, random.SystemRandom):
            states.append(source.getstate())
        elif libraries.package(source) == "scipy":  # which draws from NumPy's default generator
            states.append(np.random.get_state())
        elif libraries.package(source) == "torch":
            torch = sys.modules["torch"]
            generator = source if isinstance(source, torch.Generator) else torch.default_generator
            states.append(generator.get_state().numpy())
    return [pickle.dumps(state) for state in states]


@contextmanager
def _outside_calls(watch: Watch) -> Iterator[list[str]]:
    """Notes the calls whose results could agree twice by chance, as a clock's do once rounded to float32."""
    causes: list[str] = []
    has_iterator = any(isinstance(source, Iterator) for source in watch.impure)

    def listen(frame: FrameType, event: str, function: Any) -> None:
        if event != "c_call":
            return
        if function is os.urandom:  # also on behalf of a generator that is made with no seed
            causes.append("asks the operating system for randomness")
        elif function in _CLOCKS and libraries.is_users_frame(frame):
            causes.append("reads the clock")
        elif function is next and has_iterator and libraries.is_users_frame(frame):
            causes.append("takes the next item of an iterator")

    if sys.getprofile() is not None:  # a profiler has the hook, and comparing the traces must do
        yield causes
        return
    sys.setprofile(listen)
    try:
        yield causes
    finally:
        sys.setprofile(None)


def _undo(watch: Watch, written: Sequence[str]) -> None:
    """Take back the second trace's side effects, so that a list which notes each trace gains one item.

    What the first trace left alone is not touched, since it is another thread that has changed it.
    """
    for place in (*watch.places, *watch.logs):
        if place.write and place.seen is not MISSING and place.label in written and place.has_changed():
            with suppress(TypeError):  # a class's own table cannot be written
                place.write(place.seen)
