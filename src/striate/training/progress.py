"""Notes and progress bars, on standard error."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from striate.text import duration, printable

_REFRESH_SECONDS = 0.2  # drawing a bar takes as long as several steps of a small network
_JUDGING_SECONDS = 0.3
_WORTH_TELLING_SECONDS = 1


class Advance(Protocol):
    def __call__(self, done: float, total: float, detail: str = "", /) -> None: ...


class Monitor:
    """Says nothing at all, as suits every MPI rank but the first."""

    def note(self, text: str) -> None:
        pass

    def caution(self, text: str) -> None:
        """Something that makes the result less than it seems."""

    @contextmanager
    def bar(self, title: str) -> Iterator[Advance]:
        yield lambda *_: None


class Forecast:
    """Says how long some work will take, once there is enough of it to judge by."""

    def __init__(self, monitor: Monitor, work: str) -> None:
        self._monitor, self._work = monitor, work
        self._first: tuple[float, float] | None = None  # timing starts after the piece that compiles
        self._is_given = False

    def hear(self, done: float, total: float) -> None:
        now = time.monotonic()
        then, done_then = self._first = self._first or (now, done)
        if not self._is_given and now - then > _JUDGING_SECONDS and total > done > done_then:
            self._is_given, left = True, (total - done) * (now - then) / (done - done_then)
            if left > _WORTH_TELLING_SECONDS:
                self._monitor.note(f"{self._work} will take about {duration(left)}")


class Quiet(Monitor):
    def caution(self, text: str) -> None:
        warnings.warn(printable(text), stacklevel=2)


class Terminal(Monitor):
    def __init__(self) -> None:
        from rich.console import Console

        self._console = Console(stderr=True, markup=False, emoji=False, highlight=False)

    def note(self, text: str) -> None:
        self._console.print(printable(text), soft_wrap=True)

    def caution(self, text: str) -> None:
        self._console.print(f"warning: {printable(text)}", style="yellow", soft_wrap=True)

    @contextmanager
    def bar(self, title: str) -> Iterator[Advance]:
        from rich.progress import BarColumn, Progress, TimeRemainingColumn

        columns: Any = "{task.description}", BarColumn(24), "{task.fields[detail]}", TimeRemainingColumn(True)
        hidden = not self._console.is_terminal
        progress = Progress(
            *columns,
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            disable=hidden,
        )
        task, drawn = progress.add_task(title, total=None, detail="starting"), time.monotonic()

        def advance(done: float, total: float, detail: str = "", /) -> None:
            nonlocal drawn
            if time.monotonic() - drawn > _REFRESH_SECONDS:
                progress.update(task, completed=done, total=total, detail=detail, refresh=True)
                drawn = time.monotonic()

        with progress:
            yield advance
