"""Text as rows of cells, by Python's `csv`."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from striate.data.names import is_media
from striate.data.sources.tables.cells import is_number
from striate.errors import StriateError

# A comma comes late, because a table split by any of those before it may be full of decimal commas.
_SEPARATORS = ("\t", ";", "|", ",")


class Row(NamedTuple):
    line: int
    text: str

    def cells(self, separator: str) -> list[str]:
        return _next_cells([self.text], separator, self.line)


def choose_separator(lines: list[str]) -> str:
    """The one that gives the most lines the same number of cells, or else white space, as in UCR's files.

    `csv.Sniffer` gives up on a title or a faulty row, and mistakes the semicolons between tags.
    """

    def lines_alike(separator: str) -> int:
        widths: Counter[int] = Counter()
        for line in lines:
            with suppress(StriateError):  # with the wrong separator, a long line is one cell past the limit
                cells = _next_cells([line], separator, 0)
                if separator == "," or any(cells[1:]):  # some logs end each line with a semicolon
                    widths[len(cells)] += 1
        return max((count for width, count in widths.items() if width > 1), default=0)

    scores = {separator: lines_alike(separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    if 2 * scores[best] >= len(lines):
        return best
    if 2 * sum(map(_is_spaced, lines)) > len(lines):
        return " "
    return best if scores[best] > scores[","] else ","


def _is_spaced(line: str) -> bool:
    """Whether it holds numbers, or a file and its label, and not just a name with a space in it."""
    first, *others = line.split() or [""]
    return bool(others) and (is_media(first) or any(map(is_number, others[:2] + others[-1:])))


def rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows that are not blank. One takes several lines where a quoted cell does."""
    numbered = enumerate(lines, 1)

    def continued(line: int, pieces: list[str]) -> Iterator[str]:
        yield pieces[0]
        for _, text in numbered:
            pieces.append(text)
            yield text
        raise StriateError(f"line {line}: a quotation mark is left open")

    for line, text in numbered:
        pieces = [text]
        if '"' in text:
            _next_cells(continued(line, pieces), separator, line)
        if not is_blank(text) or len(pieces) > 1:
            yield Row(line, "".join(pieces))


def is_blank(text: str) -> bool:
    return not text.lstrip(' \t\n,;|"')


def _next_cells(lines: Iterable[str], separator: str, line: int) -> list[str]:
    if separator == " ":
        lines = (" ".join(text.split()) for text in lines)
    try:
        cells = next(csv.reader(lines, delimiter=separator, skipinitialspace=True), [])
    except csv.Error as error:
        raise StriateError(f"line {line}: {error}; is a quotation mark left open?") from None
    return [cell.strip() for cell in cells] or [""]
