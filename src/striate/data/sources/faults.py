"""Folders of good samples, perhaps with faulty ones and their masks, as MVTec, BTAD and VisA lay them out."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from striate.data.annotation import objects
from striate.data.conditions import FAULTY, GOOD, Condition, says_faulty, says_good
from striate.data.names import (
    SPLIT_WORDS,
    SPLITS,
    is_media,
    is_store,
    split_of_folder,
    suffix,
    valid_text,
    words,
)
from striate.data.samples import Array, Dataset, Hints, Samples
from striate.data.schema import NO_GROUPS
from striate.data.sources.data_files import find_data_files, names_files
from striate.data.sources.folders import Entry, shown, stem
from striate.data.sources.levels import FEWEST_GROUPS, are_numbered
from striate.errors import StriateError
from striate.text import counted, listed

_MASK_FOLDERS = {"groundtruth", "groundtruths", "gt", "mask", "masks", "pixelmask", "annotations", "labels"}
_MASK_ENDING = re.compile(r"(?i)[-_ .](mask|gt|label)$")
_VISAS_FAULTS = {"anomaly", "anomalous"}  # the folder beside `Normal`


class _Placed(NamedTuple):
    entry: Entry
    split: str | None
    above: Entry  # the folders above the split's
    folders: Entry  # the others that say something: not those that all files share, nor `images`


def read_folder(root: Path, files: list[Entry], hints: Hints) -> Dataset | None:
    is_wanted = hints.wanted == "faults"
    media = [entry for entry in files if is_media(entry[-1])]
    if not media or (hints.task and not is_wanted):
        return None
    start = _shared_depth(media)
    samples, masks = _without_masks(media, start, is_sure=is_wanted)
    placed = [_place(entry, start) for entry in samples]
    own_name = media[0][start - 1] if start else root.resolve().name
    if not (is_wanted or _is_plainly_for_anomalies(placed, own_name, has_masks=bool(masks))):
        return None
    if not any(map(_says_good, placed)) and any(names_files(root, x) for x in find_data_files(files)):
        return None
    _require_one_product(placed)

    by_split: dict[str, list[_Placed]] = defaultdict(list)
    is_divided = any(file.split for file in placed)
    for file in placed:
        if file.split or not is_divided:
            by_split[file.split or "train"].append(file)
    finder, splits = _MaskFinder(root, masks), {}
    for split in filter(by_split.__contains__, SPLITS):
        if names := _names(by_split[split], split, own_name):
            splits[split] = _samples(root, names, finder, hints)
    if not splits:
        raise StriateError(
            f"{root}: no folder or name says which samples are good; put those in one named good"
        )
    return Dataset(splits, _notes(splits, samples), label_kind="faults")


def _shared_depth(media: list[Entry]) -> int:
    """How many lone folders only wrap the rest. A split's folder says more than that, and so does `good`."""
    for depth, folder in enumerate(media[0][:-1]):
        is_telling = _split_of(folder) or (len(words(folder)) == 1 and says_good(folder))
        if is_telling or any(len(entry) <= depth + 1 or entry[depth] != folder for entry in media):
            return depth
    return len(media[0]) - 1


def _without_masks(media: list[Entry], start: int, *, is_sure: bool) -> tuple[list[Entry], list[Entry]]:
    """A mask lies in a folder of masks, is named as one, or is the PNG beside a JPEG of its name."""
    photos = {(entry[:-1], stem(entry[-1])) for entry in media if suffix(entry[-1]) in (".jpg", ".jpeg")}
    stems = {stem(entry[-1]) for entry in media}

    def is_mask(entry: Entry) -> bool:
        name = stem(entry[-1])
        if any(map(_is_mask_folder, entry[start:-1])):
            return True
        if _MASK_ENDING.search(name):
            return _MASK_ENDING.sub("", name) in stems
        return is_sure and suffix(entry[-1]) == ".png" and (entry[:-1], name) in photos

    masks = dict.fromkeys(filter(is_mask, media))
    return [entry for entry in media if entry not in masks], list(masks)


def _is_mask_folder(name: str) -> bool:
    return "".join(words(name)) in _MASK_FOLDERS


def _split_of(folder: str) -> str | None:
    """`test_public` is a test split too, as MVTec AD 2 has it."""
    found = words(folder)
    return split_of_folder(folder) or (SPLIT_WORDS.get(found[0]) if found[1:2] == ["public"] else None)


def _place(entry: Entry, start: int) -> _Placed:
    folders = entry[start:-1]
    level = next((level for level, folder in enumerate(folders) if _split_of(folder)), None)
    telling = tuple(folder for folder in folders if not is_store(folder) and not _split_of(folder))
    if level is None:
        return _Placed(entry, None, (), telling)
    above = tuple(folder for folder in folders[:level] if folder in telling)
    if any(says_good(folder) or says_faulty(folder) for folder in above):  # as in good/train and good/test
        above = ()
    return _Placed(entry, _split_of(folders[level]), above, telling[len(above) :])


def _says_good(file: _Placed) -> bool:
    return any(map(says_good, file.folders or [stem(file.entry[-1])]))


