"""Samples with a file for each channel, whose names differ only in their *endings*.

Those are `0000` and `0001` in nnU-Net's `la_003_0000.nii.gz`, and `t1`, `t2` and `flair` in BraTS.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from striate.data.formats.channel_files import MOST_FILES, ChannelFiles
from striate.data.names import is_media
from striate.data.samples import Hints, Samples
from striate.data.sources.folders import Entry, stem
from striate.data.sources.masks import pairing

_SEPARATORS = "-_. "
_ENDING = re.compile(rf"[^{_SEPARATORS}]*$")
# Such a file was drawn from the mask, and would give it away.
_DRAWINGS = {"overlay", "overlaid", "vis", "visualization", "preview", "outline", "outlines", "contour"}


class _Name(NamedTuple):
    start: str
    ending: str
    suffix: str

    @classmethod
    def of(cls, name: str) -> "_Name":
        bare = stem(name)
        start = _ENDING.sub("", bare, count=1)
        return cls(start, bare.removeprefix(start), name.removeprefix(bare))

    def of_sample(self, folder: str) -> str:
        """Where the whole name is the ending, as in `case_1/flair.nii`, the folder names the sample."""
        return (self.start.rstrip(_SEPARATORS) or folder) + self.suffix


class Channels(NamedTuple):
    endings: tuple[str, ...]
    samples: dict[Entry, Entry]  # for each sample, under a name with no ending, one of its files


def find_channels(pictures: list[Entry], hints: Hints) -> Channels | None:
    """If the names allow that reading. Whether it is the right one depends on the masks."""
    names = {entry: _Name.of(entry[-1]) for entry in pictures if is_media(entry[-1])}
    samples = {}
    for entry, name in names.items():
        folder = entry[-2] if len(entry) > 1 else ""
        samples[entry] = (*entry[:-1], name.of_sample(folder))
    count = len(set(samples.values()))
    uses = Counter(name.ending for name in names.values())
    endings = tuple(sorted(ending for ending in uses if 2 * uses[ending] > count))
    if hints.schema and hints.schema.channel_endings:
        endings = hints.schema.channel_endings
    elif not 1 < len(endings) <= MOST_FILES or any(map(_is_no_channel, endings)):
        return None
    chosen = {samples[entry]: entry for entry, name in names.items() if name.ending in endings}
    return Channels(endings, chosen) if chosen else None


def _is_no_channel(ending: str) -> bool:
    """Beside `1_image.png`, another file is a by-product."""
    return ending.lower() in _DRAWINGS or pairing.says_picture(ending)


def files_beside(path: Path, endings: Sequence[str]) -> ChannelFiles:
    """All those of the sample that has this file."""
    name = _Name.of(path.name)
    paths = tuple(path.with_name(name.start + ending + name.suffix) for ending in endings)
    return ChannelFiles(paths, name.of_sample(path.absolute().parent.name))


def with_all_channels(samples: Samples, hints: Hints) -> Samples:
    """For a model that was trained on such files, any one of them stands for its sample, which comes once."""
    endings = hints.schema.channel_endings if hints.schema else ()
    if not endings or not isinstance(samples.items, list):
        return samples
    items: list[Any] = list(samples.items)
    rows, known = [], set()
    for row, item in enumerate(items):
        if isinstance(item, Path) and _Name.of(item.name).ending in endings:
            items[row] = files_beside(item, endings)
            if items[row] in known:
                continue
            known.add(items[row])
        rows.append(row)
    return replace(samples, items=items).take(np.array(rows, np.int64))
