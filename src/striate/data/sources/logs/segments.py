"""A log as signals whose masks are its labels, for a task that gives each row a class."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from striate.data import cache
from striate.data.annotation import objects
from striate.data.log_signal import NO_STEP, LogSignal
from striate.data.masks import MaskInMemory, Reading
from striate.data.samples import Array, Hints, Samples
from striate.data.schema import LONGEST_HOP, Schema
from striate.data.sources.logs.cutting import Cutter, Piece, subjects_of
from striate.data.sources.logs.labelling import UNLABELLED, Labels
from striate.errors import StriateError
from striate.text import counted

_ENOUGH_RECORDINGS = 10  # to hold whole ones out
_STRETCHES = 20  # that fewer recordings are cut into
_SHORTEST_STRETCH = 64  # steps
_IGNORED_CODE = -1
_MOST_MARGIN = 128  # steps between two recordings, so that little of one is seen from the other


def stretch_length(pieces: list[Piece]) -> int:
    """The steps in one sample, which is the least that a split can hold out."""
    lengths = [len(piece.run) for piece in pieces]
    if len({piece.number for piece in pieces}) >= _ENOUGH_RECORDINGS:
        return min(max(lengths), LONGEST_HOP)
    return max(math.ceil(sum(lengths) / _STRETCHES), _SHORTEST_STRETCH)


@dataclass(frozen=True, eq=False)
class SignalCutter(Cutter):
    """To learn from, each run is cut into stretches. To predict for, each file is one signal."""

    def samples(self, labels: Labels | None, hints: Hints) -> tuple[Samples, Schema]:
        if labels is None:
            return self._whole_files(), self.schema
        return self._stretches(labels, hints), self.schema

    def _runs(self) -> Iterator[tuple[Piece, Array, Array]]:
        """Each with its steps, and whether those lay in a long hole, which a line is drawn across."""
        counts = [len(piece.run) for piece in self.pieces]
        all_steps, holes = self._steps(counts)
        is_hole = np.zeros(len(all_steps), bool)
        is_hole[holes] = True
        if len(holes):
            self.notes.append(f"left out {counted(len(holes), 'step')} in long holes")
        for piece, (first, end) in zip(self.pieces, pairwise(np.cumsum([0, *counts])), strict=True):
            if not is_hole[first:end].all():
                yield piece, _bridged(all_steps[first:end], is_hole[first:end]), is_hole[first:end]

    def _stretches(self, labels: Labels, hints: Hints) -> Samples:
        if labels.values.ndim > 1 or labels.values.dtype.kind == "O" or labels.are_measurements:
            raise StriateError("to be segmented, a log needs one class a row, and no tags or measurements")
        places_of = {piece.run: places for piece, places in zip(self.pieces, labels.of_runs, strict=True)}
        needs_labels = not (_means_nothing(labels, hints) or hints.schema)
        items, masks, names, pieces = [], [], [], []
        for piece, steps, is_hole in self._runs():
            places = places_of[piece.run]
            for part in _parts(len(steps), self.length):
                if needs_labels and (places[part] == UNLABELLED).all():
                    continue
                (first,), (end,) = piece.run.row_ranges(np.array([part.start]), part.stop - part.start)
                items.append(steps[part])
                masks.append(_mask(labels, places[part], is_hole[part], hints))
                names.append(f"{piece.recording.log.source.name}, rows {first}:{end}")
                pieces.append(piece)
        if not items:
            raise StriateError("no row of the log has both a label and a value in every channel")
        return Samples(items, objects(masks), names, subjects_of(pieces))

    def _whole_files(self) -> Samples:
        signals: dict[object, LogSignal] = {}
        for log, runs in groupby(self._runs(), lambda each: each[0].recording.log):
            signals[log] = _joined(list(runs), len(log.rows.values))
        logs = list(dict.fromkeys(piece.recording.log for piece in self.pieces))
        unusable = StriateError("no row has a value in every channel")
        return Samples([signals.get(log, unusable) for log in logs], names=[log.source.name for log in logs])


def _bridged(steps: Array, is_hole: Array) -> Array:
    if not is_hole.any():
        return steps
    known = np.flatnonzero(~is_hole)
    channels = [np.interp(np.arange(len(steps)), known, channel[known]) for channel in steps.T]
    return np.stack(channels, axis=1, dtype=steps.dtype)


def _parts(steps: int, length: int) -> list[slice]:
    """A short remainder joins the last."""
    count = max(round(steps / length), 1)
    edges = [*range(0, count * length, length), steps]
    return [slice(first, end) for first, end in pairwise(edges)]


def _means_nothing(labels: Labels, hints: Hints) -> bool:
    """Whether an empty cell says that nothing happened, and not that nobody looked."""
    return hints.ignore == "none" or len(labels.values) == 1


def _mask(labels: Labels, places: Array, is_hole: Array, hints: Hints) -> MaskInMemory:
    """`places` has each step's among the different labels."""
    if labels.values.dtype.kind != "U":
        is_unknown = is_hole | (places == UNLABELLED)
        codes = np.where(is_unknown, _IGNORED_CODE, labels.values.astype(np.int64)[places])
        return MaskInMemory(codes, Reading("classes", hints.ignore))
    names = (*labels.values.tolist(), None)
    codes = np.select([is_hole, places == UNLABELLED], [len(names), 0], default=places + 1)
    return MaskInMemory(codes, Reading("classes", hints.ignore, (), _means_nothing(labels, hints)), names)


def _joined(runs: list[tuple[Piece, Array, Array]], rows: int) -> LogSignal:
    """A row that is in no run, such as one that was written twice, goes with the row before it."""
    step_of_row, is_placed = np.full(rows, NO_STEP), np.zeros(rows, bool)
    parts, done = [], 0
    for piece, steps, is_hole in runs:
        margin = min(len(steps), _MOST_MARGIN) if len(runs) > 1 else 0
        own = piece.run.steps_of_rows()
        step_of_row[piece.run.rows] = np.where(is_hole[own], NO_STEP, done + margin + own)
        is_placed[piece.run.rows] = True
        parts += [steps[:1].repeat(margin, axis=0), steps, steps[-1:].repeat(margin, axis=0)]
        done += len(steps) + 2 * margin
    latest_placed = np.maximum.accumulate(np.where(is_placed, np.arange(rows), 0))
    all_steps = cache.collect(parts).view(parts[0].dtype).reshape(done, -1)
    return LogSignal.of(all_steps, step_of_row[latest_placed])