def _is_plainly_for_anomalies(placed: list[_Placed], own_name: str, *, has_masks: bool) -> bool:
    """Whether the folders leave no doubt. Good beside bad with no more to go by are two classes."""
    training = [file for file in placed if file.split == "train"] or placed
    if not any(file.folders for file in training):
        has_good_tests = any(_says_good(file) for file in placed if file.split == "test" and file.folders)
        is_named_good = says_good(own_name) and training is placed and not has_masks
        return is_named_good or has_good_tests or (bool(training) and all(map(_says_good, training)))
    in_folders = [file for file in training if file.folders]
    faults = {word for file in in_folders if not _says_good(file) for word in words(file.folders[0])}
    is_like_visa = has_masks and any(map(_says_good, in_folders)) and faults <= _VISAS_FAULTS
    return not faults or is_like_visa


def _require_one_product(placed: list[_Placed]) -> None:
    products = sorted({shown(file.above) for file in placed if file.split == "train"})
    if len(products) > 1:
        raise StriateError(
            f"several folders have a training split of their own ({listed(products, 3)}); "
            "a model learns one kind of thing, so give one of them"
        )


def _names(files: list[_Placed], split: str, own_name: str) -> dict[_Placed, str]:
    """The condition of each file that has one. Files that lie loose among folders have none."""
    in_folders = [file for file in files if file.folders]
    if in_folders and (2 * len(in_folders) > len(files) or any(map(_says_good, in_folders))):
        return {file: _folder_of_condition(file) for file in in_folders}
    names = {}
    for file in files:
        name = stem(file.entry[-1])
        if says_good(name) or says_faulty(name):
            names[file] = GOOD if says_good(name) else FAULTY
        elif split == "train":
            names[file] = own_name if says_faulty(own_name) and not file.split else GOOD
    return names


def _folder_of_condition(file: _Placed) -> str:
    """The one that says good wherever it lies, and else the first that is no mere batch."""
    verdicts = [folder for folder in file.folders if says_good(folder) or says_faulty(folder)]
    if not verdicts:
        return file.folders[0]
    below = file.folders[file.folders.index(verdicts[0]) + 1 :]
    is_kind = says_faulty(verdicts[0]) and below and not says_good(below[0])
    return f"{verdicts[0]}/{below[0]}" if is_kind else verdicts[0]


class _MaskFinder:
    """Files of one name in several folders are told apart by the folders that they share with the sample."""

    def __init__(self, root: Path, masks: list[Entry]) -> None:
        self._root = root
        self._by_stem: dict[str, list[Entry]] = defaultdict(list)
        self._by_folder: dict[str, list[Entry]] = defaultdict(list)
        for entry in masks:
            self._by_stem[_MASK_ENDING.sub("", stem(entry[-1]))].append(entry)
            self._by_folder[entry[-2] if len(entry) > 1 else ""].append(entry)

    def __call__(self, file: _Placed) -> tuple[Path, ...]:
        name = stem(file.entry[-1])
        # MVTec LOCO has a folder for each sample, with a mask for each of its faults.
        in_own_folder = [entry for entry in self._by_folder.get(name, ()) if self._fits(entry[:-2], file)]
        found = in_own_folder or [x for x in self._by_stem.get(name, ()) if self._fits(x[:-1], file)][:1]
        return tuple(self._root.joinpath(*entry) for entry in found)

    @staticmethod
    def _fits(folders: Entry, file: _Placed) -> bool:
        """Masks that name no split are those of the test samples, if the set is divided."""
        named = [split for split in map(_split_of, folders) if split is not None]
        is_of_split = file.split in named if named else file.split in ("test", None)
        telling = {x for x in folders if not (_is_mask_folder(x) or is_store(x) or _split_of(x))}
        return is_of_split and telling <= set(file.entry[:-1])


def _samples(root: Path, names: dict[_Placed, str], find_masks: _MaskFinder, hints: Hints) -> Samples:
    conditions = [
        Condition(valid_text(name), () if says_good(name) else find_masks(file))
        for file, name in names.items()
    ]
    return Samples(
        [root.joinpath(*file.entry) for file in names],
        objects(conditions),
        [shown(file.entry) for file in names],
        None if hints.group == NO_GROUPS else _batches(list(names)),
    )


def _batches(files: list[_Placed]) -> Array | None:
    """Numbered folders, such as `good/day3`, are groups. Others may be variants, which must all be known."""
    folders = [file.folders[-1] if file.folders else "" for file in files]
    if not are_numbered(folders) or not FEWEST_GROUPS <= len(set(folders)) < len(folders):
        return None
    return np.array(list(map(valid_text, folders)))


def _notes(splits: dict[str, Samples], samples: list[Entry]) -> list[str]:
    used = {name for part in splits.values() for name in part.names or ()}
    labels = [label for part in splits.values() if part.labels is not None for label in part.labels]
    notes = []
    if masked := sum(bool(label.masks) for label in labels):
        notes.append(f"found masks for {counted(masked, 'sample')}")
    if strays := [shown(entry) for entry in samples if shown(entry) not in used]:
        notes.append(f"ignored, since no folder says what they are: {listed(strays, 3)}")
    return notes
