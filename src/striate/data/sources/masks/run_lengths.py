"""Kaggle's tables of masks: each row has a picture's name, some run lengths and perhaps a class."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from striate.data.annotation import objects
from striate.data.boxes import class_name
from striate.data.labels import whole_number
from striate.data.masks import Reading
from striate.data.names import is_media, split_of
from striate.data.outlines import Outline, Outlines, RunLengths
from striate.data.samples import Dataset, Hints, Samples
from striate.data.schema import Schema
from striate.data.sources.tables import headings
from striate.data.sources.tables.cells import is_missing
from striate.data.sources.tables.file_column import Finder
from striate.data.sources.tables.table import Table
from striate.errors import StriateError

_SURE_HEADINGS = ("encodedpixels", "rle", "rlemask", "maskrle")  # under these, the first rows may be empty
_RUN_HEADINGS = (*_SURE_HEADINGS, "encoding", "segmentation", "annotation", "mask")
_CLASS_HEADINGS = ("classid", "class", "classname", "label", "category", "categoryid", "celltype", "organ")
_JOINED_HEADINGS = ("imageidclassid", "imagelabel")  # their cells are like `0002cc93b.jpg_1`
_PICTURE_HEADINGS = (*_JOINED_HEADINGS, "imageid", "img", *headings.FILES, "id")
_UNNAMED_CLASS = "foreground"
_NO_RUNS = "-1"


class Columns(NamedTuple):
    picture: int
    runs: int
    kind: int | None  # the class


def find_columns(table: Table, hints: Hints) -> Columns | None:
    places = {headings.bare(heading): place for place, heading in enumerate(table.header or [])}

    def first_of(names: tuple[str, ...]) -> int | None:
        return next((places[name] for name in names if name in places), None)

    picture, runs = first_of(_PICTURE_HEADINGS), first_of(_RUN_HEADINGS)
    if picture is None or runs is None:
        return None
    if first_of(_SURE_HEADINGS) is None and not any(map(_are_runs, table.column(runs))):
        return None
    if not hints.labels:
        return Columns(picture, runs, first_of(_CLASS_HEADINGS))
    kind = places.get(headings.bare(hints.labels[0]))
    if kind is None and hints.task:
        raise StriateError(f"there is no column {hints.labels[0]!r} to take the classes from")
    return Columns(picture, runs, kind) if hints.task else None  # a label alone asks for whole samples


def _are_runs(cell: str) -> bool:
    numbers = cell.split()
    return len(numbers) > 1 and all(map(str.isdecimal, numbers))


def read_table(table: Table, hints: Hints, root: Path) -> Dataset | None:
    """The rows are objects if a picture has several of one class. Otherwise each is all of its class."""
    columns = find_columns(table, hints)
    if columns is None:
        return None
    by_picture = _outlines(table, columns)
    rows_a_class = (Counter(outline.name for outline in some) for some in by_picture.values())
    are_objects = any(count > 1 for counts in rows_a_class for count in counts.values())
    reading = Reading(hints.masks or ("objects" if are_objects else "classes"))

    finder = Finder(root, split_of(table.path.stem) if table.path else None)
    items = [finder.find(name) or StriateError("No such file") for name in by_picture]
    labels = objects(Outlines(tuple(some), reading=reading) for some in by_picture.values())
    samples = Samples(items, labels if any(by_picture.values()) else None, list(by_picture))
    notes = [*table.notes, f"masks are from the run lengths in {table.name(columns.runs)}"]
    return Dataset({"train": samples}, notes, Schema(), "masks")


def _outlines(table: Table, columns: Columns) -> dict[str, list[Outline]]:
    """By the pictures' names. A row with no runs lists a picture that may hold nothing."""
    has_class_in_name = headings.bare(table.heading(columns.picture)) in _JOINED_HEADINGS
    found: dict[str, list[Outline]] = defaultdict(list)
    for line, cells in table.text_rows().items():
        name, runs = cells[columns.picture], cells[columns.runs]
        kind = _UNNAMED_CLASS if columns.kind is None else cells[columns.kind]
        if has_class_in_name and not is_media(name):
            name, _, kind = name.rpartition("_")
        if not name:
            raise StriateError(f"line {line} names no picture")
        outlines = found[name]
        if is_missing(runs) or runs == _NO_RUNS:
            continue
        if is_missing(kind):
            raise StriateError(f"line {line} has run lengths, but no class")
        number = whole_number(kind)  # a column with gaps is saved as 1.0, 2.0 and so on
        outlines.append(Outline(class_name(kind if number is None else number), RunLengths(runs)))
    return found
