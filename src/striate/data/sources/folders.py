"""Folders of pictures or clips: one for each class, side by side or under train, validation and test."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from striate.data.names import SPLIT_WORDS, SPLITS, is_litter, is_media, split_of, valid_text
from striate.data.samples import Dataset, Samples
from striate.errors import StriateError
from striate.text import listed

Entry = tuple[str, ...]  # a file's path below the root, in parts


def walk(
    root: Path, depth: int = 32, *, lenient: bool = False, _above: frozenset[Path] = frozenset()
) -> Iterator[Entry]:
    """Every file but litter, in order of name. Links are followed, except back into a folder above.

    A lenient walk passes over the folders that it may not read.
    """
    real = root.resolve()
    if depth == 0 or real in _above or (lenient and not os.access(root, os.R_OK | os.X_OK)):
        return
    with os.scandir(root) as listing:
        entries = sorted((valid_text(entry.name), entry.name, entry.is_dir()) for entry in listing)
    for _, name, is_folder in entries:
        if is_litter(name):
            continue
        if is_folder:
            below = walk(root / name, depth - 1, lenient=lenient, _above=_above | {real})
            yield from ((name, *entry) for entry in below)
        else:
            yield (name,)


def read_media(root: Path, files: list[Entry]) -> Dataset:
    """Samples for the pictures and clips among `files`. Those in no class folder have no labels."""
    media = [entry for entry in files if is_media(entry[-1])]
    level = _unwrapped(media, 0)
    folders = _split_folders(media, level)
    splits, used = {}, set()
    for split, folder in folders.items():
        entries = media if folder is None else [entry for entry in media if entry[level] == folder]
        inner = level if folder is None else _unwrapped(entries, level + 1)
        classed = [entry for entry in entries if len(entry) > inner + 1]
        # Pictures that mostly lie loose are unlabelled, whatever folder of thumbnails sits among them.
        labelled = len({entry[inner] for entry in classed}) > 1 or 2 * len(classed) > len(entries)
        entries = classed if labelled else entries
        labels = np.array([valid_text(entry[inner]) for entry in entries]) if labelled else None
        splits[split] = Samples(
            [root.joinpath(*entry) for entry in entries], labels, list(map(shown, entries))
        )
        used.update(entries)
    notes = []
    if strays := [shown(entry) for entry in media if entry not in used]:
        notes.append(f"left out, being in no class or split folder: {listed(strays, 3)}")
    if others := [shown(entry) for entry in files if not is_media(entry[-1])]:
        notes.append(f"left out, being no pictures or clips: {listed(others, 3)}")
    return Dataset(splits, notes, label_kind="classes")


def shown(entry: Entry) -> str:
    return valid_text("/".join(entry))


def _unwrapped(entries: list[Entry], level: int) -> int:
    """The level below any lone folders that only wrap others, as unpacking an archive leaves them."""
    while (
        all(len(entry) > level + 2 for entry in entries)
        and len({entry[level] for entry in entries}) == 1
        and not (level == 0 and entries[0][0].lower() in SPLIT_WORDS)
    ):
        level += 1
    return level


def _split_folders(media: list[Entry], level: int) -> dict[str, str | None]:
    """The folder of each split, or None for undivided data. Beside `bus` and `car`, `train` is a class."""
    folders = {entry[level] for entry in media if len(entry) > level + 1}
    nested = {entry[level] for entry in media if len(entry) > level + 2}
    named = [
        (split_of(folder), folder)
        for folder in folders
        if folder.lower() in SPLIT_WORDS or (folder in nested and split_of(folder))
    ]
    found = dict(named)
    if len(found) < len(named):
        if len(found) > 1:
            raise StriateError(
                f"several folders hold the same split: {listed(sorted(name for _, name in named))}"
            )
    elif len(found) > 1 or (found and (len(folders) == 1 or nested == set(found.values()))):
        return {split: found[split] for split in SPLITS if split in found}
    return {"train": None}
