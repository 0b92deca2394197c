"""Logs as a data set of windows."""

import math
from dataclasses import replace

import numpy as np

from striate.data.names import SPLITS
from striate.data.samples import Array, Dataset, Hints
from striate.data.schema import Schema
from striate.data.sources.logs import channels, labelling, lengths, recordings, timing
from striate.data.sources.logs.cutting import Cutter, Piece
from striate.data.sources.logs.labelling import UNLABELLED, Labels
from striate.data.sources.logs.recognition import question
from striate.data.sources.logs.recordings import Log, Recording, Source
from striate.data.sources.logs.rows import Vocabulary
from striate.data.sources.logs.segments import SignalCutter, stretch_length
from striate.errors import StriateError
from striate.text import counted, listed


def read_logs(sources: list[Source], hints: Hints) -> Dataset:
    """Rows are sorted into runs, labelled, and cut. A model's schema settles all that training chose."""
    window, hop = lengths.whole_rows(hints.window, "window"), lengths.whole_rows(hints.hop, "hop")
    label_cells = Vocabulary()
    logs = recordings.read_files(sources, hints, label_cells)
    notes = [*logs[0].source.table.notes, *(note for log in logs for note in log.rows.notes)]
    saved = hints.schema if hints.schema and hints.schema.values else None
    schema = recordings.schema_of(logs[0], hints)
    pieces, schema = _pieces(logs, schema, saved, hints, notes)
    labels = None if hints.predicting else _labels(pieces, logs, label_cells, hints)
    chosen = list(range(len(schema.values))) if saved else _true_channels(pieces, labels, schema, notes)
    if not (window or saved):
        _question_dated_samples(pieces, labels)
    if labels is None and not (hints.predicting or hints.schema or hints.task):
        raise StriateError(
            "this looks like a log, and no column of it looks like a label; name one with --label (label=), "
            "or give --task anomaly if all of it is normal"
        )
    length = lengths.saved_window(window, hints) or window
    is_segmented = hints.wanted == "masks"
    if length is None:
        length = stretch_length(pieces) if is_segmented else lengths.default_window(pieces, labels, schema)
    schema = replace(
        schema,
        values=tuple(schema.values[column] for column in chosen),
        shape=(length, len(chosen)),
        hop=hop or (hints.schema and hints.schema.hop) or math.ceil(length / 2),
        labelling=hints.schema.labelling if hints.schema else None,
        fills_short=hints.schema.fills_short if hints.schema else lengths.are_labelled_whole(pieces),
    )
    splits, cutter_type = {}, SignalCutter if is_segmented else Cutter
    for split in ("train",) if hints.predicting else SPLITS:
        own = [n for n, piece in enumerate(pieces) if hints.predicting or piece.recording.split == split]
        if own:
            cutter = cutter_type([pieces[n] for n in own], chosen, schema, notes)
            splits[split], schema = cutter.samples(_of_some(labels, own), hints)
    roles = [] if hints.predicting else _roles(logs[0], schema, len(logs), is_segmented=is_segmented)
    notes = [*roles, *dict.fromkeys(notes)]
    return Dataset(splits, notes, schema, "numbers" if schema.labelling == "mean" else None)


def _pieces(
    logs: list[Log], schema: Schema, saved: Schema | None, hints: Hints, notes: list[str]
) -> tuple[list[Piece], Schema]:
    """The runs of every recording, and the schema with the rate that they are brought to."""
    found: list[Recording] = []
    for log, given in zip(logs, _given(hints.row_groups, logs, "groups"), strict=True):
        with log.naming_errors():
            found += recordings.recordings_of(log, given, notes)
    if not found:
        raise StriateError("no row of the log has a time")
    interval, unit = (saved.interval, saved.clock_unit) if saved else recordings.usual_rate(_training(found))
    schema = replace(schema, interval=interval, clock_unit=unit)
    pieces = []
    for number, recording in enumerate(found):
        with recording.log.naming_errors():
            pieces += [Piece(number, recording, run) for run in recordings.runs_of(recording, schema, notes)]
    if gaps := len(pieces) - len(found):
        notes.append(f"the times show {counted(gaps, 'long gap')}, which no window crosses")
    return pieces, schema


def _training(found: list[Recording]) -> list[Recording]:
    return [recording for recording in found if recording.split == "train"] or found


def _given(values: object, logs: list[Log], what: str) -> list[Array | None]:
    """A caller's labels or groups, of which there is one a row or one a log, as one for each row of each."""
    if values is None:
        return [None for _ in logs]
    sizes = [len(log.rows.values) for log in logs]
    # Among words, NumPy would spell NaN out.
    column = np.atleast_1d(np.asarray(values) if hasattr(values, "__array__") else np.array(values, object))
    if len(column) == len(logs) > 1:
        column = np.repeat(column, sizes, axis=0)
    if len(column) != (count := sum(sizes)):
        raise StriateError(f"a log of {count:,} rows needs {count:,} {what}, one a row, not {len(column):,}")
    return list(np.split(column, np.cumsum(sizes)[:-1]))


