"""Windows on a run of time steps, and where each one lies in its recording."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from striate.graph import Array, Shape

_MOST_WINDOWS_A_CLIP = 8


@dataclass(frozen=True, eq=False)
class Windows:
    """The overlapping windows of recordings, which stand in for an array but hold each time step only once.

    Indexing it by rows gives an array of just those windows, and `np.asarray` copies them all.

    Attributes:
        steps: The time steps of every recording, end to end.
        starts: The first step of each window.
        length: The number of steps in a window.
    """

    steps: Array
    starts: Array
    length: int

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def shape(self) -> Shape:
        return (len(self), self.length, *self.steps.shape[1:])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.steps.dtype

    @property
    def itemsize(self) -> int:
        return self.steps.itemsize

    def __getitem__(self, index: Any) -> Array:
        rows, *within = index if isinstance(index, tuple) else (index,)
        at_every_step = np.moveaxis(sliding_window_view(self.steps, self.length, axis=0), -1, 1)
        starts = self.starts[rows]
        chosen = np.ascontiguousarray(at_every_step[starts])
        return chosen[*within] if np.ndim(starts) == 0 else chosen[:, *within]

    def __iter__(self) -> Iterator[Array]:
        return (self.steps[start : start + self.length] for start in self.starts.tolist())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """Every window, copied."""
        return np.asarray(self[:], dtype)

    def take(self, rows: Array, axis: Literal[0]) -> Array:
        """The windows in these rows, as indexing gives them. Any mapped pages are released afterwards."""
        from striate.data.cache import release  # which needs the records that hold windows

        chosen = self[rows]
        release(self.steps)
        return chosen

    def only(self, rows: Array) -> "Windows":
        """Some of the windows, with nothing copied."""
        return replace(self, starts=self.starts[rows])

    def as_array(self) -> Array:
        """Itself, for code that takes samples by their rows and need not know the difference."""
        return cast(Array, self)


@dataclass(frozen=True, eq=False)
class Spans:
    """Where windows lie in their recordings. Each array has an entry for each window, in time order.

    Attributes:
        windows: The windows as they were cut, before any resizing.
        recording: The number of the window's file or, within a log, of its subject or trial.
        start: The window's first row in a log, or its start in seconds in a sound or video.
        end: The row after its last, or its end in seconds.
        elapsed: The time from the recording's start to the window's: in seconds, or in steps if `interval` is
            None.
        interval: The seconds from one step to the next, if they are known.
        weights: For sound and video, how much each window counts towards its file's one answer.
        has_subjects: Whether the loaded groups are the data's own, and not stretches of time.
    """

    windows: Windows
    recording: Array
    start: Array
    end: Array
    elapsed: Array
    interval: float | None
    weights: Array | None = None
    has_subjects: bool = False

    @property
    def are_rows(self) -> bool:
        """Whether the windows are a log's."""
        return self.start.dtype.kind == "i"

    @cached_property
    def are_of_clips(self) -> bool:
        """Whether most of their files are short. Those are scored by the file, and not by the window."""
        if self.are_rows or not len(self.recording):
            return False
        return bool(np.median(np.unique(self.recording, return_counts=True)[1]) <= _MOST_WINDOWS_A_CLIP)

    def take(self, rows: Array) -> "Spans":
        """The spans of the windows in these rows."""
        return replace(
            self,
            windows=self.windows.only(rows),
            recording=self.recording[rows],
            start=self.start[rows],
            end=self.end[rows],
            elapsed=self.elapsed[rows],
            weights=None if self.weights is None else self.weights[rows],
        )

    def place(self, row: int) -> dict[str, Any]:
        """The `start` and the `end` of one window, as a dict."""
        return {"start": self.start[row].item(), "end": self.end[row].item()}

    def pooled(self, rows: Array, outputs: Array, *, by_peak: bool = False) -> tuple[Array, Array]:
        """Pool the windows' outputs into one for each file, and return a row that stands for each with them.

        The output is the weighted mean, and the row is the file's heaviest window. With `by_peak`, both are
        those of the window with the highest output.
        """
        if self.weights is None or not len(rows):
            return rows, outputs
        merits = outputs.reshape(len(rows), -1).max(1) if by_peak else self.weights[rows]
        order = np.lexsort((-np.nan_to_num(merits, nan=np.inf), self.recording[rows]))
        rows, outputs = rows[order], outputs[order]
        firsts = np.flatnonzero(np.diff(self.recording[rows], prepend=-1))
        if by_peak:
            return rows[firsts], outputs[firsts]
        weights = self.weights[rows].reshape(-1, *[1] * (outputs.ndim - 1))
        means = np.add.reduceat(weights * outputs, firsts) / np.add.reduceat(weights, firsts)
        return rows[firsts], means.astype(outputs.dtype)

    def describe(self, first: int, last: int | None = None) -> str:
        """The place in words, of one window or of all from the `first` to the `last`."""
        start, end = self.start[first], self.end[first if last is None else last]
        return f"rows {start}:{end}" if self.are_rows else f"{start:g} to {end:g} s"


def window_starts(steps: int, length: int, hop: int) -> Array:
    """Of the windows that fit in so many steps."""
    return np.arange(0, steps - length + 1, hop)


def covering_starts(steps: int, length: int, hop: int) -> Array:
    """The same, and one more that ends with the last step, if they would leave the end out."""
    starts = window_starts(steps, length, hop)
    if len(starts) and hop <= length and starts[-1] + length < steps:
        return np.append(starts, steps - length)
    return starts
