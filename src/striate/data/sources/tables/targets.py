"""The cells of a table's label columns as labels."""

import re
from collections.abc import Sequence

import numpy as np

from striate.data.labels import from_text, whole_number
from striate.data.samples import Array, Hints
from striate.data.sources.tables import headings
from striate.data.sources.tables.cells import are_flags, flag, is_missing, is_number, number, plain
from striate.errors import StriateError

# With more different numbers than this, a column is one of numbers, and a few words in it are slips.
_MANY_NUMBERS = 20
_FEW_SLIPS = 3
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?(\D{1,6})")
_TAG_SEPARATORS = re.compile(r"\s*[,;|]\s*|\s+")

_LARGEST_LABEL = 1e100  # the sums of the squares of such labels are still finite


def one_column(cells: list[str], lines: Sequence[int], heading: str, decimal: str, hints: Hints) -> Array:
    """Whole numbers, other numbers, or text as it was written. Only tags may be left empty."""
    distinct = set(cells)
    if are_numbers(distinct, heading, hints):
        if all(whole_number(cell) is not None for cell in distinct):
            return from_text(cells)
        values = _numbers(cells, lines, heading, decimal)
        return values.astype(np.int64) if (values == np.rint(values)).all() and _are_small(values) else values
    if "" in distinct and not _are_tags(distinct, heading):
        raise _gap(lines[cells.index("")], heading)
    return from_text(cells)


def several_columns(columns: list[list[str]], lines: Sequence[int], names: list[str], decimal: str) -> Array:
    """`(rows, columns)`: integers if every cell is a yes or a no, and otherwise floats."""
    distinct = set().union(*columns)
    if are_flags(distinct):
        is_yes = {cell: flag(cell) == 1 for cell in distinct}
        return np.array([[is_yes[cell] for cell in cells] for cells in columns], np.int64).T
    pairs = zip(columns, names, strict=True)
    return np.stack([_numbers(cells, lines, name, decimal) for cells, name in pairs], axis=1)


def are_numbers(distinct: set[str], heading: str, hints: Hints) -> bool:
    """Among words, `NA` may well be a class. Among numbers it is a gap, and a word is a mistake."""
    present = {cell for cell in distinct if not is_missing(cell)}
    if not present or any(re.fullmatch(r"0\d+", cell) for cell in present):  # `007` is a name
        return False
    numeric = {cell for cell in present if is_number(cell)}
    if any(_lists_numbers(cell, heading) for cell in numeric):
        return False
    if numeric == present:
        if "" in distinct and headings.bare(heading) in headings.TAGS:
            return False
        return all(cell.count(".") < 2 for cell in present)  # `1.2.3` is a name
    if hints.task or hints.schema:
        return False
    words = present - numeric
    if len(numeric) > _MANY_NUMBERS:
        return len(words) <= _FEW_SLIPS
    units = {match and match[1] for match in map(_WITH_UNIT.fullmatch, words)}
    return len(words) > _MANY_NUMBERS and len(units) == 1 and None not in units  # `12 kg`, `13 kg`...


def _lists_numbers(cell: str, heading: str) -> bool:
    """Tags may be numbers too: `3 17`, `3,17,20`, or under a heading such as `tags`, `3,17`."""
    if re.fullmatch(r"\d+(,? \d+)+|\d+(,\d+){2,}", cell):
        return True
    return headings.bare(heading) in headings.TAGS and re.fullmatch(r"\d+,\d+", cell) is not None


def _are_tags(distinct: set[str], heading: str) -> bool:
    if headings.bare(heading) in headings.TAGS:
        return True
    pieces = (_TAG_SEPARATORS.split(cell) for cell in distinct)
    return any(len(tags) > 1 and distinct.intersection(filter(None, tags)) for tags in pieces)


def _numbers(cells: list[str], lines: Sequence[int], heading: str, decimal: str) -> Array:
    values = np.array([number(plain(cell), line, decimal) for cell, line in zip(cells, lines, strict=True)])
    if not np.isfinite(values).all():
        raise _gap(lines[np.isfinite(values).argmin()], heading)
    if (sizes := np.abs(values)).max() > _LARGEST_LABEL:
        raise StriateError(f"line {lines[sizes.argmax()]} has a label of {sizes.max():g}, which is too large")
    return values


def _are_small(values: Array) -> bool:
    return bool(np.abs(values).max() < 2**53)


def _gap(line: int, heading: str) -> StriateError:
    return StriateError(f"line {line} has no label" + (f" in column {heading!r}" if heading else ""))
