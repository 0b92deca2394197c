"""A table with a row for each box: its picture, its class and four numbers, under the usual headings."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from striate.data.boxes import FRACTIONS, LARGEST_FRACTION, Box, Boxes, Kind
from striate.data.names import is_media, split_of, split_of_folder
from striate.data.samples import Dataset, Hints, Shape, naming_errors
from striate.data.schema import NO_GROUPS, Schema
from striate.data.sources.boxes.marked import UNNAMED_CLASS, Marked, as_dataset, top_of
from striate.data.sources.groups import from_cells
from striate.data.sources.tables import headings
from striate.data.sources.tables.cells import flag, is_missing, is_number, number, plain
from striate.data.sources.tables.file_column import Finder
from striate.data.sources.tables.split_column import headed_split_column, split_of_row
from striate.data.sources.tables.table import Table
from striate.errors import StriateError
from striate.text import listed

# Headings as `headings.bare` spells them, without a prefix such as `bbox`. In each list, earlier ones win.
_SIZES = (("w", "h"), ("width", "height"))
_STARTS = (("xmin", "ymin"), ("minx", "miny"), ("x1", "y1"), ("left", "top"), ("x", "y"))
_CENTRES = (
    ("xcenter", "ycenter"),
    ("centerx", "centery"),
    ("xcentre", "ycentre"),
    ("cx", "cy"),
    ("xc", "yc"),
)
_FORMS: dict[str, Sequence[tuple[str, ...]]] = {
    "corners": [
        ("xmin", "ymin", "xmax", "ymax"),
        ("minx", "miny", "maxx", "maxy"),
        ("x1", "y1", "x2", "y2"),
        ("x0", "y0", "x1", "y1"),
        ("left", "top", "right", "bottom"),
        ("xtl", "ytl", "xbr", "ybr"),
    ],
    "centre and size": [(*centre, *size) for size in _SIZES for centre in _CENTRES],
    "corner and size": [*((*start, *size) for size in _SIZES for start in _STARTS), ("bbox",)],
}
_PREFIX = re.compile(r"(bbox|box|roi|bb)(?=.)")
_FILES = (
    *headings.FILES,
    "imagefile",
    "imagefilename",
    "imgpath",
    "imgname",
    "imageid",
    "frame",
    "input",
    "id",
)
_CLASSES = ("classname", "labelname", "categoryname", *headings.LABELS[:-1], "name", "categoryid", "type")
_KINDS: dict[str, Kind] = {"iscrowd": "crowd", "isgroupof": "crowd", "difficult": "difficult"}
_PICTURE_SIZES = (("imageheight", "imagewidth"), ("imgheight", "imgwidth"), ("height", "width"))
_WIDEST = 32  # columns; a wider table holds the values themselves
_MOST_SIDE_DIGITS = 9
_BARE_WIDTH = 6  # RetinaNet's rows have no header: a file, four corners and a class


@dataclass(frozen=True)
class Columns:
    file: int
    form: str
    numbers: tuple[int, ...]  # four columns, or one whose cells hold all four
    label: int | None = None  # where there is a header, it is looked for only once the table is read


def find_columns(table: Table, hints: Hints) -> Columns | None:
    """None if the table is not one of boxes."""
    if table.width > _WIDEST:
        return None
    if table.header is None:
        return Columns(0, "corners", (1, 2, 3, 4), 5) if _is_bare_row(table.head[0]) else None
    places = _places(table)
    # `bbox_width` is the box's, where a plain `width` is the picture's.
    prefixed = {_PREFIX.sub("", name, 1): place for name, place in places.items() if _PREFIX.match(name)}
    short = places | prefixed
    forms = [(form, names) for form, sets in _FORMS.items() for names in sets if {*names} <= short.keys()]
    with_suffixes = [place for place, cell in enumerate(table.head[0]) if is_media(cell)]
    file = with_suffixes[0] if with_suffixes else _first(places, _FILES)
    if not forms or file is None:
        return None
    form, names = forms[0]
    numbers = tuple(short[name] for name in names)
    if not with_suffixes and table.heading(file).lower() in ("id", "frame") and hints.task is None:
        return None  # rows of measurements, whose headings only happen to be a box's
    return Columns(file, form, numbers)


def _is_bare_row(cells: list[str]) -> bool:
    if len(cells) != _BARE_WIDTH:
        return False
    file, *numbers, label = cells
    return is_media(file) and all(map(is_number, numbers)) and not is_number(label)


def _places(table: Table) -> dict[str, int]:
    return {headings.bare(heading): place for place, heading in enumerate(table.header or [])}


def _first(places: dict[str, int], names: Sequence[str]) -> int | None:
    return next((places[name] for name in names if name in places), None)


def _label_column(table: Table, columns: Columns, hints: Hints) -> int | None:
    taken = columns.file, *columns.numbers
    free = {name: place for name, place in _places(table).items() if place not in taken}
    wanted = hints.labels or (hints.schema.labels if hints.schema else ())
    if not wanted:
        usual = _first(free, _CLASSES)
        return _only_column_of_words(table, free, hints) if usual is None else usual
    if wanted[0].isdecimal() and 0 < int(wanted[0]) <= table.width:
        return int(wanted[0]) - 1
    if hints.labels and headings.bare(wanted[0]) not in free:
        raise StriateError(f"there is no column {wanted[0]!r} for the boxes' classes")
    return _first(free, [headings.bare(wanted[0]), *_CLASSES])


def _only_column_of_words(table: Table, free: dict[str, int], hints: Hints) -> int | None:
    """Such as `species`. Passing it over would make all the boxes one class."""
    others = *headings.ASIDES, *headings.SPLITS, *_FILES
    group = _group_column(free, hints)
    plain_columns = [place for name, place in free.items() if name not in others and place != group]
    of_words = [place for place in plain_columns if not all(map(is_number, table.column(place)))]
    if len(of_words) > 1:
        names = listed(list(map(table.name, of_words)))
        raise StriateError(f"the boxes' classes could be in {names}; choose with --label (label=)")
    return of_words[0] if of_words else None


def read_table(table: Table, columns: Columns, hints: Hints, root: Path) -> Dataset:
    """A row with no numbers says that its picture shows nothing. A picture with no row is not in the set."""
    if table.header is not None:
        columns = replace(columns, label=_label_column(table, columns, hints))
    places, rows = _places(table), table.text_rows()
    decimal = table.decimal_mark(columns.numbers) if len(columns.numbers) > 1 else "."
    boxes = {line: _box(cells, line, columns, places, decimal) for line, cells in rows.items()}
    largest = max((max(box.corners) for box in boxes.values() if box), default=0)
    group, split = _group_column(places, hints), headed_split_column(table, places)
    named_split = split_of(table.path.stem) if table.path else None
    near, far = Finder(root, named_split), Finder(top_of(root), named_split)

    lines_of = defaultdict(list)
    for line, cells in rows.items():
        lines_of[cells[columns.file]].append(line)
    firsts = [rows[lines[0]] for lines in lines_of.values()]
    groups = [None] * len(firsts) if group is None else from_cells([cells[group] for cells in firsts])
    splits: dict[str, list[Marked]] = defaultdict(list)
    for (written, lines), cells, own_group in zip(lines_of.items(), firsts, groups, strict=True):
        canvas = FRACTIONS if 0 < largest <= LARGEST_FRACTION else _stated_size(cells, columns, places)
        name = PureWindowsPath(written).name if PureWindowsPath(written).root else written
        with naming_errors(name):
            own = Boxes.of(filter(None, map(boxes.get, lines)), canvas)
        item = near.find(written) or far.find(written) or StriateError("No such file")
        marked = Marked(item, name, own, own_group)
        own_split = _split_of_file(item, root) if split is None else split_of_row(cells[split], "", lines[0])
        splits[own_split].append(marked)

    if len(splits) == 1:  # the data is undivided, whatever its folder is called
        splits = {"train": splits.popitem()[1]}
    numbers = listed([table.name(column) for column in columns.numbers])
    classes = "" if columns.label is None else f", and their classes from {table.name(columns.label)}"
    dataset = as_dataset(splits, [*table.notes, f"boxes are from {numbers}, as {columns.form}{classes}"])
    labels = (table.heading(columns.label),) if columns.label is not None and table.header else ()
    schema = Schema(labels=labels, group=None if group is None else table.heading(group))
    return replace(dataset, schema=schema)


def _box(cells: list[str], line: int, columns: Columns, places: dict[str, int], decimal: str) -> Box | None:
    texts = [cells[column] for column in columns.numbers]
    if len(texts) == 1:
        texts = re.findall(r"[^\s,;()\[\]]+", texts[0])
    if all(map(is_missing, texts)):
        return None
    values = [number(text, line, decimal) for text in texts]
    with naming_errors(f"line {line}"):
        if len(values) != 4:
            raise StriateError(f"a box must be four numbers, but there are {len(values)}")
        kinds = [kind for name, kind in _KINDS.items() if name in places and flag(cells[places[name]]) == 1]
        name = UNNAMED_CLASS if columns.label is None else cells[columns.label]
        return Box.checked(name, _corners(values, columns.form), kinds[0] if kinds else "plain")


def _corners(values: list[float], form: str) -> list[float]:
    if form == "corners":
        return values
    x, y, width, height = values
    if form == "centre and size":
        x, y = x - width / 2, y - height / 2
    return [x, y, x + width, y + height]


def _stated_size(cells: list[str], columns: Columns, places: dict[str, int]) -> Shape | None:
    for names in _PICTURE_SIZES:
        if all(name in places and places[name] not in columns.numbers for name in names):
            texts = [plain(cells[places[name]]) for name in names]
            if all(text.isdecimal() and len(text) <= _MOST_SIDE_DIGITS and int(text) > 1 for text in texts):
                return tuple(map(int, texts))
    return None


def _group_column(places: dict[str, int], hints: Hints) -> int | None:
    wanted = hints.group or (hints.schema and hints.schema.group)
    if wanted:
        return None if wanted == NO_GROUPS else places.get(headings.bare(wanted))
    ranks = {place: rank for name, place in places.items() if (rank := headings.group_rank(name)) is not None}
    return min(ranks, key=ranks.__getitem__, default=None)


def _split_of_file(item: Path | StriateError, root: Path) -> str:
    folders = (
        item.relative_to(root).parts[:-1] if isinstance(item, Path) and item.is_relative_to(root) else ()
    )
    return next(filter(None, map(split_of_folder, folders)), "train")
