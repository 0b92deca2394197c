"""Notes and progress bars, on standard error."""

import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from striate.data import Skipped
from striate.program import cluster
from striate.text import counted, printable, shortened

_REFRESH_SECONDS = 0.2  # drawing a bar takes as long as several steps of a small network


class Advance(Protocol):
    def __call__(self, done: float, total: float, detail: str = "", /) -> None: ...


def _ignore(done: float, total: float, detail: str = "", /) -> None:
    pass


class Monitor:
    """Collects the warnings and says nothing at all, as suits every MPI rank but the first."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.started = time.monotonic()

    def note(self, text: str) -> None:
        pass

    def warn(self, text: str) -> None:
        """Something that makes the result less than it seems."""
        self.warnings.append(text)
        self.alert(text)

    def caveat(self, text: str) -> None:
        """A warning that follows from what was asked for, and so is no reason to interrupt a program."""
        self.warnings.append(text)
        self.note(text)

    def warn_of_skipped(self, skipped: Sequence[Skipped]) -> None:
        """Name each sample, and collect one warning for them all."""
        for sample in skipped:
            self.alert(f"skipped {shortened(sample.name)}: {sample.reason}")
        if skipped:
            self.warn(f"{counted(len(skipped), 'unreadable sample')} skipped")

    def alert(self, text: str) -> None:
        """Show a warning without collecting it."""

    @contextmanager
    def bar(self, title: str) -> Iterator[Advance]:
        yield _ignore


class Quiet(Monitor):
    """For a program: it prints nothing, and gives Python's warnings."""

    def alert(self, text: str) -> None:
        warnings.warn(printable(text), stacklevel=2)


class Log(Monitor):
    """For a file or a pipe, which needs no bars or colours, and so need not wait for Rich to load."""

    def note(self, text: str) -> None:
        print(printable(text), file=sys.stderr)

    def alert(self, text: str) -> None:
        self.note(f"warning: {text}")


class Terminal(Monitor):
    def __init__(self) -> None:
        from rich.console import Console

        super().__init__()
        self._console = Console(stderr=True, markup=False, emoji=False, highlight=False)

    def note(self, text: str) -> None:
        self._console.print(printable(text), soft_wrap=True)

    def alert(self, text: str) -> None:
        self._console.print(f"warning: {printable(text)}", style="yellow", soft_wrap=True)

    @contextmanager
    def bar(self, title: str) -> Iterator[Advance]:
        from rich.progress import BarColumn, Progress, TimeRemainingColumn

        columns: Any = "{task.description}", BarColumn(24), "{task.fields[detail]}", TimeRemainingColumn(True)
        progress = Progress(
            *columns,
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
        )
        task, drawn = progress.add_task(title, total=None, detail="starting"), time.monotonic()

        def advance(done: float, total: float, detail: str = "", /) -> None:
            nonlocal drawn
            if time.monotonic() - drawn > _REFRESH_SECONDS:
                progress.update(task, completed=done, total=total, detail=detail, refresh=True)
                drawn = time.monotonic()

        with progress:
            yield advance


def monitor_for(verbose: bool) -> Monitor:
    if cluster.rank() > 0:
        return Monitor()
    if not verbose:
        return Quiet()
    return Terminal() if sys.stderr.isatty() else Log()
