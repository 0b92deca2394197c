"""Among a folder's tables, those that mark where things are in its pictures."""

from collections.abc import Callable
from pathlib import Path

from striate.data.names import TABLE_SUFFIXES, is_media, suffix
from striate.data.samples import Dataset, Hints, naming_errors
from striate.data.sources.data_files import find_data_files, read_data_files
from striate.data.sources.folders import Entry
from striate.data.sources.tables.delimited import DelimitedTable
from striate.data.sources.tables.table import Table
from striate.errors import StriateError

_MOST_TABLES = 12


def read_marked_tables(
    root: Path,
    files: list[Entry],
    hints: Hints,
    find_columns: Callable[[Table, Hints], object],
    read_table: Callable[[Table, Hints, Path], Dataset | None],
) -> Dataset | None:
    """Beside the tables that have the columns there may be others, of classes or of unlabelled pictures."""

    def has_columns(entry: Entry) -> bool:
        try:
            return find_columns(DelimitedTable(root.joinpath(*entry)), hints) is not None
        except (StriateError, UnicodeError, OSError):
            return False

    def read(path: Path, own_hints: Hints, top: Path) -> Dataset:
        with naming_errors(path.name):
            dataset = read_table(DelimitedTable(path), own_hints, top)
        assert dataset is not None
        return dataset

    if not any(is_media(entry[-1]) for entry in files):
        return None
    candidates = [entry for entry in find_data_files(files) if suffix(entry[-1]) in TABLE_SUFFIXES]
    entries = list(filter(has_columns, candidates[:_MOST_TABLES]))
    return read_data_files(root, entries, hints, read) if entries else None
