"""A CSV or TSV file as rows of cells: its separator, the title above it, and its header."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from striate.data.names import is_media
from striate.data.sources.text import is_number, lines
from striate.errors import StriateError

Row = tuple[int, list[str]]  # the line's number, and its cells

# A comma comes late, because a table split by any of the others may be full of decimal commas.
_SEPARATORS = ("\t", ";", "|", ",")
_HEAD_ROWS = 60
_EDGE_COLUMNS = 32
_HEAD_CHARACTERS = 1 << 22


@dataclass(frozen=True)
class Grid:
    path: Path
    separator: str
    header: list[str] | None
    head: list[list[str]]  # the first rows of data, at full width
    first_line: int  # of data
    title: str | None

    @property
    def width(self) -> int:
        return len(self.head[0])

    def rows(self) -> Iterator[Row]:
        """The rows of data, without empty cells past the last column. Joined files repeat the header."""
        header = self.header
        for line, cells in _rows(lines(self.path), self.separator):
            if line >= self.first_line and not (
                header and cells[0].strip() == header[0] and _is(header, cells)
            ):
                yield line, cells if "".join(cells[self.width :]).strip() else cells[: self.width]

    def column(self, index: int) -> list[str]:
        return [cells[index] for cells in self.head]

    def name(self, index: int) -> str:
        return (
            f"column {self.header[index]!r}" if self.header and self.header[index] else f"column {index + 1}"
        )


def read_grid(path: Path, is_heading: Callable[[str], bool]) -> Grid:
    """`is_heading` knows the names that only a header would hold."""
    start = _first_lines(path)
    separator = _separator(start)
    rows = [(line, _trimmed(cells)) for line, cells in islice(_rows(lines(path), separator), len(start))]
    if not rows:
        raise StriateError("the table is empty")
    usual = _usual(len(cells) for _, cells in rows)
    top = _header_row(rows, usual, is_heading)
    has_header = top is not None
    if top is None:
        top = next((n for n, (_, cells) in enumerate(rows) if not _is_title(cells, usual)), 0)
        has_header = _differs_from_data(rows[top][1], [cells for _, cells in rows[top + 1 :]])
    body = rows[top + has_header :]
    if not body:
        raise StriateError("the table has a header but no rows")
    width = len(rows[top][1]) if has_header else usual
    head = [(cells + [""] * width)[:width] for _, cells in body]
    title = separator.join(rows[0][1])[:60] if top else None
    return Grid(path, separator, rows[top][1] if has_header else None, head, body[0][0], title)


def _first_lines(path: Path) -> list[str]:
    start, size = [], 0
    for line in lines(path):
        if "\0" in line:
            raise StriateError("this is not UTF-8 text; save it as CSV with that encoding")
        if line.strip(' \t\n,;"'):
            start.append(line)
            size += len(line)
        if len(start) == _HEAD_ROWS or (size > _HEAD_CHARACTERS and len(start) > 3):
            break
    return start


def _rows(text: Iterable[str], separator: str) -> Iterator[Row]:
    """Rows that are not blank. A space separates at any run of white space, as in UCR's older files."""
    if separator == " ":
        text = (" ".join(line.split()) for line in text)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield reader.line_num, cells
    except csv.Error as error:
        raise StriateError(f"line {reader.line_num}: {error}; is a quotation mark left open?") from None


def _separator(start: list[str]) -> str:
    """The first one that nearly every line holds, or else the one that most lines hold."""
    bare = [re.sub(r'"[^"]*"', "", line) for line in start]
    counts = {separator: sum(separator in line for line in bare) for separator in _SEPARATORS}
    best = max(counts, key=lambda separator: min(counts[separator], 0.75 * len(bare)))
    if 2 * counts[best] >= len(bare):
        return best
    spaced = [line.split() for line in start]
    return " " if 2 * sum(len(cells) > 1 and is_number(cells[-1]) for cells in spaced) > len(spaced) else ","


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while not cells[-1]:
        cells.pop()
    return cells


def _is(header: list[str], cells: list[str]) -> bool:
    return _trimmed(cells) == header


def _usual(widths: Iterable[int]) -> int:
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width))


def _header_row(rows: list[Row], usual: int, is_heading: Callable[[str], bool]) -> int | None:
    """The row above the data that holds a known heading."""
    for index, (_, cells) in enumerate(rows[:12]):
        known = [column for column, cell in enumerate(cells) if cell and is_heading(cell)]
        below = [other for _, other in rows[index + 1 :] if other != cells]
        if len(cells) >= usual and known and not _is_data(cells, below):
            return index
        if len(cells) >= usual and _is_data(cells, below):
            break
    return None


def _is_title(cells: list[str], usual: int) -> bool:
    text = cells[0].startswith("#") or not any(is_number(cell) or is_media(cell) for cell in cells[:1])
    return len(cells) < usual and text and not all(map(is_number, cells[1:] or ["text"]))


def _is_data(cells: list[str], below: list[list[str]]) -> bool:
    numeric = len(cells) > 1 and all(map(is_number, cells[1:])) and not _counts_up(cells[1:])
    return any(map(is_media, cells)) or (numeric and not _differs_from_data(cells, below))


def _counts_up(cells: list[str]) -> bool:
    return len(cells) > 3 and any(cells == [str(n + first) for n in range(len(cells))] for first in (0, 1))


def _differs_from_data(cells: list[str], below: list[list[str]]) -> bool:
    """Whether the row is a header: text above numbers or file names, or the 0, 1, 2... that pandas writes."""
    if _counts_up(cells) or (not cells[0] and _counts_up(cells[1:])):
        return True
    below = [row for row in below if row != cells]
    odd = 0
    for column in {*range(len(cells))[:_EDGE_COLUMNS], *range(len(cells))[-_EDGE_COLUMNS:]}:
        cell, values = cells[column], [row[column] for row in below if column < len(row)]
        for kind in (is_number, is_media):
            odd += not kind(cell) and 2 * sum(map(kind, values)) > len(values)
    # One stray word in a long row of numbers is a mistake in the data, unless it is where a label would be.
    return odd > 1 or (odd == 1 and (len(cells) <= 3 or not is_number(cells[0]) or not is_number(cells[-1])))
