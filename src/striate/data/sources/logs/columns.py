"""The part that each column of a log plays: clock, label, subject, trial, split or channel."""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from striate.data.names import words
from striate.data.samples import Hints
from striate.data.schema import NO_GROUPS, Schema
from striate.data.sources.logs.clocks import (
    Clock,
    clock_of_numbers,
    find_clock,
    head_numbers,
    is_clock_heading,
)
from striate.data.sources.logs.likeness import follow_on
from striate.data.sources.tables import headings
from striate.data.sources.tables.cells import are_flags, is_missing, is_number, rises
from striate.data.sources.tables.columns import named_group
from striate.data.sources.tables.free_columns import FreeColumns
from striate.data.sources.tables.header import counts_up
from striate.data.sources.tables.label_columns import labels_by_heading, named_labels
from striate.data.sources.tables.split_column import find_split_column
from striate.data.sources.tables.table import Table
from striate.errors import StriateError
from striate.text import counted, listed

_ID = "(id|no|nr|num|number|code|name|index|idx|label|class|type)?"
_LABEL = re.compile(
    "(activity|act|action|gesture|behaviou?r|exercise|posture|state|status|stage|event|fault|condition|mode"
    f"|annotation|groundtruth|gt|(is)?anomaly|label|class|target){_ID}"
)
_RECORDING = re.compile(
    f"(trial|experiment|exp|run|take|repetition|rep|series|sequence|seq|segment|record|episode|trip|batch"
    f"|file|log|device|machine|unit|engine|station|sensor){_ID}"
)
_CHANNEL_HEADINGS = {"sensor", "sensortype", "channel", "variable", "axis", "metric", "signal", "parameter"}
_UNNAMED = "column {}"
_MOST_CHANGES = 3  # of a label or a trial's number, among a log's first rows
_MOST_UNEVEN = 1.5  # the upper quartile of a clock's changes, over the lower


@dataclass(frozen=True)
class LogColumns:
    clock: Clock | None
    labels: list[int]
    group: int | None
    split: int | None
    keys: list[int]  # rows that differ in any of these belong to different recordings
    channels: list[int]

    @property
    def clock_columns(self) -> list[int]:
        return self.clock.columns if self.clock else []


def with_names(table: Table, hints: Hints) -> Table:
    """A log with no header, with its columns named by their numbers in the training data."""
    if table.header is not None and not counts_up(table.header):
        return table
    named, schema = copy.copy(table), hints.schema or Schema()
    named.header = [_UNNAMED.format(column + 1) for column in range(table.width)]
    if len(schema.values) == table.width:
        named.header = list(schema.values)
    elif not set(schema.values) <= set(named.header):  # the labels may have been taken out
        numbers = range(1, table.width + len(schema.labels) + 1)
        others = [name for name in map(_UNNAMED.format, numbers) if name not in schema.labels]
        named.header = others[: table.width]
    return named


def assign_columns(table: Table, hints: Hints, *, wants_labels: bool) -> LogColumns:
    """What the user named comes first, then what a model's schema names, and last what the table shows."""
    free, schema = FreeColumns(table), hints.schema or Schema()
    labels = [column for column in named_labels(free, hints) if column is not None]
    group = named_group(free, hints)
    channels = _saved_channels(free, schema)
    clock = _clock(free, schema)
    free.take_all(clock.columns if clock else [])
    split = free.take(find_split_column(free))
    people = free.take_all(_subjects(free))
    trials = free.take_all([n for n in free.columns if _names_recordings(table, n, schema)])
    if wants_labels and not (hints.labels or schema.labels):
        labels = free.take_all(_likely_labels(free, has_channels=bool(channels)))
    if not channels:
        channels = free.take_all([n for n in free.numeric if _is_channel(table, n, labels)])
    if not channels:
        raise StriateError("this looks like a log, but no column of it holds a channel of numbers")
    interleaved = [n for n in [*free.columns, *channels] if clock and _alternates(table, n, clock, channels)]
    interleaved = [n for n in interleaved if table.heading(n) not in schema.values]
    channels = [n for n in channels if n not in interleaved]
    _refuse_long_form(table, [*trials, *interleaved], clock)
    names = [n for n in free.columns if _is_one_name(table, n)]
    if group is None and not hints.schema and hints.group != NO_GROUPS:
        group = next(iter(people), None)
    keys = [n for n in (group, split, *people, *trials, *interleaved, *names) if n is not None]
    keys = list(dict.fromkeys(keys))
    return LogColumns(clock, labels if wants_labels else [], group, split, keys, channels)


