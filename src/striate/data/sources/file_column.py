"""The file that a table's cell means, though the cell lacks the suffix or the folder, or differs in case."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path

from striate.data.names import folded, is_media, split_of
from striate.data.sources.folders import Entry, shown, walk
from striate.errors import StriateError
from striate.text import listed

_DEPTH = 4


class Finder:
    """Looks beside a table and a few folders below it."""

    def __init__(self, table: Path) -> None:
        self.root = table.parent
        self.split = split_of(table.stem) or "train"

    def find(self, cell: str) -> Path | None:
        parts = tuple(part for part in cell.replace("\\", "/").split("/") if part not in ("", "."))
        if not parts or len(cell) > 1024 or max(map(len, parts)) > 255:
            return None
        if (exact := self.root / cell.replace("\\", "/")).is_file() and is_media(cell):
            return exact
        wanted = tuple(map(folded, parts))
        found = self._index.get(wanted, [])
        # A path from another machine ends in the path below the table.
        for start in range(1, len(parts)):
            found = found or [e for e in self._index.get(wanted[start:], []) if len(e) == len(parts) - start]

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
        for entry in walk(self.root, _DEPTH, lenient=True):
            if is_media(entry[-1]):
                *folders, name = map(folded, entry)
                for start in range(len(entry)):
                    index[*folders[start:], name].append(entry)
                    index[*folders[start:], name.rpartition(".")[0]].append(entry)
        return index
