"""A table that lists the files of a log, with the label and perhaps the subject of each."""

from striate.data.names import TABLE_SUFFIXES, suffix
from striate.data.samples import Hints
from striate.data.sources.folders import stem
from striate.data.sources.logs.recordings import Source
from striate.data.sources.tables import headings
from striate.data.sources.tables.cells import is_number
from striate.data.sources.tables.free_columns import FreeColumns
from striate.data.sources.tables.label_columns import labels_by_heading, labels_left_over, named_labels
from striate.data.sources.tables.table import Table
from striate.errors import StriateError

LOG_SUFFIXES = {*TABLE_SUFFIXES, ".dat", ".log"}


def key(path: str) -> str:
    """What a file's name has in common with a cell that names it."""
    name = path.replace("\\", "/").rpartition("/")[2].casefold()
    return stem(name) if suffix(name) in LOG_SUFFIXES else name


def file_column(table: Table, keys: set[str]) -> int | None:
    """The column in which a table lists the files with these keys, if it does."""
    for column in range(table.width):
        cells = table.column(column)
        if len(set(cells)) == len(cells) and not is_number(cells[0]) and keys >= set(map(key, cells[:2])):
            return column
    return None


def labelled(sources: list[Source], lists: list[Table], keys: set[str], hints: Hints) -> list[Source]:
    """A file that no list has gets an empty label, which is none."""
    if len({key(source.name) for source in sources}) < len(sources):
        raise StriateError("logs that a table lists need names that differ, whatever their folders")
    labels: dict[str, str] = {}
    groups: dict[str, str] = {}
    for table in lists:
        file, label, group = _columns(table, keys, hints)
        for block in table.blocks([n for n in (file, label, group) if n is not None], [], "."):
            files = list(map(key, block.text[file]))
            labels.update(zip(files, block.text[label], strict=True))
            if group is not None:
                groups.update(zip(files, block.text[group], strict=True))
    return [
        source._replace(label=labels.get(key(source.name), ""), group=groups.get(key(source.name)))
        for source in sources
    ]


def _columns(table: Table, keys: set[str], hints: Hints) -> tuple[int, int, int | None]:
    """Those of the file, the label and the group."""
    free = FreeColumns(table)
    file = free.take(file_column(table, keys))
    people = (n for n in free.columns if headings.group_rank(table.heading(n)) is not None)
    group = free.take(free.chosen(hints.group) if hints.group else next(people, None))
    labels = named_labels(free, hints) or labels_by_heading(free) or labels_left_over(free, hints)
    if len(labels) != 1 or file is None or labels[0] is None:
        raise StriateError("a table that lists logs needs one column of labels; name it with --label")
    return file, labels[0], group