def is_label_heading(heading: str) -> bool:
    name = headings.bare(heading)
    return _LABEL.fullmatch(name) is not None or name in {*headings.LABELS, *headings.RARER_LABELS} - {"y"}


def _saved_channels(free: FreeColumns, schema: Schema) -> list[int]:
    found = free.all_named(schema.values)
    if missing := [name for name, column in zip(schema.values, found, strict=True) if column is None]:
        raise StriateError(
            f"the log lacks {counted(len(missing), 'column')} of the training data: {listed(missing)}"
        )
    return free.take_all([column for column in found if column is not None])


def _clock(free: FreeColumns, schema: Schema) -> Clock | None:
    table = free.table
    saved = [column for column in free.all_named(schema.clock) if column is not None]
    if clock := find_clock(table, saved) or find_clock(table, free.columns):
        return clock
    # A count of the rows is no clock: it runs on through every subject's, and says nothing of the rate.
    rising = [n for n in free.numeric if rises(table.column(n)) and _is_even(table.column(n))]
    nameless = saved or [n for n in rising if re.fullmatch(_UNNAMED.format(r"\d+"), table.heading(n))]
    return clock_of_numbers(table, nameless[0]) if nameless else None


def _is_even(cells: list[str]) -> bool:
    """Whether the numbers rise by about the same amount each time, which is not 1."""
    changes = sorted(after - before for before, after in pairwise(map(float, cells)))
    low, high = changes[len(changes) // 4], changes[3 * len(changes) // 4]
    return high < _MOST_UNEVEN * low and changes[0] != 1


def _subjects(free: FreeColumns) -> list[int]:
    """The columns headed like a person, the widest kind first."""
    named = [n for n in free.columns if not any(map(_is_fraction, free.table.column(n)))]
    ranks = {column: headings.group_rank(free.table.heading(column)) for column in named}
    return [column for _, column in sorted((rank, n) for n, rank in ranks.items() if rank is not None)]


def _names_recordings(table: Table, column: int, schema: Schema) -> bool:
    """As `trial` and `device_id` do. One that never recurs only counts the rows."""
    heading, cells = table.heading(column), table.column(column)
    if heading in schema.recordings:
        return True
    if is_label_heading(heading) or 2 * len(set(cells)) > len(cells):
        return False
    has_walk = any(headings.bare(other).startswith("walk") for other in table.header or [])
    if headings.bare(heading) == "run" and has_walk:  # then both are tags
        return False
    is_headed = _RECORDING.fullmatch(headings.bare(heading)) or headings.is_identifier(heading)
    return bool(is_headed) and not any(map(_is_fraction, cells)) and _holds_or_cycles(cells)


def _holds_or_cycles(cells: list[str]) -> bool:
    """A channel headed `sensor` may have few levels too, but it moves among them at will."""
    return _changes(cells) <= _MOST_CHANGES or not all(map(is_number, cells)) or _is_even_handed(cells)


def _is_even_handed(cells: list[str]) -> bool:
    """Whether each value comes about as often, as when devices take turns."""
    counts = [cells.count(cell) for cell in set(cells)]
    return max(counts) <= 2 * min(counts) + 1


def _alternates(table: Table, column: int, clock: Clock, channels: Sequence[int] = ()) -> bool:
    """Whether it is a column of names that tells apart rows with the same time."""
    cells = table.column(column)
    times = list(zip(*map(table.column, clock.columns), strict=True))
    are_told_apart = len(set(zip(times, cells, strict=True))) == len(cells) >= 2 * len(set(times))
    if not are_told_apart or 2 * len(set(cells)) > len(cells) or any(map(_is_fraction, cells)):
        return False
    # Whole numbers may only count the rows within each second, but then each row follows from the last.
    others = [head_numbers(table, n) for n in channels if n != column]
    return not all(map(is_number, cells)) or not follow_on(others, len(set(cells)))


def _refuse_long_form(table: Table, keys: list[int], clock: Clock | None) -> None:
    for column in keys:
        is_headed = headings.bare(table.heading(column)) in _CHANNEL_HEADINGS
        if is_headed and clock and _alternates(table, column, clock):
            raise StriateError(
                f"{table.name(column)} seems to say which channel each row holds; give each channel a column "
                "of its own, or if those are separate recordings, name it with --group (group=)"
            )


def _is_one_name(table: Table, column: int) -> bool:
    """Whether one word fills its first rows, as that of a machine or a place would."""
    heading, (first, *others) = headings.bare(table.heading(column)), table.column(column)
    is_remark = heading in headings.ASIDES or is_label_heading(heading) or is_clock_heading(heading)
    return not is_remark and not is_number(first) and set(others) == {first}


def _likely_labels(free: FreeColumns, *, has_channels: bool) -> list[int]:
    """By the heading; else the one column of words; else whole numbers that hold steady."""
    table = free.table
    if headed := [n for n in labels_by_heading(free) if n is not None]:
        return headed
    columns = [n for n in free.columns if headings.bare(table.heading(n)) not in headings.ASIDES]
    columns = [n for n in columns if not is_clock_heading(table.heading(n))]
    headed = [n for n in columns if is_label_heading(table.heading(n))]
    of_words = [n for n in columns if not all(map(is_number, table.column(n))) and _recurs(table.column(n))]
    steady = [n for n in columns if _is_steady(table.column(n)) and n not in free.series]
    if has_channels:  # in data for a model that had no column of labels, a guess is less safe
        return headed[:1]
    if len(headed) > 1 and headings.recodes(*map(table.heading, headed[:2])):
        in_words = [n for n in headed[:2] if n in of_words]  # `activity` goes before `activity_id`
        headed = (in_words or headed)[:1]
    steady_last = [n for n in columns[-1:] if _is_steady(table.column(n))]
    found = headed or of_words or steady or steady_last
    if len(found) > 1 and not all(are_flags(table.column(n)) for n in found):
        raise StriateError(
            f"the label could be in {listed([table.name(column) for column in found])}; "
            "choose with --label (label=)"
        )
    return found


def _is_channel(table: Table, column: int, labels: list[int]) -> bool:
    heading, cells = table.heading(column), table.column(column)
    is_label = is_label_heading(heading) and not any(map(_is_fraction, cells))
    is_recoded = any(headings.recodes(heading, table.heading(label)) for label in labels)
    # `speed_ms` is a channel after all, if it goes up and down.
    is_clock = is_clock_heading(heading) and (words(heading)[-1:] != ["ms"] or rises(cells))
    is_aside = headings.is_identifier(heading) or headings.bare(heading) in ("fold", "kfold")
    return not (is_label or is_recoded or is_clock or is_aside or all(map(is_missing, cells)))


def _is_steady(cells: list[str]) -> bool:
    """A column that begins with gaps may be a label that is yet to come."""
    return not any(map(_is_fraction, cells)) and _changes(cells) <= _MOST_CHANGES


def _is_fraction(cell: str) -> bool:
    """`3.5` is one, and `3.0` is not."""
    return re.search(r"[.,]0*[1-9]", cell) is not None and is_number(cell)


def _recurs(cells: list[str]) -> bool:
    return len(set(cells)) < len(cells)


def _changes(cells: list[str]) -> int:
    return sum(before != after for before, after in pairwise(cells))
