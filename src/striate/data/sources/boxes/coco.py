"""COCO's JSON: one file a split, which lists pictures, categories, and objects with a box or an outline."""

import json
import re
from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from striate.data.names import SPLITS, split_of, suffix
from striate.data.samples import Shape, naming_errors
from striate.data.sources.boxes.marked import top_of
from striate.data.sources.folders import Entry, shown, stem
from striate.data.sources.tables.file_column import Finder
from striate.errors import StriateError
from striate.text import excerpt, listed

MOST_BYTES = 1 << 30  # COCO's own largest file has 450 MiB
_PEEK_BYTES = 1 << 16
_PEEKED_FILES = 40
_OBJECT_KEY = re.compile(rb'"(bbox|segmentation|category_id)"\s*:')
_LIST_KEY = re.compile(rb'"(images|annotations|categories)"\s*:\s*\[')
_OTHER_JOBS = ("keypoints", "captions", "panoptic", "stuff", "image_info")  # COCO's files beside `instances`
_CORNERS_OF_A_BOX = 4


class Object(NamedTuple):
    name: str  # of its category
    bbox: Any  # left, top, width and height, unchecked
    segmentation: Any  # polygons or run lengths, unchecked
    is_crowd: bool


class Picture(NamedTuple):
    item: Path | StriateError
    name: str
    size: Shape | None  # the height and width that the file states
    objects: list[Object]


Splits = dict[str, list[Picture]]


def read_folder(root: Path, files: list[Entry]) -> Splits:
    """Empty if the folder has no such file. Several files of one split are joined."""
    candidates = [entry for entry in files if suffix(entry[-1]) == ".json"]
    candidates.sort(key=lambda entry: (_split_of(entry) is None, len(entry)))
    if not any(is_coco(root.joinpath(*entry)) for entry in candidates[:_PEEKED_FILES]):
        return {}
    entries = [entry for entry in candidates if is_coco(root.joinpath(*entry))]
    entries = [entry for entry in entries if not any(job in entry[-1] for job in _OTHER_JOBS)] or entries
    has_training_file = any(_split_of(entry) == "train" for entry in entries)
    spare = [entry for entry in entries if has_training_file and _split_of(entry) is None]
    splits: Splits = defaultdict(list)
    sources: dict[tuple[str, Path], Entry] = {}
    for entry in [entry for entry in entries if entry not in spare]:
        split = _split_of(entry) or "train"
        for picture in _read(root.joinpath(*entry), root, split):
            splits[split].append(picture)
            if isinstance(picture.item, Path) and sources.setdefault((split, picture.item), entry) != entry:
                both = listed([shown(sources[split, picture.item]), shown(entry)])
                raise StriateError(f"several files describe the same pictures ({both}); give the one to read")
    known = {item for _, item in sources}
    for entry in spare:  # such a file mostly holds the whole set, from before it was divided
        items = (picture.item for picture in _read(root.joinpath(*entry), root, "train"))
        if any(isinstance(item, Path) and item not in known for item in items):
            raise StriateError(
                f"{shown(entry)} has pictures that no split's file has; put train, val or test in its name"
            )
    return {split: splits[split] for split in SPLITS if split in splits}


def read_file(path: Path) -> Splits:
    """Empty if it is other JSON."""
    if not is_coco(path):
        return {}
    path = path.absolute()
    split = _split_of(path.parts[-2:]) or "train"
    return {"train": _read(path, top_of(path.parent), split)}


def is_coco(path: Path) -> bool:
    """By its start, middle and end alone."""
    try:
        size = path.stat().st_size
        with path.open("rb") as file:
            pieces = []
            for start in (0, size // 2, max(0, size - _PEEK_BYTES)):
                file.seek(start)
                pieces.append(file.read(_PEEK_BYTES))
    except OSError:
        return False
    sample = b"\n".join(pieces)
    has_objects = _OBJECT_KEY.search(sample) or b'"categories"' in sample
    return bool(has_objects and _LIST_KEY.search(sample))


def has_outlines(splits: Splits) -> bool:
    """Some tools repeat each box as a polygon, which is no outline."""
    objects = (each for pictures in splits.values() for picture in pictures for each in picture.objects)
    return any(each.segmentation and not _is_rectangle(each.segmentation) for each in objects)


def _is_rectangle(polygons: Any) -> bool:
    try:
        (points,) = polygons
        return len(set(points[::2])) + len(set(points[1::2])) <= _CORNERS_OF_A_BOX
    except (TypeError, ValueError):
        return False


def _split_of(entry: Entry) -> str | None:
    """`instances_val2017.json`, or `valid/_annotations.coco.json`."""
    names = [stem(entry[-1]), *reversed(entry[:-1])]
    return next(filter(None, (split_of(re.sub(r"\d", " ", name)) for name in names)), None)


def _read(path: Path, root: Path, split: str) -> list[Picture]:
    with naming_errors(path.name):
        if path.stat().st_size > MOST_BYTES:
            raise StriateError("it is larger than the limit of 1 GiB")
        try:
            document = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise StriateError(f"not JSON, or damaged ({error})") from None
        try:
            return _pictures(document, [Finder(path.parent, split), Finder(root, split)])
        except KeyError as error:
            raise StriateError(f"it looks like COCO's JSON, but a record lacks {excerpt(error)}") from None
        except (AttributeError, TypeError, ValueError, OverflowError) as error:
            raise StriateError(f"it looks like COCO's JSON, but is not ({excerpt(error)})") from None


def _pictures(document: dict[str, Any], finders: list[Finder]) -> list[Picture]:
    """Some tools write an id as a number in one list and as text in another."""
    names = {str(category["id"]): _name(category) for category in document.get("categories", [])}
    pictures: dict[str, Picture] = {}
    for image in document["images"]:
        if str(image["id"]) in pictures:
            raise StriateError(f"two images have the id {excerpt(image['id'])}")
        pictures[str(image["id"])] = _picture(image, finders)
    for record in document.get("annotations", []):
        image, category = str(record["image_id"]), str(record["category_id"])
        if image not in pictures:
            raise StriateError(f"an annotation is of the image {excerpt(image)}, which is not listed")
        if names and category not in names:
            raise StriateError(f"an annotation is of the category {excerpt(category)}, which is not listed")
        is_crowd = bool(int(record.get("iscrowd") or 0))
        found = Object(
            names.get(category, category), record.get("bbox"), record.get("segmentation"), is_crowd
        )
        pictures[image].objects.append(found)
    return list(pictures.values())


def _name(category: dict[str, Any]) -> str:
    if category["name"] is None:
        raise StriateError(f"the category {excerpt(category['id'])} has no name")
    return str(category["name"])


def _picture(image: dict[str, Any], finders: list[Finder]) -> Picture:
    written = str(image["file_name"])
    name = PureWindowsPath(written).name
    found = (finder.find(cell) for cell in (written, name) for finder in finders)
    item = next(filter(None, found), None) or StriateError("No such file")
    size = round(float(image.get("height") or 0)), round(float(image.get("width") or 0))
    is_elsewhere = PureWindowsPath(written).root or written.startswith("..")
    return Picture(item, name if is_elsewhere else written, size if min(size) > 0 else None, [])
