"""Folders with a file of boxes for each picture: which file is whose, and which split each is in."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

from striate.data.boxes import Boxes
from striate.data.names import folded, is_media, split_of, suffix, words
from striate.data.samples import Dataset, naming_errors
from striate.data.sources.boxes import labelme, voc, yolo
from striate.data.sources.boxes.marked import Marked, as_dataset, settle_unmarked
from striate.data.sources.folders import Entry, shown, stem
from striate.data.sources.split_folders import divide
from striate.errors import StriateError
from striate.text import counted, listed

# What the start of a file of boxes holds, and that of any other file of its kind does not.
_SIGNS = {
    ".xml": re.compile(rb"<bndbox>"),
    # A line with a whole number and four more, perhaps after a byte-order mark
    ".txt": re.compile(rb"(?m)^(\xef\xbb\xbf)?[ \t]*\d+(\.0+)?([ \t,]+-?[\d.][\d.eE+-]*+){4}"),
    ".json": re.compile(rb'"shape_type"\s*:'),
}
_OUTLINE = re.compile(rb'"shape_type"\s*:\s*"(?!rectangle)')
_PEEK_BYTES = 1 << 14
_PEEKED_FILES = 50
_FOLDERS_ABOVE = 2  # `labels/val` and `valid/labels` lie so far below their `data.yaml`
_PLAIN_WORDS = "images image imgs img jpeg jpegimages photos labels label annotations annotation xml xmls txt"
_PLAIN_FOLDERS = frozenset(_PLAIN_WORDS.split())

ReadBoxes = Callable[[Path], Boxes]


def read_folder(root: Path, files: list[Entry], *, takes_outlines: bool) -> Dataset | None:
    """None if the pictures have no such files. LabelMe's outlines are another task's, unless asked for."""
    pictures = [entry for entry in files if is_media(entry[-1])]
    if not pictures:
        return None
    if files_of := recognised(root, files, pictures, ".xml"):
        return _read_voc(root, files, pictures, files_of)
    if files_of := recognised(root, files, pictures, ".txt"):
        return _read_yolo(root, files, pictures, files_of)
    files_of = recognised(root, files, pictures, ".json")
    if files_of and (takes_outlines or not any(map(_OUTLINE.search, _starts(list(files_of.values()))))):
        splits = _marked(root, _by_folder(pictures), files_of, labelme.read_boxes)
        return _dataset(splits, "LabelMe's", [], are_listed=False)
    return None


def read_config(path: Path) -> Dataset | None:
    """The set that a `data.yaml` describes, if its training pictures can be found."""
    config = yolo.read_config(path)
    return _read_configured(config, {}) if config else None


def recognised(root: Path, files: list[Entry], pictures: list[Entry], kind: str) -> dict[Entry, Path]:
    """Each picture's file of this kind, if those files do hold boxes."""
    files_of = _partners(root, [entry for entry in files if suffix(entry[-1]) == kind], pictures)
    if kind == ".txt" and not files_of and "images" in root.absolute().parts[-_FOLDERS_ABOVE:]:
        found = {picture: yolo.label_path(root.joinpath(*picture)) for picture in pictures}
        files_of = {picture: path for picture, path in found.items() if path}
    holds_boxes = any(_SIGNS[kind].search(start) for start in _starts(list(files_of.values())))
    return files_of if holds_boxes else {}


def _partners(root: Path, sidecars: list[Entry], pictures: list[Entry]) -> dict[Entry, Path]:
    """By name, as `a.txt` or `a.jpg.txt`. Where names repeat, `train/labels` belongs to `train/images`."""
    if not sidecars:
        return {}
    by_name = defaultdict(list)
    for entry in sidecars:
        by_name[folded(stem(entry[-1]))].append(entry)
    namesakes = defaultdict(set)
    for picture in pictures:
        namesakes[folded(stem(picture[-1]))].add(picture[:-1])
    files_of = {}
    for picture in pictures:
        name = folded(stem(picture[-1]))
        found = by_name.get(name) or by_name.get(folded(picture[-1]), [])
        if len(found) > 1 or len(namesakes[name]) > 1:
            found = [entry for entry in found if _telling(entry[:-1]) == _telling(picture[:-1])]
        if found:
            files_of[picture] = root.joinpath(*found[0])
    return files_of


@lru_cache(maxsize=1024)  # the same folders come again for each file
def _telling(folders: Entry) -> tuple[str, ...]:
    """The words of a path, but for those that only say what kind of file it holds."""
    return tuple(word for folder in folders for word in words(folder) if word not in _PLAIN_FOLDERS)


