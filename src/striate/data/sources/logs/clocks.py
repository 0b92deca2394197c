"""A log's clock: the columns that hold it, and its cells as numbers."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from striate.data.names import words
from striate.data.samples import Array
from striate.data.sources.tables import headings
from striate.data.sources.tables.cells import is_missing, is_number, number
from striate.data.sources.tables.table import Block, Table
from striate.errors import StriateError

_DAY = 86400
_NEARLY_A_DAY = 23 * 3600  # a jump so long is midnight
_MOST_COUNTS = 1e30  # far past any clock, and near enough to 1 that no sum or ratio of times overflows
_UNIT_WORDS = {
    1e-9: "ns nsec nsecs nanos nanosec nanosecond nanoseconds",
    1e-6: "us \N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s usec usecs micros microsecond microseconds",
    1e-3: "ms msec msecs millis millisecond milliseconds",
    1.0: "s sec secs second seconds",
    60.0: "min mins minute minutes",
    3600.0: "h hr hrs hour hours",
    86400.0: "day days",
}
_UNITS = {word: seconds for seconds, names in _UNIT_WORDS.items() for word in names.split()}
_UNIX_TIMES = (9e8, 4e9)  # seconds, from 1998 to 2096
_SERIAL_DAYS = (36_000, 55_000)  # since 1900, from 1998 to 2050
_LARGEST_SERIAL_STEP = 8e-4  # a minute and a little; with more, these may be the seconds since midnight
_CALENDAR = ("year", "month", "day")
_PLAINEST_HEADINGS = {"time", "timestamp", "datetime", "t", "ts"}

_TIME_OF_DAY = re.compile(
    r"T?(?P<first>\d{1,3}):(?P<second>\d\d?)(:(?P<third>\d\d?))?([.,:](?P<fraction>\d+))?"
    r"( ?(?P<half>[ap])\.?m\.?)? ?(Z|UTC|GMT)?((?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?",
    re.IGNORECASE,
)
_COMPACT_DATE = re.compile(r"((?:19|20)\d\d[01]\d[0-3]\d)(?:[T_ ]?([0-2]\d)([0-5]\d)([0-5]\d(?:\.\d+)?))?")
_DAY_COUNT = re.compile(r"(\d+) days?")  # as pandas writes a duration
_DATE_FORMATS = (
    *("%Y %m %d", "%Y%m%d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d", "%Y %m"),
    *("%d %b %Y", "%d %b %y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%a %b %d %Y", "%a %d %b %Y"),
)
_EPOCH = datetime(1970, 1, 1)


class Part(NamedTuple):
    """One term of a clock's sum: a column of numbers, or one or more that spell a date or a time of day."""

    columns: tuple[int, ...]
    scale: float | None = None  # of numbers


class Clock(NamedTuple):
    parts: list[Part]
    unit: float | None  # seconds for each of its counts, if the table shows that

    @property
    def columns(self) -> list[int]:
        return [column for part in self.parts for column in part.columns]


def find_clock(table: Table, columns: Sequence[int]) -> Clock | None:
    """Among these columns: dates and times, or else the likeliest column of numbers that is headed as one."""
    kinds = {column: _kind_of_text(table, column) for column in columns}
    first_of = {kind: column for column, kind in reversed(kinds.items()) if kind}
    if "both" in first_of:
        return Clock([Part((first_of["both"],))], 1.0)
    named = {headings.bare(table.heading(column)): column for column in columns if not kinds[column]}
    parts = [Part((first_of[kind],)) for kind in ("date", "time") if kind in first_of]
    if "date" not in first_of and all(name in named for name in _CALENDAR):
        parts.append(Part(tuple(named.pop(name) for name in _CALENDAR)))
    # `hour`, `minute` and `second` add up, as do `secs` and `nsecs`. A lone `min` or `h` is a measurement.
    counts = [Part((column,), _UNITS[name]) for name, column in named.items() if name in _UNITS]
    counts = [part for part in counts if all(map(_is_count, table.column(part.columns[0])))]
    if "time" in first_of:
        fractions_of_a_second = [part for part in counts if part.scale and part.scale < 1]
        return Clock(parts + fractions_of_a_second, 1.0)
    if len(counts) > 1 or (parts and counts):
        return Clock(parts + counts, 1.0)
    numeric = [n for n in named.values() if is_clock_heading(table.heading(n)) and _are_numbers(table, n)]
    if not numeric:
        return Clock(parts, 1.0) if parts else None
    return clock_of_numbers(table, min(numeric, key=lambda column: _doubts(table, column)))


