"""The file that a table's cell means, though the cell lacks the suffix or the folder, or differs in case."""

import os
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from striate.data.names import folded, is_media, split_of
from striate.data.sources.folders import Entry, shown, walk
from striate.data.sources.tables import headings
from striate.data.sources.tables.cells import are_flags
from striate.data.sources.tables.table import Table
from striate.errors import StriateError
from striate.text import listed

_DEPTH = 4
_WIDE = 16  # beside more values than this, names are ids unless their files exist
_FEW_VALUES = 3  # a table with more holds values, even if pictures happen to bear its ids
_EDGE_COLUMNS = 8  # at each end of a wide table
_MOST_ROWS_A_FILE = 8
# Past these, some systems raise an error in place of finding nothing.
_LONGEST_PATH = 1024
_LONGEST_NAME = 255


class Finder:
    """Looks in a folder and a few below it. Of files with one name, it prefers those of its split."""

    def __init__(self, root: Path, split: str | None = None) -> None:
        self.root = root
        self.split = split or "train"

    def find(self, cell: str) -> Path | None:
        parts = tuple(part for part in cell.replace("\\", "/").split("/") if part not in ("", "."))
        if not parts or len(cell) > _LONGEST_PATH or max(map(len, parts)) > _LONGEST_NAME:
            return None
        exact = self.root / cell.replace("\\", "/")
        if is_media(cell) and os.path.isfile(exact):  # noqa: PTH113 (Path.is_file can raise)
            return exact
        wanted = tuple(map(folded, parts))
        found = self._index.get(wanted, [])
        # A path from another machine ends in the path below the table.
        for start in range(1, len(parts)):
            ending = wanted[start:]
            found = found or [entry for entry in self._index.get(ending, []) if len(entry) == len(ending)]

        def distance(entry: Entry) -> tuple[bool, ...]:
            in_split = self.split in map(split_of, entry[:-1])
            return (len(entry) > len(parts), not in_split, not entry[-1].startswith(parts[-1]))

        nearest = min(map(distance, found), default=None)
        found = [entry for entry in found if distance(entry) == nearest]
        if len(found) > 1:
            raise StriateError(
                f"{cell!r} could be any of {listed(list(map(shown, found)))}; give its whole path"
            )
        return self.root.joinpath(*found[0]) if found else None

    @cached_property
    def _index(self) -> dict[Entry, list[Entry]]:
        """Each file under every ending of its path, with and without its suffix."""
        index = defaultdict(list)
        for entry in walk(self.root, depth=_DEPTH).files:
            if is_media(entry[-1]):
                *folders, name = map(folded, entry)
                for start in range(len(entry)):
                    index[*folders[start:], name].append(entry)
                    index[*folders[start:], name.rpartition(".")[0]].append(entry)
        return index


def find_file_column(
    table: Table, free: list[int], numeric: list[int], named: int | None, finder: Finder
) -> int | None:
    """Among the `free` columns, the one whose cells name files. `named` is headed as such a column is."""

    def mostly(flags: list[bool]) -> bool:
        return 2 * sum(flags) >= len(flags)

    def found(column: int) -> list[bool]:
        return [finder.find(cell) is not None for cell in table.column(column)]

    nearby = sorted({*free[:_EDGE_COLUMNS], *free[-_EDGE_COLUMNS:]})
    with_suffixes = [column for column in nearby if mostly(list(map(is_media, table.column(column))))]
    are_tags = are_flags(cell for column in numeric[: 2 * _WIDE] for cell in table.column(column))
    values = 0 if are_tags else len(numeric)
    if values > _WIDE:
        return next((column for column in with_suffixes if any(found(column))), None)
    if with_suffixes:
        return named if named in with_suffixes else with_suffixes[0]
    if named is not None and (values <= _FEW_VALUES or any(found(named))):
        return named
    is_series = len(headings.series([table.heading(column) for column in numeric])) > _FEW_VALUES
    if values > _FEW_VALUES and (is_series or table.header is None):
        return None
    # One file may have several rows, but a column of a few words is not one of files.
    varied = [
        column for column in nearby if _MOST_ROWS_A_FILE * len(set(table.column(column))) > len(table.head)
    ]
    varied.sort(key=lambda column: not headings.is_identifier(table.heading(column)))
    return next((column for column in varied if mostly(found(column))), None)
