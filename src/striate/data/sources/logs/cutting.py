"""The runs of one split, cut into labelled windows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from striate.data import cache
from striate.data.samples import Array, Hints, Samples
from striate.data.schema import Labelling, Schema
from striate.data.sources import groups
from striate.data.sources.logs import labelling, steps
from striate.data.sources.logs.labelling import Labels
from striate.data.sources.logs.recordings import Recording, in_seconds
from striate.data.sources.logs.timing import Run
from striate.data.windows.overlap import holds_any
from striate.data.windows.views import Spans, Windows, window_starts
from striate.errors import StriateError
from striate.text import counted, listed


class Piece(NamedTuple):
    """A run, and the number of the recording that it is part of."""

    number: int
    recording: Recording
    run: Run


@dataclass(frozen=True, eq=False)
class Cutter:
    """Makes the windows of one split."""

    pieces: list[Piece]
    channels: list[int]
    schema: Schema
    notes: list[str]

    @property
    def length(self) -> int:
        assert self.schema.shape
        return self.schema.shape[0]

    def samples(self, labels: Labels | None, hints: Hints) -> tuple[Samples, Schema]:
        """With the schema, which the first labelled split completes."""
        schema, counts = self.schema, [self._step_count(piece.run) for piece in self.pieces]
        starts = [window_starts(count, self.length, schema.hop or 1) for count in counts]
        if not any(map(len, starts)):
            raise self._too_short(hints)
        if short := [piece for piece, own in zip(self.pieces, starts, strict=True) if not len(own)]:
            names = listed(list(dict.fromkeys(piece.recording.log.source.name for piece in short)), 3)
            rows = counted(sum(len(piece.run.rows) for piece in short), "row")
            self.notes.append(f"left out {rows} in stretches shorter than a window, in {names}")
        samples, is_whole = self._unlabelled(counts, starts)
        if not is_whole.all():
            self.notes.append(f"left out {counted(int((~is_whole).sum()), 'window')} with long holes")
        if labels is not None:
            rule, is_labelled, values = self._window_labels(labels, starts)
            samples = replace(samples.take(np.flatnonzero(is_labelled)), labels=values)
            schema, is_whole = replace(schema, labelling=rule), is_whole[is_labelled]
        if not is_whole.any():
            raise StriateError(
                f"no window of {self.length:,} rows has a value in every channel"
                + ("" if labels is None else " and a label throughout")
            )
        return samples if is_whole.all() else samples.take(np.flatnonzero(is_whole)), schema

    def _step_count(self, run: Run) -> int:
        """A short recording with one label holds its last step, for up to half the window."""
        if len(run) >= self.length:
            return len(run)
        return self.length if self.schema.fills_short and 2 * len(run) >= self.length else 0

    def _too_short(self, hints: Hints) -> StriateError:
        longest = max(len(piece.run) for piece in self.pieces)
        advice = "" if hints.model_shape else "; choose a shorter --window"
        return StriateError(
            f"a window is {self.length:,} steps, but the longest unbroken stretch is {longest:,}{advice}"
        )

    def _window_labels(self, labels: Labels, starts: list[Array]) -> tuple[Labelling, Array, Array]:
        """The rule that was followed, which windows have a label, and theirs."""
        filled_out = [np.pad(run, (0, max(0, self.length - len(run))), "edge") for run in labels.of_runs]
        labels = Labels(labels.values, filled_out)
        rule = self.schema.labelling or labelling.choose(labels, starts, self.length)
        is_labelled, values = labelling.of_windows(labels, starts, self.length, rule)
        if not is_labelled.all():
            count = counted(int((~is_labelled).sum()), "window")
            self.notes.append(f"left out {count} with no label, or across a change of label")
        if rule != "mean" and values.ndim == 1:
            present = set(labels.values[np.unique(labels.episodes[0])].tolist())
            if lost := sorted(map(str, present - set(values.tolist()))):
                self.notes.append(f"no window is labelled {listed(lost)}; a shorter --window may find them")
        return rule, is_labelled, values

    def _unlabelled(self, counts: list[int], starts: list[Array]) -> tuple[Samples, Array]:
        """Every window, and whether it is free of missing values."""
        all_steps, holes = self._steps(counts)
        offsets = np.cumsum([0, *counts[:-1]])  # of each run, among all the steps
        sizes = list(map(len, starts))  # the windows in each run
        windows = Windows(all_steps, np.concatenate(starts) + np.repeat(offsets, sizes), self.length)
        is_whole = ~holds_any(holes, windows.starts, windows.starts + self.length)

        found = [piece.recording for piece in self.pieces]
        pairs = list(zip(self.pieces, starts, strict=True))
        first, end = np.concatenate([piece.run.row_ranges(own, self.length) for piece, own in pairs], axis=1)
        interval = in_seconds(self.schema.interval, self.schema.clock_unit)
        elapsed = np.concatenate([piece.run.first_step + own for piece, own in pairs]) * (interval or 1)
        numbers = np.repeat([piece.number for piece in self.pieces], sizes)
        spans = Spans(windows, numbers, first, end, elapsed, interval)
        names = [each.log.source.name for each, size in zip(found, sizes, strict=True) for _ in range(size)]
        subjects = subjects_of(self.pieces)
        subjects = None if subjects is None else np.repeat(subjects, sizes)
        return Samples(windows.as_array(), None, names, subjects, spans), is_whole

    def _steps(self, counts: list[int]) -> tuple[Array, Array]:
        """Those of all runs, end to end, and the places where any channel is missing."""
        logs = dict.fromkeys(piece.recording.log for piece in self.pieces)
        dtype = np.result_type(*{log.rows.values.dtype for log in logs})
        spacings = {log: steps.rows_a_value(log.rows.values) for log in logs}
        holes = [np.empty(0, np.int64)]

        def blocks() -> Iterator[Array]:
            done = 0
            for (_, recording, run), count in zip(self.pieces, counts, strict=True):
                log = recording.log
                for block in steps.step_blocks(run, count, log.rows.values, spacings[log]):
                    block = block[:, self.channels].astype(dtype, order="C")
                    holes.append(done + np.flatnonzero(np.isnan(block).any(1)))
                    done += len(block)
                    yield block

        all_steps = cache.collect(blocks()).view(dtype).reshape(-1, len(self.channels))
        return all_steps, np.concatenate(holes)


def subjects_of(pieces: list[Piece]) -> Array | None:
    if all(piece.recording.group is None for piece in pieces):
        return None
    return groups.from_cells([str(_group(piece.recording)) for piece in pieces])


def _group(recording: Recording) -> object:
    """Rows with no subject count as one more, in each file."""
    return f"{recording.log.source.name}, no subject" if recording.group is None else recording.group
