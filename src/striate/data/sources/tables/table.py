"""What every kind of table offers: a look at its first rows, and then the chosen columns of all its rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from striate.data.samples import Array
from striate.errors import StriateError

HEAD_ROWS = 60  # enough to show what each column holds


class Block(NamedTuple):
    """Some rows of a table."""

    lines: list[int]  # where each row is, for messages
    text: dict[int, list[str]]  # by column
    values: Array  # (rows, columns): uint8, or floats with NaN for what is missing
    problems: dict[int, str]  # by line: why the row cannot be read


class Table(ABC):
    path: Path | None
    header: list[str] | None
    head: list[list[str]]  # the first rows of data, at full width
    notes: list[str]

    @abstractmethod
    def blocks(self, text: Sequence[int], values: Sequence[int], decimal: str) -> Iterator[Block]:
        """Every row of data, with some columns as text and others as numbers."""

    @abstractmethod
    def decimal_mark(self, columns: Sequence[int]) -> str:
        """The mark that the numbers in these columns use."""

    def text_rows(self) -> dict[int, list[str]]:
        """The cells of each line."""
        rows = {}
        for block in self.blocks(range(self.width), [], "."):
            if block.problems:
                raise StriateError(block.problems[min(block.problems)])
            for row, line in enumerate(block.lines):
                rows[line] = [block.text[column][row] for column in range(self.width)]
        return rows

    @property
    def width(self) -> int:
        return len(self.head[0])

    def column(self, index: int) -> list[str]:
        """Its first cells."""
        return [cells[index] for cells in self.head]

    def heading(self, index: int) -> str:
        return self.header[index] if self.header else ""

    def name(self, index: int) -> str:
        return f"column {self.heading(index)!r}" if self.heading(index) else f"column {index + 1}"
