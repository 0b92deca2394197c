"""CSV, TSV and their like, as a table: where its data starts and ends, and its decimal mark."""

import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse, islice
from pathlib import Path

from striate.data.sources.lines import read_lines
from striate.data.sources.tables.cells import could_be_thousands, is_number
from striate.data.sources.tables.dialect import Row, choose_separator, is_blank, rows
from striate.data.sources.tables.header import find_header
from striate.data.sources.tables.parsing import Parser
from striate.data.sources.tables.table import HEAD_ROWS, Block, Table
from striate.errors import StriateError

_BLOCK_CHARACTERS = 1 << 20
_BLOCK_ROWS = 1024  # bounds the work that one irregular row causes
_FEWEST_HEAD_ROWS = 6  # however long they are
_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")


class DelimitedTable(Table):
    def __init__(self, path: Path, *, sheet: str | None = None, known: Sequence[str] = ()) -> None:
        """`sheet` is a workbook's sheet as CSV, to be read in place of the file.

        `known` are the headings of the values that a model was trained on.
        """
        self.path = self._file = path
        self._sheet = sheet
        self._has_endings = False  # whether each line ends in a semicolon, as some loggers' do
        texts = _start(self._lines())
        self._separator = choose_separator(texts) if sheet is None else ","
        self._has_endings = self._separator == "," and all(text.rstrip().endswith(";") for text in texts)
        start = list(islice(rows(self._lines(), self._separator), len(texts)))
        cells = [row.cells(self._separator) for row in start]
        top = find_header(cells, known)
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
        cells_a_row, has_margin = max(self.width, self._widest), self._sheet is not None
        parser = Parser(self._separator, decimal, self.width, cells_a_row, text, values, has_margin)
        return map(parser.parse, _batches(self._data_rows(), max(1, _BLOCK_CHARACTERS // self.width)))

    def _lines(self) -> Iterator[str]:
        lines = read_lines(self._file) if self._sheet is None else io.StringIO(self._sheet)
        return (line.rstrip().removesuffix(";") + "\n" for line in lines) if self._has_endings else lines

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
        is_fence = row.text.startswith("```")  # copied along with the table
        return row.line >= self._first_line and not is_fence and row.text.strip() not in self._above


def _batches(data: Iterable[Row], most_rows: int) -> Iterator[list[Row]]:
    batch, size = [], 0
    for row in data:
        batch.append(row)
        size += len(row.text)
        if size > _BLOCK_CHARACTERS or len(batch) == min(most_rows, _BLOCK_ROWS):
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
