"""What the readers of boxes share: a picture with its boxes, and such pictures as a data set."""

from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from striate.data.annotation import objects
from striate.data.boxes import Boxes
from striate.data.names import SPLITS, valid_text
from striate.data.samples import Dataset, Samples
from striate.errors import StriateError
from striate.text import counted

UNNAMED_CLASS = "object"
MOST_BYTES = 1 << 24  # of one picture's file of boxes, or of a list of classes or pictures

_FOLDERS_OF_LABELS = ("annotations", "annotation", "labels", "data", "csv", "json", "meta", "metadata")


class Marked(NamedTuple):
    item: Path | StriateError
    name: str
    boxes: Boxes | None  # None if nothing says what it shows
    group: object = None

    @classmethod
    def unreadable(cls, name: str, error: StriateError) -> "Marked":
        return cls(error, name, Boxes())


def as_dataset(splits: Mapping[str, Iterable[Marked]], notes: list[str]) -> Dataset:
    """In order of the pictures' own names, so that every layout of one set gives the same samples."""
    in_order = {split: sorted(splits[split], key=_own_name) for split in SPLITS if split in splits}
    samples = {split: _samples(marked) for split, marked in in_order.items() if marked}
    if not samples:
        raise StriateError("there are boxes, but none of their pictures was found")
    return Dataset(samples, notes, label_kind="boxes")


def _own_name(marked: Marked) -> tuple[str, str]:
    return valid_text(PurePosixPath(marked.name).name), marked.name


def _samples(marked: list[Marked]) -> Samples:
    is_labelled = any(each.boxes is not None for each in marked)
    labels = objects([each.boxes or Boxes() for each in marked]) if is_labelled else None
    groups = None if marked[0].group is None else np.array([each.group for each in marked])
    return Samples([each.item for each in marked], labels, [each.name for each in marked], groups)


def settle_unmarked(splits: dict[str, list[Marked]], notes: list[str], *, are_listed: bool) -> None:
    """Most tools write no file for a picture with no objects. But nor do they for one not yet looked at.

    So a picture with no file shows nothing if the user listed it, or if most of its split have files.
    """
    for split, marked in splits.items():
        with_files = [each for each in marked if each.boxes is not None]
        lacking = len(marked) - len(with_files)
        if not lacking or not with_files:
            continue
        pictures = f"{counted(lacking, 'picture')} with no file of boxes"
        if are_listed or lacking <= len(with_files):
            notes.append(f"{split}: {pictures}, taken to show no objects")
        else:
            splits[split] = with_files
            notes.append(f"{split}: left out {pictures}; an empty file says that one shows no objects")


def top_of(folder: Path) -> Path:
    """Where a file's pictures may lie: below its folder, or beside that if it is only for such files."""
    is_aside = folder.absolute().name.lower() in _FOLDERS_OF_LABELS
    return folder.absolute().parent if is_aside else folder


def small_file(path: Path) -> bytes:
    if path.stat().st_size > MOST_BYTES:
        raise StriateError("it is larger than the limit of 16 MiB")
    return path.read_bytes()


def lines_of(path: Path) -> list[str]:
    return small_file(path).decode("utf-8-sig").splitlines()
