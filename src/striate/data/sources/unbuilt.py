"""Data for tasks that Striate does not have yet. Read as classes, it would score well and mean nothing."""

from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from striate.data.names import TABLE_SUFFIXES, is_media, is_store, split_of_folder, suffix, words
from striate.data.samples import Hints
from striate.data.sources.folders import Entry, shown, stem
from striate.data.sources.tables import headings
from striate.data.sources.tables.table import Table
from striate.errors import StriateError
from striate.text import listed

_MASK_NAMES = (
    "mask masks label labels labelstr labelsts labelmap labelmaps annot annotation annotations anns anndir "
    "trainannot valannot testannot gt gtfine groundtruth groundtruths truth seg segs segmap segmaps "
    "segmentation segmentations semantic trimap trimaps 1stmanual manual1"
)
_MASK_WORDS = frozenset(_MASK_NAMES.split())
# What else published sets add to the name of a picture or of its mask.
_PICTURE_NAMES = "image img sat rgb raw input original training test left img8bit fine ids 0000"
_PICTURE_WORDS = frozenset(_PICTURE_NAMES.split())
_INPUT_FOLDERS = {"input", "inputs", "image", "images", "img", "imgs", "rgb", "lr", "lowres"}
_MASK_HEADINGS = {"encodedpixels", "rle", "rlemask", "segmentation", "maskpath", "maskfile", "maskfilename"}
_RAREST_MASKS = 5  # pictures for each mask; with more, `mask` is one class among many
_SCAN_SUFFIXES = (".npy", ".nrrd", ".mha", ".mhd")
_WIDEST_LIST = 32  # columns; a wider table holds the values themselves


class Finding(NamedTuple):
    what: str
    task: str
    masks: frozenset[Entry] = frozenset()  # they are no samples of any other task

    def error(self, *, may_be_labelled: bool) -> StriateError:
        message = f"this looks like {self.what}, which is data for {self.task}; Striate cannot do that yet"
        if may_be_labelled:
            message += (
                ". If folders or a table label whole samples, say so with --task classify, tag or regress"
            )
        return StriateError(message)


def recognise_folder(root: Path, files: list[Entry]) -> Finding | None:
    media = list(filter(_is_sample, files))
    recognisers = [_good_and_faulty, _masks, _pairs] if media else []
    return next(filter(None, (recognise(root, files, media) for recognise in recognisers)), None)


def _is_sample(entry: Entry) -> bool:
    return is_media(entry[-1]) or (len(entry) > 1 and suffix(entry[-1]) in _SCAN_SUFFIXES)


def _good_and_faulty(root: Path, files: list[Entry], media: list[Entry]) -> Finding | None:
    """MVTec's layout: `train` holds only `good`."""
    below_train = {
        below.lower()
        for folders in {entry[:-1] for entry in media}
        for folder, below in pairwise(folders)
        if split_of_folder(folder) == "train"
    }
    if below_train and below_train <= {"good", "ok", "normal"}:
        return Finding("MVTec's layout, with only good samples to train on", "anomaly detection")
    return None


def _masks(root: Path, files: list[Entry], media: list[Entry]) -> Finding | None:
    """Pictures whose folder or name says that they are masks, beside others of the same names."""
    # A word that every path holds, as in `with_mask` and `without_mask`, marks nothing.
    counts = [sum(map(_count_mask_words, entry)) for entry in media]
    least = min(counts)
    masks = [entry for entry, count in zip(media, counts, strict=True) if count > least]
    pictures = [entry for entry, count in zip(media, counts, strict=True) if count == least]
    if _RAREST_MASKS * len(masks) < len(pictures):
        return None
    known = set(map(_gist, pictures))
    paired = sum(_gist(mask) in known for mask in masks)
    # Whatever the files are called, a folder `masks` beside a folder `images` leaves no doubt.
    stores = {entry[:-2] for entry in pictures if len(entry) > 1 and is_store(entry[-2])}
    is_beside_store = len(masks[0]) > 1 and masks[0][:-2] in stores and _count_mask_words(masks[0][-2])
    if is_beside_store or (2 * paired > len(masks) and not masks[0][-1].endswith(".npy")):
        what = f"pictures beside their masks ({shown(pictures[0])}, {shown(masks[0])})"
        return Finding(what, "segmentation", frozenset(masks))
    return None


def _pairs(root: Path, files: list[Entry], media: list[Entry]) -> Finding | None:
    """`input/1.png` beside `target/1.png`, whatever the second folder is called, and no table of labels."""
    folders = {entry[-2] for entry in media if len(entry) > 1}
    inputs = {folder for folder in folders if "".join(words(folder)) in _INPUT_FOLDERS}
    has_table = any(suffix(entry[-1]) in {*TABLE_SUFFIXES, ".xlsx"} - {".txt"} for entry in files)
    if len(folders) != 2 or len(inputs) != 1 or has_table:
        return None
    inside = [entry for entry in media if len(entry) > 1]
    pictures = {(entry[:-2], _gist(entry)): entry for entry in inside if entry[-2] in inputs}
    others = {(entry[:-2], _gist(entry)): entry for entry in inside if entry[-2] not in inputs}
    paired = [name for name in pictures if name in others]
    if 2 * len(paired) <= len(pictures):
        return None
    what = f"pairs of pictures ({shown(pictures[paired[0]])}, {shown(others[paired[0]])})"
    return Finding(what, "segmentation, or for making one picture from another")


@lru_cache(maxsize=1024)  # the same folders come again for each file
def _count_mask_words(name: str) -> int:
    found = words(name)
    return 1 if "".join(found) in _MASK_WORDS else sum(word in _MASK_WORDS for word in found)


def _gist(entry: Entry) -> tuple[str, ...]:
    """What the names of a picture and of its mask have in common."""
    found = words(stem(entry[-1]))
    own = [word for word in found if word not in _MASK_WORDS and word not in _PICTURE_WORDS]
    return tuple(own or found)


def check_table(table: Table, hints: Hints) -> None:
    """Refuse a list of masks."""
    if table.width <= _WIDEST_LIST:
        finding = _annotations(table)
        if finding and not (hints.task or hints.labels or hints.model_shape):
            raise finding.error(may_be_labelled=True)


def _annotations(table: Table) -> Finding | None:
    names = set(map(headings.bare, table.header or []))
    files = [table.heading(column) for column, cell in enumerate(table.head[0]) if is_media(cell)]
    if not files and names.isdisjoint({*headings.FILES, "imageid"}):
        return None
    if masks := (names & _MASK_HEADINGS) | set(filter(_count_mask_words, files[1:])):
        return Finding(f"a table of masks ({listed(sorted(masks))})", "segmentation")
    return None
