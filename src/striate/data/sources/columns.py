"""The part that each column of a table plays: file, label, id, group, split or value."""

import math
import re
from collections import Counter
from dataclasses import dataclass

from striate.data.labels import whole_number
from striate.data.names import SPLIT_WORDS, is_media
from striate.data.samples import Hints
from striate.data.sources.file_column import Finder
from striate.data.sources.grid import Grid
from striate.data.sources.text import is_number
from striate.errors import StriateError
from striate.text import listed

# Earlier names win.
_LABELS = ("label", "labels", "class", "classname", "classlabel", "target", "category", "classid", "y")
_FILES = ("filename", "file", "filepath", "path", "imagepath", "image", "imagename", "img", "video")
_IDS = ("id", "imageid", "sampleid", "rowid", "name", "index", "unnamed0", "")
_SPLITS = ("split", "set", "subset")
_WIDE = 16
_FEW_VALUES = 3  # a table with more holds values, even if pictures happen to bear its ids


@dataclass(frozen=True)
class Columns:
    file: int | None
    label: int | None
    id: int | None
    group: int | None
    split: int | None
    values: list[int]
    unused: list[int]


def is_heading(cell: str, hints: Hints) -> bool:
    chosen = [
        _plain(name) for name in (hints.label, hints.group) if isinstance(name, str) and not name.isdigit()
    ]
    return _plain(cell) in (*_LABELS, *_FILES, *_IDS[:-1], *chosen)


def assign_columns(grid: Grid, finder: Finder, hints: Hints) -> Columns:
    names = [_plain(name) for name in grid.header or []]
    free = list(range(grid.width))

    def claim(column: int | None) -> int | None:
        if column in free:
            free.remove(column)
        return column

    def named(choices: tuple[str, ...]) -> int | None:
        return next((column for name in choices for column in free if names and names[column] == name), None)

    if repeated := [name for name in _LABELS if names.count(name) > 1 and not hints.label]:
        raise StriateError(
            f"two columns are named {repeated[0]!r}; give the number of one with --label (label=)"
        )
    group = claim(_chosen(grid, hints.group, hints))
    label = claim(_chosen(grid, hints.label, hints) if hints.label else named(_LABELS))
    split = named(_SPLITS)
    split = (
        claim(split)
        if split is not None and all(c.lower() in SPLIT_WORDS for c in grid.column(split))
        else None
    )
    file = claim(_file_column(grid, free, named(_FILES), finder))
    id = claim(named(_IDS))
    for column in list(free):  # a second id, such as pandas's index beside the user's own
        if names and names[column] in _IDS:
            claim(column)
    values = [] if file is not None else _value_columns(grid, free)
    others = sorted(set(free) - set(values))
    if label is None and not hints.label and (file is not None or others):
        label = _only_candidate(grid, others, hints)
    elif label is None and not hints.label and not any(map(str.isalpha, "".join(names))):
        label = _label_at_an_end(grid, values, hints)
    values, others = ([column for column in part if column != label] for part in (values, others))
    return Columns(file, label, id, group, split, values, others)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _chosen(grid: Grid, wanted: str | None, hints: Hints) -> int | None:
    """The column that the user named or numbered."""
    if not wanted:
        return None
    names = [_plain(name) for name in grid.header or []]
    if _plain(wanted) in names:
        return names.index(_plain(wanted))
    if wanted.isdecimal() and 1 <= int(wanted) <= grid.width:
        return int(wanted) - 1
    if hints.predicting or (
        hints.expected and wanted == hints.label and grid.width <= math.prod(hints.expected) + 1
    ):
        return None
    known = listed(grid.header, 8) if grid.header else f"numbered from 1 to {grid.width}"
    raise StriateError(f"there is no column {wanted!r}; the columns are {known}")


def _file_column(grid: Grid, free: list[int], named: int | None, finder: Finder) -> int | None:
    def most(flags: list[bool]) -> bool:
        return 2 * sum(flags) >= len(flags)

    def found(column: int) -> list[bool]:
        return [finder.find(cell) is not None for cell in grid.column(column)]

    nearby = free if grid.width <= _WIDE else free[:4] + free[-4:]
    with_suffixes = [column for column in nearby if most([is_media(cell) for cell in grid.column(column)])]
    if (
        sum(map(is_number, grid.head[0])) > _WIDE
    ):  # names beside so many values are ids, unless the files exist
        return next((column for column in with_suffixes if any(found(column))), None)
    if with_suffixes:
        return named if named in with_suffixes else with_suffixes[0]
    if named is not None or len(_value_columns(grid, free)) > _FEW_VALUES:
        return named
    distinct = [column for column in nearby if 2 * len(set(grid.column(column))) > len(grid.head)]
    return next((column for column in distinct if most(found(column))), None)


def _value_columns(grid: Grid, free: list[int]) -> list[int]:
    """Columns of numbers. Among `pixel0, pixel1...`, one called `age` is not part of the sample."""
    top = grid.head[:9]
    numeric = [column for column in free if 2 * sum(is_number(row[column]) for row in top) > len(top)]
    if not grid.header:
        return numeric
    patterns = {column: re.sub(r"-?\d[\d.]*", "0", grid.header[column].casefold()) for column in free}
    counts = Counter(patterns[column] for column in numeric)
    series = [column for column in free if "0" in patterns[column] and counts[patterns[column]] > 1]
    return _in_numbered_order(series, grid.header) if 2 * len(series) > len(numeric) else numeric


def _in_numbered_order(columns: list[int], header: list[str]) -> list[int]:
    """A tool that sorts columns by name puts `pixel10` before `pixel2`."""
    matches = [re.fullmatch(r"([^\W\d]+)[ .]?(\d{1,9})", header[column]) for column in columns]
    if len({match and match[1] for match in matches}) > 1:
        return columns
    numbered = sorted(
        (int(match[2]), column) for match, column in zip(matches, columns, strict=True) if match
    )
    consecutive = numbered and all(
        number - numbered[0][0] == place for place, (number, _) in enumerate(numbered)
    )
    return [column for _, column in numbered] if consecutive else columns


def _only_candidate(grid: Grid, columns: list[int], hints: Hints) -> int | None:
    if len(columns) > 1 and not hints.predicting:
        raise StriateError(
            f"the label could be in {listed([grid.name(column) for column in columns])}; "
            "choose with --label (label=)"
        )
    return columns[0] if len(columns) == 1 else None


def _label_at_an_end(grid: Grid, columns: list[int], hints: Hints) -> int | None:
    """The first column, as in UCR's files, unless only the last one looks like classes."""
    shape = hints.shape or hints.expected
    if len(columns) < 2 or (shape and math.prod(shape) == len(columns)):
        return None
    first, last = columns[0], columns[-1]

    def count_classes(cells: list[str]) -> int:
        distinct = set(cells) - {""}
        whole = all(whole_number(cell.replace(",", ".")) is not None for cell in distinct)
        return len(distinct) if whole and (len(distinct) < len(cells) or len(cells) <= 10) else 0

    if count_classes(grid.column(first)) > 1:
        return first
    ends = [(cells[first].strip(), cells[last].strip()) for _, cells in grid.rows() if len(cells) > last]
    at_first, at_last = (count_classes([pair[end] for pair in ends]) for end in (0, 1))
    if at_first == 0 and all(whole_number(cell) is not None for cell, _ in ends) and at_last > 1:
        raise StriateError(
            "column 1 seems to hold ids and the last column labels; add a header: id,...,label"
        )
    return (
        first if at_first > 1 else last if at_last > 1 else first if at_first else last if at_last else None
    )
