"""The folders that divide a set into train, validation and test, at whatever level they lie."""

from collections import defaultdict
from typing import NamedTuple

from striate.data.names import RARER_SPLIT_WORDS, SPLIT_WORDS, SPLITS, split_of, split_of_folder, words
from striate.data.sources.folders import Entry
from striate.errors import StriateError
from striate.text import listed


class Placed(NamedTuple):
    entry: Entry
    folders: Entry  # those that may name a class or a group: not the split's, nor those above all files


def divide(files: list[Entry]) -> dict[str, list[Placed]]:
    """The files of each split. Undivided files are "train"; those beside the splits' folders are left out."""
    start = _shared_folders(files)
    for level in range(max(map(len, files)) - 1):
        if folders := _split_folders(files, level, is_top=level <= start):
            return {
                split: [
                    Placed(entry, entry[min(start, level) : level] + entry[level + 1 : -1])
                    for entry in files
                    if len(entry) > level + 1 and entry[level] == folder
                ]
                for split, folder in folders.items()
            }
    return {"train": [Placed(entry, entry[:-1]) for entry in files]}


def _shared_folders(files: list[Entry]) -> int:
    """How many lone folders only wrap others, as unpacking an archive leaves them."""
    count = 0
    while all(len(entry) > count + 1 and entry[count] == files[0][count] for entry in files):
        count += 1
    return count


def _split_folders(files: list[Entry], level: int, *, is_top: bool) -> dict[str, str]:
    """The folder of each split at this level, if any. Beside `bus` and `car`, `train` is a class."""
    folders = {entry[level] for entry in files if len(entry) > level + 1}
    nested = {entry[level] for entry in files if len(entry) > level + 2}
    named = defaultdict(list)
    for folder in sorted(folders):
        if split := split_of_folder(folder) or (split_of(folder) if folder in nested else None):
            named[split].append(folder)
    if named:
        for folder in sorted(nested.difference(*named.values())):
            split = RARER_SPLIT_WORDS.get("".join(words(folder)))
            if split and split not in named:
                named[split].append(folder)
    chosen = {folder for names in named.values() for folder in names}
    if not is_top:  # as in cat/train and cat/test
        inside = sum(len(entry) > level + 1 and entry[level] in chosen for entry in files)
        are_splits = len(named) > 1 and chosen == folders and 2 * inside > len(files)
    elif len(named) == 1 and len(folders) == 1:
        are_splits = level == 0 and next(iter(folders)).lower() in SPLIT_WORDS
    elif len(named) == 1:
        are_splits = len(chosen) == 1 and nested == chosen
    else:
        are_splits = len(named) > 1
    if not are_splits:
        return {}
    return {split: _plainest(named[split]) for split in SPLITS if split in named}


def _plainest(folders: list[str]) -> str:
    """`test`, beside `test_simple`."""
    plain = [folder for folder in folders if folder.lower() in SPLIT_WORDS] or folders
    if len(plain) > 1:
        raise StriateError(f"several folders hold the same split: {listed(plain)}")
    return plain[0]
