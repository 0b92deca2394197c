"""Images, volumes or arrays beside their masks, under the names that published sets use."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from striate.data.annotation import Annotation, objects
from striate.data.formats.channel_files import MOST_FILES
from striate.data.masks import MaskFile, ObjectFiles, Reading
from striate.data.names import SPLITS, is_media, is_store, suffix, words
from striate.data.outlines import Outlines
from striate.data.samples import Dataset, Hints, Samples
from striate.data.schema import Schema
from striate.data.sources.boxes import voc
from striate.data.sources.folders import Entry, shown, stem
from striate.data.sources.masks import arrays, pairing
from striate.data.sources.masks.channels import Channels, files_beside, find_channels
from striate.data.sources.masks.class_names import read_class_names
from striate.data.sources.masks.pairing import Pairing
from striate.errors import StriateError
from striate.text import counted, listed

_RAREST_MASKS = 5  # pictures for each mask; with more, `mask` is one class among many
_FAR_MORE = 1.5  # times; two channels make it twice
_INPUT_FOLDERS = {"input", "inputs", "image", "images", "img", "imgs", "rgb", "x", "lr", "lowres"}
_UNREAD_SUFFIXES = (".nrrd", ".mha", ".mhd")
# Where a picture has several kinds of mask, as in Cityscapes, VOC and DRIVE.
_PREFERRED = {"label", "labels", "class", "semantic", "st", "manual", "gt", "truth"}
_LAST_RESORTS = {"color", "colour", "rgb", "vis", "visualization", "instance", "object", "nd", "fov"}


class Found(NamedTuple):
    pictures: list[Entry]
    masks: list[Entry]
    kinds: list[Pairing]
    channels: Channels | None = None  # if each of the `pictures` stands for several files

    @property
    def paired_files(self) -> int:
        """Those of the pictures that have a mask."""
        files_a_picture = len(self.channels.endings) if self.channels else 1
        return files_a_picture * len({picture for kind in self.kinds for picture in kind.masks})


def find_masks(files: list[Entry], hints: Hints) -> Found | None:
    """If that is what the folder holds. Where masks are wanted, their names need not say so."""
    samples = list(filter(_is_sample, files))
    pictures, masks = pairing.divided(samples)
    if not masks and arrays.wants_masks(hints):
        return find_unnamed_masks(files, by_suffix=True)
    if not masks or (masks[0][-1].endswith(".npy") and len(masks) <= len(SPLITS)):  # an array for each split
        return None
    found = _paired(pictures, masks, hints)
    pictures = found.pictures
    matched = sum(len(some) for kind in found.kinds for some in kind.masks.values())
    # Whatever the files are called, a folder `masks` beside a folder `images` leaves no doubt.
    stores = {entry[:-2] for entry in pictures if len(entry) > 1 and is_store(entry[-2])}
    is_beside_store = len(masks[0]) > 1 and masks[0][:-2] in stores and pairing.count_mask_words(masks[0][-2])
    is_paired = 2 * matched > len(masks) or pairing.share_names(pictures, masks)
    is_paired = is_paired and _RAREST_MASKS * len(masks) >= len(pictures)
    return found if is_beside_store or is_paired or arrays.wants_masks(hints) else None


def _paired(pictures: list[Entry], masks: list[Entry], hints: Hints) -> Found:
    """Files are the channels of one sample only if that gives far more of them a mask."""
    plain = Found(pictures, masks, pairing.pairings(pictures, masks))
    channels = find_channels(pictures, hints) if _FAR_MORE * plain.paired_files < len(pictures) else None
    if channels is None:
        return plain
    samples = list(channels.samples)
    joined = Found(samples, masks, pairing.pairings(samples, masks), channels)
    is_better = joined.paired_files > _FAR_MORE * plain.paired_files
    return joined if is_better and not any(kind.has_file_an_object for kind in joined.kinds) else plain


def find_unnamed_masks(files: list[Entry], *, by_suffix: bool = False) -> Found | None:
    """`input/1.png` beside `target/1.png`, whatever the second is called; or `1.jpg` beside `1.png`."""
    samples = list(filter(_is_sample, files))
    pictures = [x for x in samples if any("".join(words(folder)) in _INPUT_FOLDERS for folder in x[:-1])]
    if by_suffix and len(pictures) in (0, len(samples)):
        pictures = [entry for entry in samples if suffix(entry[-1]) != ".png"]
    masks = sorted(set(samples) - set(pictures))
    kinds = pairing.pairings(pictures, masks) if pictures else []
    return Found(pictures, masks, kinds) if 2 * sum(len(x.masks) for x in kinds) > len(pictures) else None


def _is_sample(entry: Entry) -> bool:
    return is_media(entry[-1]) or (len(entry) > 1 and suffix(entry[-1]) in (".npy", *_UNREAD_SUFFIXES))


def read_pairs(root: Path, files: list[Entry], found: Found, hints: Hints) -> Dataset:
    if suffix(found.pictures[0][-1]) in _UNREAD_SUFFIXES:
        raise StriateError(f"{shown(found.pictures[0])}: such scans cannot be read; convert them to NIfTI")
    kinds, notes = _chosen(found, hints)
    reading = Reading(hints.masks, hints.ignore, read_class_names(root, files))
    labels: dict[Entry, Annotation] = {}
    for kind in kinds:
        for picture, masks in kind.masks.items():
            paths = tuple(root.joinpath(*entry) for entry in masks)
            labels[picture] = ObjectFiles(paths) if kind.has_file_an_object else MaskFile(paths, reading)
    dataset = annotated_dataset(root, files, found.pictures, labels, hints, notes)
    return _with_channel_files(dataset, root, found.channels) if found.channels else dataset


def _with_channel_files(dataset: Dataset, root: Path, channels: Channels) -> Dataset:
    """In place of the paths that stood for them."""
    files = {
        root.joinpath(*sample): files_beside(root.joinpath(*entry), channels.endings)
        for sample, entry in channels.samples.items()
    }
    splits = {
        split: replace(samples, items=[files.get(item, item) for item in samples.items])
        for split, samples in dataset.splits.items()
    }
    note = f"a sample's channels are its files that end in {listed(channels.endings, MOST_FILES)}"
    schema = replace(dataset.schema, channel_endings=channels.endings)
    return replace(dataset, splits=splits, notes=[note, *dataset.notes], schema=schema)


def annotated_dataset(
    root: Path,
    files: list[Entry],
    pictures: list[Entry],
    labels: Mapping[Entry, Annotation],
    hints: Hints,
    notes: list[str],
) -> Dataset:
    """A picture with no mask is an unreadable sample, unless few in its split were meant to have one."""
    splits, layout = {}, hints.layout or (hints.schema or Schema()).layout
    for split, entries in _splits(root, files, pictures).items():
        missing = [shown(entry) for entry in entries if entry not in labels]
        if len(missing) < len(entries) < 2 * len(missing):
            notes = [*notes, f"left out {counted(len(missing), 'sample')} with no mask: {listed(missing)}"]
            entries, missing = list(filter(labels.__contains__, entries)), []
        items: list[Any] = [root.joinpath(*entry) for entry in entries]
        column = None
        if len(missing) < len(entries):
            column = objects(labels.get(entry, Outlines(())) for entry in entries)
            for row, entry in enumerate(entries):
                if entry not in labels:
                    items[row] = StriateError("it has no mask")
        if suffix(entries[0][-1]) == ".npy":
            items, layout = arrays.read_files(items, column, layout)
        splits[split] = Samples(items, column, list(map(shown, entries)))
    return Dataset(splits, notes, Schema(labels=hints.labels, layout=layout, beside_masks=True), "masks")


def _chosen(found: Found, hints: Hints) -> tuple[list[Pairing], list[str]]:
    """The kinds of mask to use, of which no two share a picture; and notes on the rest."""
    wanted = hints.labels or (hints.schema.labels if hints.schema else ())
    asked = {token for name in wanted for token in pairing.tokens(name) if token.isalpha()}
    present = listed(sorted({" ".join(kind.words) for kind in found.kinds}))
    named = [kind for kind in found.kinds if asked <= set(kind.words)]
    if hints.labels and not named:
        raise StriateError(f"there are no masks named {listed(wanted)}, only {present}")
    chosen: list[Pairing] = []
    notes = []
    for kind in sorted(named or found.kinds, key=_rank):
        rival = next((other for other in chosen if not kind.masks.keys().isdisjoint(other.masks)), None)
        if rival is None:
            chosen.append(kind)
            continue
        picture = next(filter(rival.masks.__contains__, kind.masks))
        used, unused = shown(rival.masks[picture][0]), shown(kind.masks[picture][0])
        if _rank(rival) == _rank(kind):
            raise StriateError(
                f"{shown(picture)} has several masks, {used} and {unused}; choose with --label ({present})"
            )
        notes.append(f"masks such as {used} are used, and not {unused}; --label chooses")
    unmatched = [shown(entry) for kind in chosen for entry in kind.unmatched]
    if not any(kind.masks for kind in chosen):
        raise StriateError(
            f"the masks ({unmatched[0]}) cannot be matched to the samples ({shown(found.pictures[0])}); "
            "give each mask the name of its sample, and any files of its channels an ending such as _0000"
        )
    if unmatched:
        notes.append(f"left out {counted(len(unmatched), 'mask')} with no sample: {listed(unmatched)}")
    return chosen, notes


def _rank(kind: Pairing) -> tuple[bool, int, int]:
    """The lower, the likelier to be what is meant."""
    found = set(kind.words)
    return bool(found & _LAST_RESORTS), -len(found & _PREFERRED), len(found)


def _splits(root: Path, files: list[Entry], pictures: list[Entry]) -> dict[str, list[Entry]]:
    """Pictures outside the splits' folders train."""
    by_name = {name: split for (_, name), split in voc.listed_splits(root, files, "segmentation").items()}
    found = defaultdict(list)
    for entry in pictures:
        found[by_name.get(stem(entry[-1])) or pairing.split_of_entry(entry) or "train"].append(entry)
    return (
        {"train": pictures}
        if len(found) == 1
        else {split: found[split] for split in SPLITS if split in found}
    )
