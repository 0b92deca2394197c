"""Telling a log from a table of samples. Read as samples, a log's neighbouring rows would leak."""

import math
import re
from itertools import pairwise

import numpy as np

from striate.data.names import is_media
from striate.data.samples import Hints
from striate.data.sources.logs.clocks import find_clock
from striate.data.sources.logs.likeness import are_neighbours_alike
from striate.data.sources.tables import headings
from striate.data.sources.tables.cells import rises
from striate.data.sources.tables.table import Table
from striate.errors import StriateError
from striate.text import listed

_SENSOR = (
    "(linear|user|total|body)?"
    "(acc|accel|acceleration|accelerometer|gyr|gyro|gyroscope|rotationrate|mag|magnetometer|gravity)"
)
_AXIS = re.compile(rf"({_SENSOR}|[agm])?[xyz](axis)?({_SENSOR})?")
_UNIT = re.compile(r"[(\[].*[)\]]$")
_CHANNEL = re.compile(r"(ch|chan|channel|sensor|eeg|emg|ecg|lead|electrode|axis|acc|gyro)\d+")
_STEP = re.compile(r"(t|time|step)\d+|\d+\w{0,2}")
_ROW_NUMBERS = {"no", "nr", "number", "row", "sample", "trial", "x"}
_MOST_CHANNELS = 16  # unless their names say that they are channels
_WIDEST_LOG = 512  # columns
_FEWEST_AXES = 3  # a lone `x` and `y` may be anything
_STEADY_ROWS = 12  # with one label, at the start


def is_log(table: Table, hints: Hints) -> bool:
    """Raises a question if the table may be either. A shape says that each row is a whole sample."""
    schema, shape = hints.schema, hints.model_shape
    if hints.shape or _names_files(table):
        return False
    if schema:
        return schema.is_log
    if hints.window or hints.wanted == "masks":  # a row has no room for a mask
        return True
    model_takes_rows = shape is not None and (len(shape) > 2 or math.prod(shape) <= table.width)
    return table.width <= _WIDEST_LOG and not model_takes_rows and _looks_like_log(table, hints)


def _looks_like_log(table: Table, hints: Hints) -> bool:
    """By a clock, by headings like a sensor's, or by rows that are each like the last."""
    series = headings.series(table.header or [])  # columns with numbered headings
    names = [headings.bare(table.heading(column)) for column in series]
    are_steps = any(map(_STEP.fullmatch, names))
    if are_steps and len(names) > _MOST_CHANNELS:
        return False
    are_channels = bool(names) and all(map(_CHANNEL.fullmatch, names))
    is_narrow = are_channels or len(names) <= _MOST_CHANNELS
    others = [n for n in range(table.width) if n not in series and table.heading(n) not in hints.labels]
    clock = find_clock(table, others)
    if are_steps:  # or else they are thermometers
        return clock is not None and _runs_on(table, clock.columns) and are_neighbours_alike(table)
    # Where the columns could be the steps of a signal, a date only counts if it runs like a clock.
    must_run = hints.labels_given or (bool(series) and not are_channels)
    if clock and is_narrow and (not must_run or _runs_on(table, clock.columns)):
        return True
    if table.header is None and _runs_unnamed(table):
        return True
    are_alike = are_neighbours_alike(table)
    sensors = [n for n in others if _is_axis(table.heading(n))] + (series if are_channels else [])
    is_named = len(sensors) >= _FEWEST_AXES or are_channels
    if (clock and are_alike) or (is_named and (are_alike or _has_episodes(table, others, sensors))):
        return True
    if are_alike:
        raise question("each row is much like the one before")
    if hints.labels_given:
        return False
    if is_named and len(sensors) <= _MOST_CHANNELS:
        raise question(f"its columns are {listed([table.heading(column) for column in sensors], 3)}")
    if not series and table.width <= _MOST_CHANNELS:
        for column in others[:-1]:  # a table may be sorted by its last column, the target
            if _could_be_clock(table.heading(column)) and rises(table.column(column)):
                raise question(f"{table.name(column)} rises like a clock")
    return False


def question(sign: str) -> StriateError:
    return StriateError(
        f"this may be a log with one row a time step ({sign}); if it is, give the rows in a window, as in "
        "--window 128 (window=); if each row is a whole sample, give its shape, as in --shape 6x1 (shape=)"
    )


def _names_files(table: Table) -> bool:
    """In a log, a column `file` may name the recording, and then recurs."""
    file_headings = (*headings.FILES, "imageid")
    headed = [n for n in range(table.width) if headings.bare(table.heading(n)) in file_headings]
    is_headed = any(2 * len(set(table.column(column))) > len(table.head) for column in headed)
    return is_headed or any(map(is_media, table.head[0]))


def _is_axis(heading: str) -> bool:
    """As `acc_x` and `Acceleration x (m/s^2)` are."""
    return _AXIS.fullmatch(headings.bare(_UNIT.sub("", heading))) is not None


def _could_be_clock(heading: str) -> bool:
    if not heading:
        return True
    is_id = headings.is_identifier(heading) or headings.bare(heading) in _ROW_NUMBERS
    return not is_id and not headings.is_known_heading(heading)


def _runs_on(table: Table, columns: list[int]) -> bool:
    """Several subjects may share each time."""
    cells = list(dict.fromkeys(map(" ".join, zip(*map(table.column, columns), strict=True))))
    return rises(cells) or (len(cells) > 2 and all(before < after for before, after in pairwise(cells)))


def _runs_unnamed(table: Table) -> bool:
    """Whether a narrow table has a column that rises by even fractions, as seconds do and an id does not."""
    for column in range(table.width - 1) if table.width <= _MOST_CHANNELS else ():
        if rises(table.column(column)):
            changes = np.diff(np.array(table.column(column), np.float64))
            if changes.max() < min(1, 2 * changes.min()):
                return True
    return False


def _has_episodes(table: Table, others: list[int], sensors: list[int]) -> bool:
    """Whether some column beside the sensors', such as the label, holds steady from row to row."""
    steady = (table.column(column) for column in others if column not in sensors)
    return any(len(cells) > _STEADY_ROWS and len(set(cells[:_STEADY_ROWS])) == 1 for cells in steady)
