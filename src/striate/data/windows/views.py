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
    """Stands in for an array `(windows, length, *step)`, and holds each step once, however they overlap.

    Indexing it by rows copies just those windows.
    """

    steps: Array  # (steps, *step): those of every recording, end to end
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
        """The same as indexing, for one pass: steps that lie in a file do not then gather in memory."""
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
    """Where windows lie. Each array has an entry a window, and those of one recording come in time order."""

    windows: Windows  # as they were cut, before any resizing
    recording: Array  # numbers the files, and within a log each subject or trial
    start: Array  # a log's first row, or else seconds
    end: Array  # the row after its last, or else seconds
    elapsed: Array  # at the window's start, since its recording's: seconds, or steps if `interval` is None
    interval: float | None  # seconds from step to step, if they are known
    weights: Array | None = None  # of sound and video: how much each counts towards its file's one answer
    has_subjects: bool = False  # once loaded: whether the groups are the data's own, and not stretches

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
        return {"start": self.start[row].item(), "end": self.end[row].item()}

    def pooled(self, rows: Array, outputs: Array, *, by_peak: bool = False) -> tuple[Array, Array]:
        """For each file among these windows: its heaviest one, and the weighted mean of their outputs.

        Or else, `by_peak`, the one that has the highest output, and its outputs.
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
        """Of one window, or of all from the `first` to the `last`."""
        start, end = self.start[first], self.end[first if last is None else last]
        return f"rows {start}:{end}" if self.are_rows else f"{start:g} to {end:g} s"


def window_starts(steps: int, length: int, hop: int) -> Array:
    """Of the windows that fit in so many steps."""
    return np.arange(0, steps - length + 1, hop)