def _starts(paths: list[Path]) -> list[bytes]:
    """Of some of the files that are not empty."""
    starts: list[bytes] = []
    step = max(1, len(paths) // _PEEKED_FILES)
    for path in paths[::step] + paths:  # spread over the set, unless too many of those are empty
        try:
            with path.open("rb") as file:
                start = file.read(_PEEK_BYTES)
        except OSError:
            continue
        if start.strip():
            starts.append(start)
        if len(starts) == _PEEKED_FILES:
            break
    return starts


def _by_folder(pictures: list[Entry]) -> dict[str, list[Entry]]:
    return {split: [each.entry for each in placed] for split, placed in divide(pictures).items()}


def _read_voc(root: Path, files: list[Entry], pictures: list[Entry], files_of: dict[Entry, Path]) -> Dataset:
    """VOC's own download also has masks, under the names of their pictures."""
    pictures = [
        entry for entry in pictures if not any(part.startswith("Segmentation") for part in entry[:-1])
    ]
    lists, notes = voc.listed_splits(root, files), []
    by_split = defaultdict(list)
    unlisted = []
    for entry in pictures:
        if split := _listed_split(entry, lists):
            by_split[split].append(entry)
        else:
            unlisted.append(entry)
    if by_split and "train" not in by_split:  # only the held-out pictures are listed
        by_split["train"] = [entry for entry in unlisted if entry in files_of]
    elif by_split and unlisted:
        notes.append(f"left out {counted(len(unlisted), 'picture')} that ImageSets does not list")
    splits = _marked(root, by_split or _by_folder(pictures), files_of, voc.read_boxes)
    return _dataset(splits, "VOC's", notes, are_listed=bool(by_split))


def _listed_split(picture: Entry, lists: dict[tuple[Entry, str], str]) -> str | None:
    """By the lists in any folder above the picture, which may name it with or without its suffix."""
    for depth in range(len(picture)):
        for name in stem(picture[-1]), picture[-1]:
            if split := lists.get((picture[:depth], name)):
                return split
    return None


def _read_yolo(root: Path, files: list[Entry], pictures: list[Entry], files_of: dict[Entry, Path]) -> Dataset:
    above = list(root.absolute().parents)[:_FOLDERS_ABOVE] if _is_part_of_a_set(root) else []
    inside = [root.joinpath(*entry) for entry in sorted(files, key=len) if _may_name_classes(entry[-1])]
    outside = [path for folder in above for path in sorted(folder.iterdir()) if _may_name_classes(path.name)]
    config = _config([path for path in inside if yolo.is_config(path.name)])
    by_path = {root.joinpath(*entry): path for entry, path in files_of.items()}
    if config and (dataset := _read_configured(config, by_path)):
        return dataset
    config = config or _config([path for path in outside if yolo.is_config(path.name)])
    lists = [path for path in inside + outside if not yolo.is_config(path.name)]
    names, notes = config.names if config else {}, []
    if not names and lists:
        names = yolo.read_names(lists[0])
    elif not names:
        notes.append("the classes are called by their numbers, since no data.yaml or classes.txt names them")
    read = partial(yolo.read_boxes, names=names, has_keypoints=bool(config and config.has_keypoints))
    splits = _marked(root, _by_folder(pictures), files_of, read)
    return _dataset(splits, "YOLO's", notes, are_listed=config is not None)


def _is_part_of_a_set(root: Path) -> bool:
    name = root.absolute().name
    return name.lower() in _PLAIN_FOLDERS or split_of(name) is not None


def _may_name_classes(name: str) -> bool:
    return yolo.is_config(name) or name.lower() in yolo.NAME_LISTS or suffix(name) == ".names"


def _config(paths: list[Path]) -> yolo.Config | None:
    """`data.yaml` wins over any other."""
    usual = [path for path in paths[:_PEEKED_FILES] if path.stem.lower() in ("data", "dataset")]
    configs = list(filter(None, map(yolo.read_config, usual or paths[:_PEEKED_FILES])))
    if any(config.names != configs[0].names for config in configs):
        files = listed([shown(config.path.parts[-2:]) for config in configs])
        raise StriateError(f"{files} name different classes; give the one to read")
    return configs[0] if configs else None


def _read_configured(config: yolo.Config, files_of: dict[Path, Path]) -> Dataset | None:
    notes: list[str] = []
    read = partial(yolo.read_boxes, names=config.names, has_keypoints=config.has_keypoints)
    folder = config.path.parent
    splits = {}
    for split, paths in yolo.pictures_of(config, notes).items():
        names = [
            shown(path.relative_to(folder).parts if path.is_relative_to(folder) else path.parts[-2:])
            for path in paths
        ]
        splits[split] = [
            _one(path, name, yolo.label_path(path) or files_of.get(path), read)
            for path, name in zip(paths, names, strict=True)
        ]
    return _dataset(splits, "YOLO's", notes, are_listed=True) if splits else None


def _marked(
    root: Path, splits: dict[str, list[Entry]], files_of: dict[Entry, Path], read: ReadBoxes
) -> dict[str, list[Marked]]:
    return {
        split: [_one(root.joinpath(*entry), shown(entry), files_of.get(entry), read) for entry in entries]
        for split, entries in splits.items()
    }


def _one(picture: Path, name: str, sidecar: Path | None, read: ReadBoxes) -> Marked:
    """A faulty file of boxes makes its picture unreadable, as a damaged picture is."""
    if sidecar is None:
        return Marked(picture, name, None)
    try:
        with naming_errors(sidecar.name):
            return Marked(picture, name, read(sidecar))
    except StriateError as error:
        return Marked.unreadable(name, error)


def _dataset(splits: dict[str, list[Marked]], layout: str, notes: list[str], *, are_listed: bool) -> Dataset:
    notes = [f"boxes are in {layout} layout", *notes]
    settle_unmarked(splits, notes, are_listed=are_listed)
    return as_dataset(splits, notes)