def _labels(pieces: list[Piece], logs: list[Log], cells: Vocabulary, hints: Hints) -> Labels | None:
    """From the caller, from the files' folders or from their columns."""
    of_logs = {log: log.rows.labels for log in logs}
    if hints.row_labels is not None:
        given = [each for each in _given(hints.row_labels, logs, "labels") if each is not None]
        values, places = labelling.from_array(np.concatenate(given))
        of_logs = dict(zip(logs, np.split(places, np.cumsum(list(map(len, given)))[:-1]), strict=True))
    else:
        for log in logs:
            if log.source.label is not None:
                of_logs[log] = np.repeat(cells.numbered([[log.source.label]], [1]), len(log.rows.values))
        if not cells.cells:
            return None
        headed = ([log.source.table.heading(column) for column in log.columns.labels] for log in logs)
        values, places = labelling.from_cells(cells, next(filter(None, headed), [""]), hints)
        of_logs = {log: None if entries is None else places[entries] for log, entries in of_logs.items()}
    of_runs = []
    for _, recording, run in pieces:
        of_rows = of_logs[recording.log]
        of_runs.append(np.full(len(run), UNLABELLED) if of_rows is None else of_rows[run.rows_of_steps()])
    return Labels(values, of_runs) if len(values) else None


def _of_some(labels: Labels | None, pieces: list[int]) -> Labels | None:
    """A test split may have none."""
    if labels is None or all((labels.of_runs[piece] == UNLABELLED).all() for piece in pieces):
        return None
    return Labels(labels.values, [labels.of_runs[piece] for piece in pieces])


def _question_dated_samples(pieces: list[Piece], labels: Labels | None) -> None:
    """A table of whole samples may have a column of dates too."""
    has_classes = labels is not None and not labels.are_measurements
    if labels is not None and has_classes and labels.typical_episode >= lengths.SHORTEST_WINDOW:
        return
    longest = max((piece.recording for piece in pieces), key=lambda recording: len(recording.rows))
    if longest.log.rows.times is None:
        return
    times = longest.log.rows.times[longest.rows]
    if timing.is_haphazard(times) or (has_classes and 2 * len(np.unique(times)) < len(times)):
        raise question("it has a clock, though an uneven one, and no label that holds from row to row")


def _true_channels(pieces: list[Piece], labels: Labels | None, schema: Schema, notes: list[str]) -> list[int]:
    """The places in `schema.values` of the columns to learn from."""
    run_of_row = np.repeat(np.arange(len(pieces), dtype=np.int32), [len(piece.run.rows) for piece in pieces])
    label_of_row = np.zeros_like(run_of_row)
    if labels is not None and not labels.are_measurements:
        pairs = zip(pieces, labels.of_runs, strict=True)
        label_of_row = np.concatenate([of_steps[piece.run.steps_of_rows()] for piece, of_steps in pairs])
    reasons = {}
    for column in range(len(schema.values)):
        values = np.concatenate([each.log.rows.values[run.rows, column] for _, each, run in pieces])
        reasons[column] = channels.why_unused(values, run_of_row, label_of_row)
    if all(reasons.values()):  # then the levels are all that there is
        reasons = {column: None if reason == channels.STILL else reason for column, reason in reasons.items()}
    if all(reasons.values()):
        found = listed([f"{schema.values[column]!r} is {reason}" for column, reason in reasons.items()])
        raise StriateError(f"this looks like a log, but it has no channel to learn from: {found}")
    for column, reason in reasons.items():
        if reason:
            notes.append(f"{schema.values[column]!r} is no channel: it is {reason}")
    return [column for column, reason in reasons.items() if not reason]


def describe_windows(schema: Schema, *, takes_any_length: bool = False) -> str:
    """What a program must cut from a log for an exported model."""
    assert schema.shape
    rate = f" {recordings.pace(schema.interval, schema.clock_unit)}" if schema.interval else ""
    rows = "any number of rows" if takes_any_length else f"windows of {schema.shape[0]:,} rows"
    return f"{rows}{rate}, with the raw values of {', '.join(schema.values)}"


def _roles(log: Log, schema: Schema, files: int, *, is_segmented: bool) -> list[str]:
    assert schema.shape
    table, columns, length = log.source.table, log.columns, schema.shape[0]
    clock = "there is no time column"
    if schema.clock and schema.interval:
        clock = f"its time column is {listed(list(map(repr, schema.clock)))}, with rows "
        clock += recordings.pace(schema.interval, schema.clock_unit)
    what = "a log" if files == 1 else f"a log in {files:,} files"
    used = {*columns.labels, *columns.keys, *columns.channels, *columns.clock_columns}
    roles = {
        "channels are": list(map(repr, schema.values)),
        "labels are from": [table.name(column) for column in columns.labels],
        "recordings are told apart by": [table.name(column) for column in columns.keys],
        "not used:": [table.name(column) for column in range(table.width) if column not in used],
    }
    cuts = f"windows are {length:,} rows long and {schema.hop:,} apart; --window and --hop change that"
    if is_segmented:
        cuts = f"a sample is a stretch of about {length:,} rows; --window changes that"
    return [
        f"read as {what}, one row a time step: {clock}",
        cuts,
        *(f"{role} {listed(names, 8)}" for role, names in roles.items() if names),
    ]
