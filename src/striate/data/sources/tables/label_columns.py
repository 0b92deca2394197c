"""Which columns of a table hold its labels."""

import math
import re
from collections.abc import Sequence

from striate.data.labels import whole_number
from striate.data.names import is_media
from striate.data.samples import Hints
from striate.data.schema import Schema
from striate.data.sources.tables import headings
from striate.data.sources.tables.cells import are_flags, is_number, rises
from striate.data.sources.tables.free_columns import FreeColumns, no_column
from striate.data.sources.tables.header import counts_up
from striate.data.sources.tables.table import Table
from striate.errors import StriateError
from striate.text import listed

_ROBOFLOW_TABLE = "_classes.csv"  # each split's lists only the classes that occur in it
_MOST_PIECES = 8  # of one heading, between its commas
_FEW_ROWS = 10  # among so few, labels may well all differ


def named_labels(free: FreeColumns, hints: Hints) -> list[int | None]:
    """Those that the user or the schema names. Data to predict, and a test split, may lack them."""
    table, schema = free.table, hints.schema or Schema()
    shape = hints.shape or hints.model_shape
    if table.header is None and shape and math.prod(shape) == table.width:
        return []
    names = _rejoined(free, hints.labels)
    if names:
        found = [free.chosen(name) for name in names]
        if None in found and not (hints.predicting or schema.labels or schema.label_positions):
            raise no_column(table, names[found.index(None)])
    elif table.header and schema.labels:
        names, found = schema.labels, free.all_named(schema.labels)
    elif schema.label_positions and (table.header is None or counts_up(table.header)):
        found = [column if column < table.width else None for column in schema.label_positions]
    elif schema.labels or schema.label_positions:  # a header has come or gone since training
        return labels_by_heading(free) or _label_beside_values(free, shape)
    else:
        return []
    present = free.take_all([column for column in found if column is not None])
    if not present or hints.predicting:
        return []
    is_sparse = schema.one_hot or (table.path is not None and table.path.name == _ROBOFLOW_TABLE)
    if None in found and not is_sparse:
        raise no_column(table, names[found.index(None)] if names else "of labels")
    return found


def _rejoined(free: FreeColumns, pieces: Sequence[str]) -> tuple[str, ...]:
    """The names of a list that was split at its commas, some of which may be part of a heading."""
    names = []
    while pieces:
        counts = range(min(len(pieces), _MOST_PIECES), 1, -1)
        count = next((n for n in counts if free.named(",".join(pieces[:n])) is not None), 1)
        names.append(",".join(pieces[:count]))
        pieces = pieces[count:]
    return tuple(names)


def _label_beside_values(free: FreeColumns, shape: Sequence[int] | None) -> list[int | None]:
    """The label among the columns that a sample does not fill."""
    words = sorted(set(free.singles) - set(free.numeric))
    names = [column for column in words if not any(map(is_media, free.table.column(column)))]
    if len(names) == 1:
        return [free.take(names[0])]
    if shape and math.prod(shape) == len(free.numeric):
        return []
    return [free.take(column) for column in label_at_an_end(free.table, free.numeric, Hints())]


def labels_by_heading(free: FreeColumns) -> list[int | None]:
    table = free.table
    names = [headings.bare(table.heading(column)) for column in free.singles]
    is_coordinate = "x" in names or "z" in names
    choices = [name for name in headings.LABELS if not (name == "y" and is_coordinate)]
    column = free.headed([*choices, *headings.RARER_LABELS])
    if column is None:
        return []
    if names.count(headings.bare(table.heading(column))) > 1:
        raise StriateError(
            f"two columns are named {table.heading(column)!r}; give the number of one with --label (label=)"
        )
    return [free.take(column)]


def labels_left_over(free: FreeColumns, hints: Hints) -> list[int | None]:
    """One column; or several, of 0 and 1, or of any numbers once the user has named a task."""
    table = free.table
    left = [column for column in free.columns if _could_be_label(table, column)]
    if not left:
        return []
    words = [column for column in left if not all(map(is_number, table.column(column)))]
    if table.header is None and len(words) == 1:
        return list(words)
    are_tags = are_flags(cell for column in left for cell in table.column(column))
    if len(left) == 1 or are_tags or (hints.task and not words):
        return list(left)
    if hints.schema:  # a model that was given its labels apart; these rows may well have none
        return []
    several = "" if words else ", which takes several, as in --label a,b"
    raise StriateError(
        f"the label could be in {listed([table.name(column) for column in left])}; "
        f"choose with --label (label=){several}"
    )


def _could_be_label(table: Table, column: int) -> bool:
    heading, cells = table.heading(column), table.column(column)
    if headings.bare(heading) in headings.ASIDES or headings.is_clock(heading):
        return False
    numbers_the_rows = column == 0 and (counts_up(cells) or rises(cells))
    return bool(heading or any(cells)) and not numbers_the_rows


def last_resort(free: FreeColumns, ids: list[int]) -> list[int | None]:
    """With nothing else to learn, `category_id`, `person` or `height` is the label after all."""
    table = free.table
    recurring = [column for column in ids if len(set(table.column(column))) < len(table.head)]
    if recurring:
        return [recurring[0]]
    asides = [column for column in free.columns if table.heading(column) and not rises(table.column(column))]
    return [asides[0]] if len(asides) == 1 and len(set(table.column(asides[0]))) > 1 else []


def label_at_an_end(table: Table, values: list[int], hints: Hints) -> list[int | None]:
    """With no names: the first column, as in UCR's files, unless only the last looks like classes."""
    shape = hints.shape or hints.model_shape
    has_names = re.search(r"[^\W\d_]", "".join(map(table.heading, values)))
    if len(values) < 2 or has_names or (shape and math.prod(shape) == len(values)):
        return []
    first, last = values[0], values[-1]
    if 1 < _count_whole(table.column(first)) < len(table.head):
        return [first]
    cells: dict[int, list[str]] = {first: [], values[1]: [], last: []}
    for block in table.blocks(list(cells), [], "."):
        for column in cells:
            cells[column] += block.text[column]
    count = len(cells[first])
    at_first, at_last = _count_whole(cells[first]), _count_whole(cells[last])
    for column in (last, values[1]):
        if at_first == count > _FEW_ROWS and 1 < _count_whole(cells[column]) <= count // 2:
            raise StriateError(
                f"column 1 seems to hold ids and {table.name(column)} labels; "
                "add a header that calls them id and label"
            )
    if at_first > 1 or (at_first == 1 and at_last <= 1):
        return [first]
    return [last] if at_last else []


def _count_whole(cells: list[str]) -> int:
    """How many different whole numbers the cells hold; 0 if they hold anything else."""
    distinct = set(cells) - {""}
    return len(distinct) if all(whole_number(cell.replace(",", ".")) is not None for cell in distinct) else 0