def clock_of_numbers(table: Table, column: int) -> Clock:
    return Clock([Part((column,), 1.0)], _unit(table.heading(column), head_numbers(table, column)))


def is_clock_heading(heading: str) -> bool:
    """`speed_ms` and `reaction_time` pass too, so a clock must also be seen to run."""
    found = words(heading)
    is_unit = len(found) == 1 and len(found[0]) > len("min") and found[0] in _UNITS
    is_short = len(found) == 2 and found[0] in ("t", "ts") and found[1] in _UNITS
    is_compound = re.search("timestamp|unixtime|uptime", headings.bare(heading)) is not None
    return headings.is_clock(heading) or is_unit or is_short or is_compound or found in (["sec"], ["unix"])


def _is_count(cell: str) -> bool:
    return is_number(cell) and not cell.startswith("-")


def _are_numbers(table: Table, column: int) -> bool:
    return all(map(is_number, table.column(column))) and len(head_numbers(table, column)) > 0


def head_numbers(table: Table, column: int) -> Array:
    found = []
    for cell in table.column(column):
        with suppress(ValueError):
            found.append(float(cell.replace(",", ".")))
    return np.array(found)[np.abs(found) <= _MOST_COUNTS]


def _doubts(table: Table, column: int) -> tuple[bool, bool, bool]:
    """The reasons against a column being the clock, the weightiest first."""
    changes = np.diff(head_numbers(table, column))
    goes_both_ways = bool((changes < 0).any() and (changes > 0).any())
    stands_still = not changes.any()
    has_odd_heading = _PLAINEST_HEADINGS.isdisjoint(words(table.heading(column))[:1])
    return goes_both_ways, stands_still, has_odd_heading


def _unit(heading: str, times: Array) -> float | None:
    """By the heading, or by the size of a Unix time or of a spreadsheet's date."""
    if named := [_UNITS[word] for word in words(heading) if word in _UNITS]:
        return named[-1]
    is_fine = len(times) > 1 and 0 < np.median(np.abs(np.diff(times))) < _LARGEST_SERIAL_STEP
    if _SERIAL_DAYS[0] < times[0] < _SERIAL_DAYS[1] and (is_fine or "date" in words(heading)):
        return float(_DAY)
    earliest, latest = _UNIX_TIMES
    return next((unit for unit in (1.0, 1e-3, 1e-6, 1e-9) if earliest < times[0] * unit < latest), None)


def _kind_of_text(table: Table, column: int) -> str | None:
    """`date`, `time` or `both`, if that is what the column's first cells spell."""
    cells = [cell for cell in table.column(column) if not is_missing(cell)]
    if not cells or not any(map(str.isdigit, cells[0])):
        return None
    is_plain_number = re.fullmatch(r"[-+]?\d*+[.,]?\d*(e[-+]?\d+)?", cells[0], re.IGNORECASE)
    if is_plain_number and not _is_compact_date(cells[0], table.heading(column)):
        return None
    pieces = list(map(_date_and_time, cells))
    dates = {date for date, _ in pieces}
    has_time = any(seconds is not None for _, seconds in pieces)
    if dates == {""}:
        return "time"
    if not _readings(list(dates)):
        return None
    return "both" if has_time else "date"


def _is_compact_date(cell: str, heading: str) -> bool:
    """Eight digits may as well count milliseconds, unless the heading says `date`."""
    is_headed = "date" in words(heading) if len(cell) == len("20240131") else is_clock_heading(heading)
    return is_headed and _COMPACT_DATE.fullmatch(cell) is not None


def _date_and_time(cell: str) -> tuple[str, float | None]:
    """The text of the date, with spaces between its parts, and the seconds since its midnight."""
    if compact := _COMPACT_DATE.fullmatch(cell):
        date, hours, minutes, seconds = compact.groups()
        if hours is None:
            return date, None
        return date, 3600 * int(hours) + 60 * int(minutes) + float(seconds)
    match = _TIME_OF_DAY.search(cell)
    if match is None:
        return _spaced(cell), None
    return _spaced(f"{cell[: match.start()]} {cell[match.end() :]}"), _seconds_of_day(match)


