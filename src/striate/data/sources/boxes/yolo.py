"""YOLO's layout: a text file a picture, with the classes and the splits in `data.yaml` or a list of names."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from striate.data.boxes import FRACTIONS, LARGEST_FRACTION, Box, Boxes
from striate.data.names import is_media, split_of, suffix
from striate.data.samples import naming_errors
from striate.data.sources.boxes.marked import lines_of
from striate.data.sources.folders import walk
from striate.errors import StriateError
from striate.text import counted, excerpt

YAML_SUFFIXES = (".yaml", ".yml")
NAME_LISTS = ("classes.txt", "classes.names", "obj.names", "_darknet.labels", "labels.txt", "names.txt")

_MOST_YAML_BYTES = 1 << 20
_SPLIT_KEYS = {"train": "train", "val": "validation", "valid": "validation", "test": "test"}
_FEWEST_POLYGON_NUMBERS = 6


@dataclass(frozen=True)
class Config:
    """What `data.yaml` says."""

    path: Path
    names: dict[str, str]  # by the class's number
    places: dict[str, list[str]]  # each split's folders or lists of pictures, as written
    top: str  # the folder from which they are written
    has_keypoints: bool


def read_config(path: Path) -> Config | None:
    """None if it is other YAML."""
    import yaml  # slow to import

    with naming_errors(path.name):
        if path.stat().st_size > _MOST_YAML_BYTES:
            raise StriateError("it is larger than the limit of 1 MiB")
        content = path.read_bytes()
        try:
            # This loader makes only texts, lists and dicts: it runs nothing, and a class `no` stays a word.
            document = yaml.load(content, yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            if b"names" not in content:
                return None
            raise StriateError(f"not YAML, or damaged ({excerpt(error)})") from None
        if not isinstance(document, dict) or not ("names" in document or "nc" in document):
            return None
        keys = [key for key in _SPLIT_KEYS if document.get(key)]
        places = {_SPLIT_KEYS[key]: _texts(document[key], key) for key in keys}
        top = _texts(document.get("path") or ".", "path")[0]
        return Config(path, _names(document.get("names") or []), places, top, "kpt_shape" in document)


def _texts(value: Any, key: str) -> list[str]:
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(each, str) for each in values):
        raise StriateError(f"its `{key}` must be a text, or a list of them")
    return values


def _names(value: Any) -> dict[str, str]:
    if isinstance(value, dict):
        return dict(zip(value, _texts(list(value.values()), "names"), strict=True))
    return {str(number): name for number, name in enumerate(_texts(value, "names"))}


def read_names(path: Path) -> dict[str, str]:
    """One a line, in the order of their numbers."""
    with naming_errors(path.name):
        return {str(number): name for number, name in enumerate(filter(str.strip, lines_of(path)))}


def pictures_of(config: Config, notes: list[str]) -> dict[str, list[Path]]:
    """Each split's pictures. Empty if the training pictures are not where the file says, or near it."""
    splits: dict[str, list[Path]] = {}
    for split, places in config.places.items():
        found = [_located(place, config) for place in places]
        pictures = [picture for place in filter(None, found) for picture in _pictures_at(place, config)]
        if None in found and (pictures or split != "train"):
            notes.append(f"{split}: {config.path.name} names {places[found.index(None)]}, which is not here")
        if pictures and pictures in splits.values():
            notes.append(f"{split}: passed over, since {config.path.name} gives it another split's pictures")
        elif pictures:
            splits[split] = list(dict.fromkeys(pictures))
    return splits if "train" in splits else {}


def _located(written: str, config: Config) -> Path | None:
    """A path from another machine, or Roboflow's `../train/images`, ends in the path below the file."""
    folder = config.path.parent
    below_top = Path(os.path.normpath(folder / config.top / written.replace("\\", "/")))
    endings = list(_endings(written, folder))
    leads_elsewhere = written.startswith("..") or PureWindowsPath(written).root
    candidates = [*endings, below_top] if leads_elsewhere else [below_top, *endings]
    return next(filter(os.path.exists, candidates), None)


def _endings(written: str, folder: Path) -> Iterator[Path]:
    """The longest first. Each keeps the word that names the split, if there is one."""
    windows = PureWindowsPath(written)
    parts = [part for part in windows.parts if part not in ("..", windows.anchor)]
    named = [place for place, part in enumerate(parts) if split_of(part)]
    for start in range(named[-1] + 1 if named else len(parts)):
        yield folder.joinpath(*parts[start:])


def _pictures_at(place: Path, config: Config) -> list[Path]:
    if place.is_dir():
        return [place.joinpath(*entry) for entry in walk(place).files if is_media(entry[-1])]
    with naming_errors(place.name):
        lines = [line.strip() for line in lines_of(place) if is_media(line.strip())]
    beside = [place.parent / line.replace("\\", "/") for line in lines]
    return [
        path if os.path.exists(path) else _located(line, config) or path  # noqa: PTH110 (Path.exists can raise)
        for line, path in zip(lines, beside, strict=True)
    ]


def label_path(picture: Path) -> Path | None:
    """Ultralytics' rule: the last `images` of the path becomes `labels`. Darknet's files lie beside."""
    parts = list(picture.absolute().with_suffix(".txt").parts)
    candidates = [Path(*parts)]
    if places := [place for place, part in enumerate(parts) if part == "images"]:
        parts[places[-1]] = "labels"
        candidates.insert(0, Path(*parts))
    return next(filter(os.path.isfile, candidates), None)


def is_config(name: str) -> bool:
    return suffix(name) in YAML_SUFFIXES


def read_boxes(path: Path, names: dict[str, str], *, has_keypoints: bool) -> Boxes:
    boxes = []
    for number, line in enumerate(lines_of(path), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            with naming_errors(f"line {number}"):
                boxes.append(_box(line, names, has_keypoints))
    return Boxes.of(boxes, FRACTIONS)


def cells_of(line: str) -> list[str]:
    """Between spaces, a comma inside a number is a decimal mark."""
    spaced = [cell.strip(",;").replace(",", ".") for cell in line.split()]
    return spaced if len(spaced) > 1 else line.strip().split(",")


def _box(line: str, names: dict[str, str], has_keypoints: bool) -> Box:
    """The class, and then the centre and the size; or the points of an outline."""
    try:
        number, *values = map(float, cells_of(line))
        x, y, width, height = values[:4]
    except ValueError:
        raise StriateError(f"expected a class and four numbers, not {excerpt(line[:60])!r}") from None
    if len(values) >= _FEWEST_POLYGON_NUMBERS and not has_keypoints:
        corners = [min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])]
    else:
        corners = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    if max(corners) > LARGEST_FRACTION:
        raise StriateError(
            "YOLO's numbers must be fractions of the picture's sides, and these look like pixels"
        )
    if not number.is_integer() or number < 0:
        raise StriateError(f"the class must be a whole number from 0, not {number:g}")
    if names and str(int(number)) not in names:
        raise StriateError(
            f"there is no class {number:g} among the {counted(len(names), 'name')}, counted from 0"
        )
    return Box.checked(names.get(str(int(number)), int(number)), corners)
