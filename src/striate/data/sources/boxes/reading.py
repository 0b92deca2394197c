"""The way in for boxes: tell the layout of a folder, a file or a table. Each gives None for other data."""

from pathlib import Path, PurePosixPath

from striate.data.boxes import Box, Boxes
from striate.data.names import is_media, suffix
from striate.data.samples import Dataset, Hints
from striate.data.sources.boxes import coco, sidecars, tables, yolo
from striate.data.sources.boxes.marked import Marked, as_dataset
from striate.data.sources.folders import Entry
from striate.data.sources.marked_tables import read_marked_tables
from striate.data.sources.tables.table import Table
from striate.errors import StriateError
from striate.text import excerpt


def read_folder(root: Path, files: list[Entry], hints: Hints) -> Dataset | None:
    if not _are_wanted(hints) or not any(is_media(entry[-1]) for entry in files):
        return None
    dataset = sidecars.read_folder(root, files, takes_outlines=hints.wanted == "boxes")
    dataset = dataset or _of_coco(coco.read_folder(root, files), hints)
    if dataset is None:  # beside class folders, a table is a by-product
        dataset = read_marked_tables(root, files, hints, tables.find_columns, read_table)
        return None if dataset and hints.task is None and _has_class_folders(dataset) else dataset
    if hints.task is None and _has_class_folders(dataset):
        raise StriateError(
            "the pictures lie in a folder for each class, and have boxes too; "
            "give --task classify for one label a picture, or --task detect for a box around each object"
        )
    return dataset


def read_file(path: Path, hints: Hints) -> Dataset | None:
    if not _are_wanted(hints):
        return None
    if suffix(path.name) == ".json":
        return _of_coco(coco.read_file(path), hints)
    if not yolo.is_config(path.name):
        return None
    if dataset := sidecars.read_config(path):
        return dataset
    raise StriateError(f"{path.name}: it must give the classes' `names`, and `train` pictures that are here")


def read_table(table: Table, hints: Hints, root: Path) -> Dataset | None:
    columns = tables.find_columns(table, hints) if _are_wanted(hints) and not hints.labels_given else None
    return tables.read_table(table, columns, hints, root) if columns else None


def _are_wanted(hints: Hints) -> bool:
    return hints.wanted == "boxes" or not (hints.task or hints.wanted)


def _has_class_folders(dataset: Dataset) -> bool:
    """Whether each folder's boxes are all of one class, which no other folder's are."""
    samples = next(iter(dataset.splits.values()))
    if samples.labels is None:
        return False
    folders = [PurePosixPath(samples.name(row)).parent for row in range(len(samples))]
    pairs = {
        (folder, box.name)
        for folder, label in zip(folders, samples.labels, strict=True)
        for box in label.boxes
    }
    with_boxes, classes = {folder for folder, _ in pairs}, {name for _, name in pairs}
    return len(pairs) > 1 and len(pairs) == len(with_boxes) == len(classes)


def _of_coco(splits: coco.Splits, hints: Hints) -> Dataset | None:
    objects = [each for pictures in splits.values() for picture in pictures for each in picture.objects]
    if not any(each.bbox for each in objects):
        return None
    if hints.task is None and coco.has_outlines(splits):
        raise StriateError(
            "COCO's file gives both boxes and outlines; "
            "give --task detect for a box around each object, or --task segment for a mask"
        )
    marked = {}
    for split, pictures in splits.items():
        is_labelled = any(picture.objects for picture in pictures)
        marked[split] = [
            _marked(each) if is_labelled else Marked(each.item, each.name, None) for each in pictures
        ]
    return as_dataset(marked, ["boxes are in COCO's layout"])


def _marked(picture: coco.Picture) -> Marked:
    try:
        return Marked(picture.item, picture.name, Boxes.of(map(_box, picture.objects), picture.size))
    except StriateError as error:
        return Marked.unreadable(picture.name, error)


def _box(record: coco.Object) -> Box:
    try:
        left, top, width, height = map(float, record.bbox)
    except (TypeError, ValueError, OverflowError):
        raise StriateError(f"a bbox must be four numbers, not {excerpt(record.bbox)}") from None
    corners = left, top, left + width, top + height
    return Box.checked(record.name, corners, "crowd" if record.is_crowd else "plain")
