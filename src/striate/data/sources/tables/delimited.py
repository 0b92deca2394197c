"""CSV, TSV and their like.

NumPy's reader splits the rows and parses the numbers. It is two to three times as fast as pandas on MNIST,
twenty times on 50,000 columns, and faster still than DuckDB; and neither of those finds the separator or the
header below a title. Rows that NumPy refuses go through `csv` one by one, which can name the faulty line.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import filterfalse, groupby, islice
from pathlib import Path

import numpy as np

from striate.data.samples import Array
from striate.data.sources.lines import read_lines
from striate.data.sources.tables.cells import SWAPPED_MARKS, could_be_thousands, is_number, numbers
from striate.data.sources.tables.dialect import Row, choose_separator, is_blank, rows
from striate.data.sources.tables.header import find_header
from striate.data.sources.tables.table import HEAD_ROWS, Block, Table
from striate.errors import StriateError

_BLOCK_CHARACTERS = 1 << 20
_BLOCK_ROWS = 1024  # bounds the work that one irregular row causes
_FEWEST_HEAD_ROWS = 6  # however long they are
_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")


class DelimitedTable(Table):
    def __init__(
        self, path: Path, lines: Callable[[], Iterator[str]] | None = None, *, separator: str | None = None
    ) -> None:
        self.path = path
        self._lines = lines or partial(read_lines, path)
        texts = _start(self._lines())
        self._separator = separator or choose_separator(texts)
        start = list(islice(rows(self._lines(), self._separator), len(texts)))
        cells = [row.cells(self._separator) for row in start]
        top = find_header(cells)
        self.header, self.notes = top.header, top.notes
        self._above = {row.text.strip() for row in start[: top.first_row]}  # joined files repeat these
        self._first_line = start[top.first_row].line
        self._widest = max(map(len, cells[top.first_row :]))  # with any empty cells past the last column
        head = [each for row, each in zip(start, cells, strict=True) if self._is_data(row)]
        if not head:
            raise StriateError("the table has a header but no rows")
        if len(head) > 1 and head[-1][0].lower() in _TOTALS:
            head.pop()
        self.head = [(row + [""] * top.width)[: top.width] for row in head]

    def decimal_mark(self, columns: Sequence[int]) -> str:
        """That of the first number that leaves no doubt. The others must then agree with it."""
        doubtful: dict[str, tuple[int, str]] = {}
        for line, cell in self._cells_with_marks(columns):
            mark = max(".,", key=cell.rfind)
            if not could_be_thousands(cell):
                return mark
            doubtful.setdefault(mark, (line, cell))
        # Semicolons are written where the comma is the decimal mark.
        usual, other = (",", ".") if self._separator == ";" else (".", ",")
        if other in doubtful:
            line, cell = doubtful[other]
            raise StriateError(
                f"line {line}: {cell[:40]!r} could have a thousands separator or decimals; "
                f"write plain numbers such as -1234{usual}5"
            )
        return usual

    def _cells_with_marks(self, columns: Sequence[int]) -> Iterator[tuple[int, str]]:
        for count, row in enumerate(self._data_rows() if columns else ()):
            # Between commas, decimal commas are so rare that a look at the first rows is enough.
            if self._separator == "," and count == HEAD_ROWS:
                return
            if "." in row.text or "," in row.text:
                cells = row.cells(self._separator)
                for cell in (cells[column] for column in columns if column < len(cells)):
                    if ("." in cell or "," in cell) and is_number(cell):
                        yield row.line, cell

    def blocks(self, text: Sequence[int], values: Sequence[int], decimal: str) -> Iterator[Block]:
        # Whole numbers parse almost twice as fast, so bytes are tried until a block holds something else.
        dtypes = [np.uint8, np.float32] if values else []
        for batch in _batches(self._data_rows()):
            parsed = (self._parse(batch, text, values, decimal, dtype) for dtype in dtypes)
            block = next(filter(None, parsed), None) or self._parse_singly(batch, text, values, decimal)
            if values and block.values.dtype != np.uint8:
                dtypes = [np.float32]
            yield block

    def _parse(
        self, batch: list[Row], text: Sequence[int], values: Sequence[int], decimal: str, dtype: type
    ) -> Block | None:
        """The rows by NumPy's reader, or None if any of them is irregular."""
        marks = SWAPPED_MARKS if decimal == "," else {}
        lines = [row.text.translate(marks) if marks else row.text for row in batch]
        delimiter = None if self._separator == " " else self._separator.translate(marks)
        record = _record_type(max(self._widest, self.width), values, dtype)
        try:
            with warnings.catch_warnings(), np.errstate(over="ignore"):
                warnings.simplefilter("error")  # before 2.3, NumPy only warns as it reads 0.5 as a byte
                records = np.loadtxt(lines, record, None, delimiter, quotechar='"', ndmin=1)
        except (ValueError, Warning):
            return None
        cells = {
            column: [cell.translate(marks).strip() for cell in records[f"text{column}"]]
            for column in (*text, *range(self.width, self._widest))
        }
        has_long_rows = any(any(cells.pop(column)) for column in range(self.width, self._widest))
        has_stray_quotes = any('"' in "".join(column) for column in cells.values())
        if len(records) != len(batch) or has_long_rows or has_stray_quotes:
            return None
        runs = [records[name] for name in record.names or () if name.startswith("values")]
        in_file_order = np.concatenate(runs, axis=1)
        parsed = in_file_order.take(np.argsort(np.argsort(values)), axis=1)
        return Block([row.line for row in batch], cells, parsed, {})

    def _parse_singly(
        self, batch: list[Row], text: Sequence[int], values: Sequence[int], decimal: str
    ) -> Block:
        kept: dict[int, list[str]] = {column: [] for column in text}
        parsed: list[Array] = []
        problems = {}
        blank = np.zeros(len(values), np.float32)
        for row in batch:
            cells = row.cells(self._separator)
            for column in kept:
                kept[column].append(cells[column] if column < len(cells) else "")
            try:
                if any(cells[self.width :]) or (values and len(cells) < self.width):
                    raise StriateError(
                        f"line {row.line} has {len(cells):,} cells, but the table has {self.width:,} columns"
                    )
                parsed.append(numbers([cells[column] for column in values], row.line, decimal))
            except StriateError as error:
                problems[row.line] = str(error)
                parsed.append(blank)
        return Block([row.line for row in batch], kept, np.stack(parsed), problems)

    def _data_rows(self) -> Iterator[Row]:
        data = filter(self._is_data, rows(self._lines(), self._separator))
        last = next(data)
        for row in data:
            yield last
            last = row
        is_total = last.cells(self._separator)[0].lower() in _TOTALS
        if is_total and not any(cells[0].lower() in _TOTALS for cells in self.head):
            if (note := f"skipped the totals on line {last.line}") not in self.notes:
                self.notes.append(note)
        else:
            yield last

    def _is_data(self, row: Row) -> bool:
        is_comment = row.text.startswith(("# ", "```"))
        return row.line >= self._first_line and not is_comment and row.text.strip() not in self._above


def _batches(data: Iterable[Row]) -> Iterator[list[Row]]:
    batch, size = [], 0
    for row in data:
        batch.append(row)
        size += len(row.text)
        if size > _BLOCK_CHARACTERS or len(batch) == _BLOCK_ROWS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _start(texts: Iterable[str]) -> list[str]:
    """The first lines that are not blank: fewer where they are long."""
    start, size = [], 0
    for text in islice(filterfalse(is_blank, texts), HEAD_ROWS):
        start.append(text)
        size += len(text)
        if size > _BLOCK_CHARACTERS and len(start) >= _FEWEST_HEAD_ROWS:
            break
    if not start:
        raise StriateError("the table is empty")
    return start


def _record_type(width: int, values: Sequence[int], dtype: type) -> np.dtype[np.void]:
    """A row as NumPy's record: an array for each run of columns of values, and text for each other column."""
    fields: list[tuple[str, type, tuple[int, ...]]] = []
    for are_values, run in groupby(range(width), set(values).__contains__):
        columns = list(run)
        if are_values:
            fields.append((f"values{columns[0]}", dtype, (len(columns),)))
        else:
            fields += [(f"text{column}", object, ()) for column in columns]
    return np.dtype(fields)
