"""Which of a table's first rows is its header, and where the data starts."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from striate.data.names import is_media
from striate.data.sources.tables.cells import is_missing, is_number
from striate.data.sources.tables.headings import is_known_heading, key
from striate.errors import StriateError
from striate.text import listed

Cells = list[str]

_MOST_TITLE_ROWS = 30
_SHORTEST_COUNT = 4  # 1, 2, 3 may well be data
_EDGE_COLUMNS = 32  # of a wide table, only so many at each end are looked at
_SHORTEST_AXIS = 8  # fewer numbers may rise evenly by chance
_STEADY_STEPS = 0.9
_FEWEST_ROWS_UNDER_AXIS = 5  # to show that the samples themselves are no such ramps


class Top(NamedTuple):
    header: Cells | None
    first_row: int  # of data
    width: int
    notes: list[str]


def find_header(rows: list[Cells], known: Sequence[str] = ()) -> Top:
    """Above the data may stand a title, a row of group names, the header, and a row of units.

    A row with the `known` headings of a model's training data is no data, though they may all be numbers.
    """
    full_width = _commonest([len(cells) for cells in rows])
    rows = [_trimmed(cells) for cells in rows]
    width = _commonest([len(cells) for cells in rows])
    near_top = range(min(len(rows), _MOST_TITLE_ROWS))
    first = next((n for n in near_top if _is_data(rows, n, width) and not _is_known(rows, n, known)), None)
    if first is None:
        raise StriateError("the table has a header but no rows")
    above = [_uncommented(cells) for cells in rows[:first]]
    header = max(
        (cells for cells in above if len(cells) >= width),
        key=lambda cells: (any(map(is_known_heading, _edges(cells))), len(set(cells))),
        default=None,
    )
    if header is None and above and _lacks_row_names(above[-1], rows[first:], width):
        header = above[-1] = ["", *above[-1]]

    notes = [f"skipped the row {', '.join(cells)[:60]!r}" for cells in above if cells is not header][:3]
    if header is None:
        # Rows may end in empty cells, as shorter signals and samples with no tags do.
        return Top(None, first, max(len(cells) for cells in rows[first:] if len(cells) <= full_width), notes)
    if any(cell and is_number(cell) for cell in header[:3]):
        notes.append(f"took the row that starts {listed(header, 3)} for the header")
    return Top(header, first, len(header), notes)


def counts_up(cells: Cells) -> bool:
    """Whether these are the 0, 1, 2... that pandas writes for rows and columns with no names."""
    if len(cells) < _SHORTEST_COUNT or cells[0] not in ("0", "1"):
        return False
    return all(cell == str(number) for number, cell in enumerate(cells, int(cells[0])))


def _is_data(rows: list[Cells], index: int, width: int) -> bool:
    """Whether this row is a sample, and not a title, a header or units. The surest signs come first."""
    cells, edges = rows[index], _edges(rows[index])
    if cells[0].startswith("```") or counts_up(cells) or (not cells[0] and counts_up(cells[1:])):
        return False
    if any(map(is_media, edges)):
        return True
    below = [other for other in rows[index + 1 :] if other != cells]
    misfits = _misfits(cells, below[len(below) // 2 :])  # the last rows are surely data
    has_numbers = any(is_number(cell) and not is_missing(cell) for cell in edges)
    above = rows[index - 1] if index else []
    if len(above) >= width and any(map(is_known_heading, _edges(above))):
        return has_numbers or misfits < 2  # or else it is a row of units
    if cells[0].startswith("# "):
        return False
    if len(cells) < width:  # a title, unless it is a row of numbers that ends early
        return len(cells) > 2 and all(map(is_number, _edges(cells[1:]))) and not counts_up(cells[1:])
    if _has_heading(cells, below):
        return False
    if len(above) >= width and has_numbers:
        return True
    if len(below) >= _FEWEST_ROWS_UNDER_AXIS and _is_axis(cells) and not any(map(_is_axis, below)):
        return False
    # One stray word in a long row of numbers is a mistake in the data, unless it is where a label would be.
    is_slip = misfits == 1 and len(cells) > 3 and is_number(cells[0]) and is_number(cells[-1])
    return not misfits or is_slip


def _is_known(rows: list[Cells], index: int, known: Sequence[str]) -> bool:
    """Whether this is the first row to hold all these headings. Those that are words need no such help."""
    if not known or not is_number(known[0]):
        return False
    wanted = set(map(key, known))
    *above, own = (wanted.issubset(map(key, cells)) for cells in rows[: index + 1])
    return own and not any(above)


def _is_axis(cells: Cells) -> bool:
    """Whether its numbers go one way in steady steps, as the wavelengths above a table of spectra do."""
    if len(cells) > _EDGE_COLUMNS and not _is_axis(cells[:_EDGE_COLUMNS]):
        return False
    try:
        ticks = [float(cell.replace(",", ".")) for cell in cells if is_number(cell) and not is_missing(cell)]
    except ValueError:
        return False
    if len(ticks) < _SHORTEST_AXIS or not np.isfinite(ticks).all():
        return False
    steps = np.diff(ticks) * np.sign(ticks[-1] - ticks[0])
    # Rounding makes the steps of an axis uneven, and it may have gaps, but few are twice the last.
    is_steady = np.maximum(steps[1:], steps[:-1]) <= 2 * np.minimum(steps[1:], steps[:-1])
    return bool((steps > 0).all() and is_steady.mean() >= _STEADY_STEPS)


def _has_heading(cells: Cells, below: list[Cells]) -> bool:
    """A class may be called `image` or `target` too, but then it recurs."""
    return any(
        is_known_heading(cells[column])
        and all(other[column : column + 1] != [cells[column]] for other in below)
        for column in _edge_columns(cells)
    )


def _misfits(cells: Cells, below: list[Cells]) -> int:
    """How many cells are words above a column of numbers or of files."""
    count = 0
    for column in _edge_columns(cells):
        others = [other[column] for other in below if column < len(other) and other[column]]
        for kind in (is_number, is_media):
            if not kind(cells[column]) and 2 * sum(map(kind, others)) > len(others):
                count += 1
    return count


def _lacks_row_names(cells: Cells, data: list[Cells], width: int) -> bool:
    """R writes each row's name first, and no heading above it."""
    if len(cells) != width - 1:
        return False
    is_known = any(map(is_known_heading, _edges(cells)))
    names = [row[0] for row in data]
    if len(set(names)) == len(names):
        return is_known or len(cells) > 2
    if is_known:
        raise StriateError(f"the header has {len(cells):,} cells, but the rows have {width:,}")
    return False


def _uncommented(cells: Cells) -> Cells:
    """`np.savetxt` puts `# ` before the header."""
    if cells[0] == "#" and len(cells) > 1 and is_known_heading(cells[1]):
        return cells[1:]
    return [cells[0].removeprefix("# "), *cells[1:]]


def _trimmed(cells: Cells) -> Cells:
    end = len(cells)
    while end > 1 and not cells[end - 1]:
        end -= 1
    return cells[:end]


def _commonest(widths: list[int]) -> int:
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width))


def _edge_columns(cells: Cells) -> set[int]:
    columns = range(len(cells))
    return {*columns[:_EDGE_COLUMNS], *columns[-_EDGE_COLUMNS:]}


def _edges(cells: Cells) -> Cells:
    return [cells[column] for column in _edge_columns(cells)]
