"""Logs, in which a row is one time step. Read as a table of samples, neighbouring rows would leak."""

import re
from itertools import pairwise

from striate.data.names import is_media
from striate.data.samples import Hints
from striate.data.sources.tables import headings
from striate.data.sources.tables.cells import is_number, rises
from striate.data.sources.tables.table import Table
from striate.errors import StriateError
from striate.text import listed

_SENSOR = (
    "(linear|user|total|body)?"
    "(acc|accel|acceleration|accelerometer|gyr|gyro|gyroscope|rotationrate|mag|magnetometer|gravity)"
)
_AXIS = re.compile(rf"({_SENSOR}|[agm])?[xyz](axis)?({_SENSOR})?")
_UNIT = re.compile(r"[(\[].*[)\]]$")
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d.*")
_CHANNEL = re.compile(r"(ch|chan|channel|sensor|eeg|emg|ecg|lead|electrode|axis|acc|gyro)\d+")
_STEP = re.compile(r"(t|time|step)\d+|\d+\w{0,2}")
_ROW_NUMBERS = {"no", "nr", "number", "row", "sample", "trial", "x"}
_MOST_CHANNELS = 16  # unless their names say that they are channels
_WIDEST_LOG = 512


def refuse_log(table: Table, hints: Hints) -> None:
    """A shape, from the user or a model, says that each row is a whole sample."""
    if hints.shape or hints.model_shape or table.width > _WIDEST_LOG or _names_files(table):
        return
    if sign := _sign_of_log(table, hints):
        label = _likely_label(table)
        labelled = f", labelled by {label!r}" if label else ""
        raise StriateError(
            f"this looks like a log with one row a time step ({sign}){labelled}, and Striate cannot cut "
            "logs into windows yet; if each row is a whole sample, give its shape with --shape, as in 6x1"
        )


def _names_files(table: Table) -> bool:
    is_headed = any(headings.bare(heading) in (*headings.FILES, "imageid") for heading in table.header or [])
    return is_headed or any(map(is_media, table.head[0]))


def _sign_of_log(table: Table, hints: Hints) -> str | None:
    """A clock beside channels, or channels that are named as a sensor's are."""
    series = headings.series(table.header or [])
    names = [headings.bare(table.heading(column)) for column in series]
    are_channels = bool(names) and all(map(_CHANNEL.fullmatch, names))
    if not are_channels and (len(names) > _MOST_CHANNELS or any(map(_STEP.fullmatch, names))):
        return None
    others = [n for n in range(table.width) if n not in series and table.heading(n) not in hints.labels]

    # Where the columns could be the steps of a signal, a date only counts if it runs like a clock.
    must_run = hints.labels_given or (bool(series) and not are_channels)
    for column in others:
        if headings.is_clock(table.heading(column)) and (not must_run or _runs_on(table.column(column))):
            return f"its clock is {table.heading(column)!r}"
    if hints.labels_given:
        return None
    for column in others:
        if not series and _TIMESTAMP.fullmatch(table.head[0][column]) and _runs_on(table.column(column)):
            return f"{table.name(column)} runs like a clock"
    if are_channels and len(series) <= _MOST_CHANNELS:
        return f"its channels are {listed([table.heading(column) for column in series], 3)}"
    axes = [table.heading(column) for column in others if _is_axis(table.heading(column))]
    if len(axes) >= 3:
        return f"its channels are {listed(axes, 3)}"
    if not series and table.width <= _MOST_CHANNELS:
        for column in others[:-1]:  # a table may be sorted by its last column, the target
            if _could_be_clock(table.heading(column)) and rises(table.column(column)):
                return f"{table.name(column)} rises like a clock"
    return None


def _is_axis(heading: str) -> bool:
    """As `acc_x` and `Acceleration x (m/s^2)` are."""
    return _AXIS.fullmatch(headings.bare(_UNIT.sub("", heading))) is not None


def _could_be_clock(heading: str) -> bool:
    if not heading:
        return True
    is_id = headings.is_identifier(heading) or headings.bare(heading) in _ROW_NUMBERS
    return not is_id and not headings.is_known_heading(heading)


def _runs_on(cells: list[str]) -> bool:
    return rises(cells) or (len(cells) > 2 and all(before < after for before, after in pairwise(cells)))


def _likely_label(table: Table) -> str | None:
    """The column headed as a label is, or else the last one of words. In a log, `y` is a channel."""
    header = table.header or []
    known = [heading for heading in header if headings.bare(heading) in set(headings.LABELS) - {"y"}]
    cells = zip(header, table.head[0], strict=False)
    of_words = [heading for heading, cell in cells if not is_number(cell) and not _TIMESTAMP.fullmatch(cell)]
    return next((name for name in known + of_words[::-1] if not headings.is_clock(name)), None)
