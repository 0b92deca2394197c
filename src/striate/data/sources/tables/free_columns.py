"""Looking up the columns of a table, and keeping track of those that have no part yet."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from striate.data.sources.tables import headings
from striate.data.sources.tables.cells import is_number
from striate.data.sources.tables.table import Table
from striate.errors import StriateError
from striate.text import listed

_LOOKED_AT = 5  # rows that decide whether a column holds numbers


class FreeColumns:
    """The columns that have no part yet."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._free = dict.fromkeys(range(table.width))
        self._keys = [headings.key(heading) for heading in table.header or []]

    @property
    def columns(self) -> list[int]:
        return list(self._free)

    @property
    def singles(self) -> list[int]:
        """The columns outside any numbered series such as `pixel0, pixel1`. They are few in any table."""
        return [column for column in self._outside_series if column in self._free]

    @property
    def numeric(self) -> list[int]:
        return [column for column in self._numeric if column in self._free]

    def take(self, column: int | None) -> int | None:
        """Mark the column as having its part, and return it."""
        if column is not None:
            self._free.pop(column, None)
        return column

    def take_all(self, columns: list[int]) -> list[int]:
        for column in columns:
            self.take(column)
        return columns

    def headed(self, choices: Sequence[str]) -> int | None:
        """The column with the earliest of these headings."""
        if self.table.header is None:
            return None
        found = {headings.bare(self.table.heading(column)): column for column in reversed(self.singles)}
        return next((found[choice] for choice in choices if choice in found), None)

    def chosen(self, wanted: str) -> int | None:
        """The column that the user named or numbered."""
        column = self.named(wanted)
        if column is None and headings.bare(wanted):
            column = self.headed([headings.bare(wanted)])
        if column is None and wanted.isdecimal() and 1 <= int(wanted) <= self.table.width:
            return int(wanted) - 1
        return column

    def named(self, name: str) -> int | None:
        return self.all_named([name])[0]

    def all_named(self, names: Sequence[str]) -> list[int | None]:
        """A name that comes twice finds its columns in order."""
        places = defaultdict(list)
        for column in reversed(self.columns if self._keys else []):
            places[self._keys[column]].append(column)
        found = (places[headings.key(name)] for name in names)
        return [columns.pop() if columns else None for columns in found]

    @cached_property
    def series(self) -> set[int]:
        return set(headings.series(self.table.header or []))

    @cached_property
    def _outside_series(self) -> list[int]:
        return [column for column in range(self.table.width) if column not in self.series]

    @cached_property
    def _numeric(self) -> list[int]:
        top = self.table.head[:_LOOKED_AT]
        return [
            column
            for column in range(self.table.width)
            if column in self.series or 2 * sum(is_number(row[column]) for row in top) > len(top)
        ]


def no_column(table: Table, name: str) -> StriateError:
    known = listed(table.header, 8) if table.header else f"numbered from 1 to {table.width}"
    return StriateError(f"there is no column {name!r}; the columns are {known}")