def _spaced(date: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", date))


def _seconds_of_day(match: re.Match[str]) -> float:
    hours, minutes, seconds = int(match["first"]), int(match["second"]), float(match["third"] or 0)
    if match["fraction"] and not match["third"]:  # a stopwatch's 12:34.5
        hours, minutes, seconds = 0, hours, minutes
    if match["half"]:
        hours = hours % 12 + (12 if match["half"].lower() == "p" else 0)
    offset = 3600 * int(match["hours"] or 0) + 60 * int(match["minutes"] or 0)
    if match["sign"] == "-":
        offset = -offset
    return 3600 * hours + 60 * minutes + seconds + float(f"0.{match['fraction'] or 0}") - offset


def _readings(dates: list[str]) -> list[Array]:
    """The dates as days, in each format that fits them all."""
    counts = [_DAY_COUNT.fullmatch(date or "0 days") for date in dates]
    if all(counts):
        return [np.array([int(count[1]) for count in counts if count])]
    readings = []
    for form in _DATE_FORMATS:
        with suppress(ValueError):
            readings.append(np.array([(datetime.strptime(date, form) - _EPOCH).days for date in dates]))
    return readings


class ClockReader:
    """Takes a table's blocks in turn. A missing time becomes NaN."""

    def __init__(self, clock: Clock, decimal: str) -> None:
        self._clock, self._decimal = clock, decimal
        self._times: list[Array] = []
        # Day and month can only be told apart once all the dates are known, so until then they are numbered.
        self._date_numbers: dict[str, int] = {}
        self._date_lines: list[int] = []
        self._dated: list[tuple[Array, Array, Array]] = []  # a block's times, its dated rows, their numbers

    def add(self, block: Block) -> None:
        times = np.zeros(len(block.lines))
        for part in self._clock.parts:
            columns = [block.text[column] for column in part.columns]
            if part.scale is not None:
                times += part.scale * self._numbers(columns[0], block.lines)
            elif len(columns) > 1:
                self._add_texts(times, list(map(_calendar_date, *columns)), block.lines)
            else:
                self._add_texts(times, columns[0], block.lines)
        self._times.append(times)

    def times(self) -> Array:
        if self._dated:
            days = self._days()
            for times, rows, numbers in self._dated:
                times[rows] += _DAY * days[numbers]
        times = np.concatenate(self._times)
        self._times, self._dated = [], []
        if self._clock.parts[0].scale is None and not (np.abs(times) > _DAY).any():  # a time of day alone
            times += _DAY * _midnights_passed(times)
        return times

    def _numbers(self, cells: list[str], lines: list[int]) -> Array:
        """A number that no clock could show is a missing time, or else 0."""
        counts = self._parsed(cells, lines)
        sizes = np.abs(counts)
        return np.select([sizes > _MOST_COUNTS, sizes < 1 / _MOST_COUNTS], [np.nan, 0], counts)

    def _parsed(self, cells: list[str], lines: list[int]) -> Array:
        if self._decimal == ".":
            with suppress(ValueError):
                return np.array(cells, np.float64)
        return np.array([number(cell, line, self._decimal) for cell, line in zip(cells, lines, strict=True)])

    def _add_texts(self, times: Array, cells: list[str], lines: list[int]) -> None:
        if "-" in cells[0]:
            with suppress(ValueError):
                times += list(map(_iso_seconds, cells))
                return
        rows, numbers = [], []
        for row, cell in enumerate(cells):
            if is_missing(cell) or cell == "NaT":
                times[row] = np.nan
                continue
            date, seconds = _date_and_time(cell)
            times[row] += seconds or 0
            if not date:
                continue
            if date not in self._date_numbers:
                self._date_numbers[date] = len(self._date_numbers)
                self._date_lines.append(lines[row])
            rows.append(row)
            numbers.append(self._date_numbers[date])
        if rows:
            self._dated.append((times, np.array(rows, np.int32), np.array(numbers, np.int32)))

    def _days(self) -> Array:
        """Where day and month could change places, the reading with the smaller jumps between its dates."""
        dates = list(self._date_numbers)
        if readings := _readings(dates):
            return min(readings, key=lambda days: np.diff(np.sort(days)).max(initial=0))
        for date, line in zip(dates, self._date_lines, strict=True):
            if not _readings([dates[0], date]):
                raise StriateError(f"line {line}: {date[:40]!r} is no date like the first; write 2024-01-31")
        raise StriateError("the dates are written in several ways; write them all as 2024-01-31")


def _midnights_passed(times: Array) -> Array:
    """Before each time of day. Rows that are out of order may go back over one."""
    changes = np.diff(times, prepend=times[0])
    return np.cumsum(changes < -_NEARLY_A_DAY) - np.cumsum(changes > _NEARLY_A_DAY)


def _calendar_date(year: str, month: str, day: str) -> str:
    pieces = [piece.removesuffix(".0") for piece in (year, month, day)]
    return "" if any(map(is_missing, pieces)) else "/".join(pieces)


def _iso_seconds(cell: str) -> float:
    moment = datetime.fromisoformat(cell)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
