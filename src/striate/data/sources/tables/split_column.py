"""The column that says which split each row of a table belongs to."""

from striate.data.names import RARER_SPLIT_WORDS, SPLIT_WORDS
from striate.data.sources.tables import headings
from striate.data.sources.tables.cells import flag
from striate.data.sources.tables.free_columns import FreeColumns
from striate.data.sources.tables.table import Table
from striate.errors import StriateError

_WORDS = SPLIT_WORDS | RARER_SPLIT_WORDS
# The splits that a no and a yes stand for, under each heading.
_FLAGS = {
    "istrain": ("test", "train"),
    "istraining": ("test", "train"),
    "isval": ("train", "validation"),
    "isvalid": ("train", "validation"),
    "isvalidation": ("train", "validation"),
    "istest": ("train", "test"),
}


def find_split_column(free: FreeColumns) -> int | None:
    """Under a heading that does not say so, one word is not enough: `train` may be a kind of vehicle."""
    table = free.table
    for column in free.singles:
        heading = table.heading(column)
        if split_of_cell(table.head[0][column], heading) is None:
            continue
        splits = [split_of_cell(cell, heading) for cell in table.column(column)]
        is_headed = headings.bare(heading) in (*headings.SPLITS, *_FLAGS)
        # `is_valid` is fastai's split, but where most rows say yes it is a verdict on the sample.
        is_verdict = headings.bare(heading) == "isvalid" and 2 * splits.count("train") <= len(splits)
        if None not in splits and (is_headed or len(set(splits)) > 1) and not is_verdict:
            return column
    return None


def headed_split_column(table: Table, places: dict[str, int]) -> int | None:
    """`places` has the columns by their bare headings. A column `dataset` may only name a source."""
    columns = [places[name] for name in headings.SPLITS if name in places]
    return next((n for n in columns if any(split_of_cell(cell, "") for cell in table.column(n))), None)


def split_of_row(cell: str, heading: str, line: int) -> str:
    if split := split_of_cell(cell, heading):
        return split
    raise StriateError(f"line {line}: the split {cell[:40]!r} is not train, validation or test")


def split_of_cell(cell: str, heading: str) -> str | None:
    if headings.bare(heading) not in _FLAGS:
        return _WORDS.get(headings.bare(cell))
    if flag(cell) is None:
        return None
    if_no, if_yes = _FLAGS[headings.bare(heading)]
    return if_yes if flag(cell) == 1 else if_no
