"""Which files are masks, and which picture each belongs to, by their names alone."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import NamedTuple

from striate.data.names import SPLIT_WORDS, folded, split_of, words
from striate.data.sources.folders import Entry, stem

_MASK_NAMES = (
    "mask masks msk label labels lbl labelstr labelsts labelmap labelmaps annot annotation annotations "
    "anns anndir trainannot valannot testannot gt gts gtfine groundtruth groundtruths truth seg segs segm "
    "segmap segmaps segmentation segmentations semantic trimap trimaps 1stmanual 2ndmanual manual1"
)
_MASK_WORDS = frozenset(_MASK_NAMES.split())
# What else published sets add to the name of a picture or of its mask.
_PICTURE_NAMES = (
    "image images img imgs imaging sat rgb raw input inputs original left fine ids tr ts dir ground volume "
    "volumes signal signals scan scans photo photos jpeg jpegimages data manual"
)
_PICTURE_WORDS = frozenset(_PICTURE_NAMES.split())
_ROLE_WORDS = _MASK_WORDS | _PICTURE_WORDS | frozenset(SPLIT_WORDS)
_DECATHLON_SPLITS = {"tr": "train", "ts": "test"}
_RAREST_KIND = 4  # pictures for each file whose name has a word; a rarer word is part of that file's own name

Name = tuple[str, ...]


class Pairing(NamedTuple):
    """One kind of mask, such as all those in a folder `masks`."""

    words: Name  # that set its files apart from the pictures
    masks: dict[Entry, list[Entry]]  # by picture
    unmatched: list[Entry]
    has_file_an_object: bool = False


@lru_cache(maxsize=4096)  # the same folders come again for each file
def tokens(name: str) -> Name:
    """Words and numbers, so that `img007` and `mask_7` share a token."""
    pieces = (piece for word in words(name) for piece in re.findall(r"\d+|\D+", folded(word)))
    return tuple(piece.lstrip("0") or "0" for piece in pieces)


@lru_cache(maxsize=4096)
def count_mask_words(name: str) -> int:
    found = tokens(name)
    return 1 if "".join(found) in _MASK_WORDS else sum(word in _MASK_WORDS for word in found)


def says_picture(name: str) -> bool:
    return not _PICTURE_WORDS.isdisjoint(tokens(name))


def divided(files: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    """The pictures, and the files whose folder or name says that they are masks.

    A word that every path holds, as in `with_mask` and `without_mask`, marks nothing.
    """
    counts = [sum(map(count_mask_words, entry)) for entry in files]
    least = min(counts, default=0)
    pictures = [entry for entry, count in zip(files, counts, strict=True) if count == least]
    return pictures, [entry for entry, count in zip(files, counts, strict=True) if count > least]


def split_of_entry(entry: Entry) -> str | None:
    """By the folders: `val2017`, `train_masks`, `trainannot` and the Decathlon's `imagesTr`."""
    for folder in reversed(entry[:-1]):
        plain = re.sub(r"\d|annot", " ", folder)
        if split := split_of(plain) or _DECATHLON_SPLITS.get("".join(words(plain)[1:])):
            return split
    return None


def pairings(pictures: list[Entry], masks: list[Entry]) -> list[Pairing]:
    """Each kind of mask is matched by whichever part of the names matches most of it."""
    vocabulary = {token for entry in pictures for token in _folder_tokens(entry) + _stem_tokens(entry)}
    uses = Counter(token for entry in masks for token in set(_stem_tokens(entry)))
    common = {token for token, count in uses.items() if _RAREST_KIND * count >= len(pictures)}
    kinds = defaultdict(list)
    for entry in masks:
        own = [*_folder_tokens(entry)]
        if not any(map(_is_hash, words(stem(entry[-1])))):
            own += filter(common.__contains__, _stem_tokens(entry))
        kinds[tuple(token for token in own if token.isalpha() and token not in vocabulary)].append(entry)
    picture_keys = list(_keys(pictures))
    return [_matched(kind, entries, pictures, picture_keys) for kind, entries in kinds.items()]


def share_names(pictures: list[Entry], masks: list[Entry]) -> bool:
    """Whether most masks have the name of several pictures, or their own folder with them, as the scans
    of one patient may.
    """
    names = {_without_roles(_stem_tokens(entry)) for entry in pictures}
    folders, uses = {entry[:-1] for entry in pictures}, Counter(entry[:-1] for entry in masks)
    is_alone = {folder for folder in folders if uses[folder] == 1 and len(masks) > 1}
    return 2 * sum(_without_roles(_stem_tokens(x)) in names or x[:-1] in is_alone for x in masks) > len(masks)


def _is_hash(word: str) -> bool:
    return re.fullmatch(r"[0-9a-f]{8,}", word) is not None and not word.isdecimal()


def _matched(
    kind: Name, masks: list[Entry], pictures: list[Entry], picture_keys: list[list[Hashable]]
) -> Pairing:
    best = Pairing(kind, {}, masks)
    for theirs, ours in zip(picture_keys, _keys(masks), strict=True):
        is_by_folder, counts, own_counts = theirs is picture_keys[-1], Counter(theirs), Counter(ours)
        by_key = {key: entry for key, entry in zip(theirs, pictures, strict=True) if key and counts[key] == 1}
        found, unmatched = defaultdict(list), []
        for key, entry in zip(ours, masks, strict=True):
            if key in by_key and (is_by_folder or own_counts[key] == 1):
                found[by_key[key]].append(entry)
            else:
                unmatched.append(entry)
        if len(found) > len(best.masks):
            best = Pairing(kind, dict(found), unmatched, max(map(len, found.values())) > 1)
    return _with_further_parts(best)


def _with_further_parts(pairing: Pairing) -> Pairing:
    """`x_mask_1.png` adds to `x_mask.png`."""
    by_name = {(some[0][:-1], _stem_tokens(some[0])): some for some in pairing.masks.values()}
    unmatched = []
    for entry in pairing.unmatched:
        *name, last = _stem_tokens(entry) or ("",)
        if last.isdecimal() and name and name[-1] in _MASK_WORDS and (entry[:-1], tuple(name)) in by_name:
            by_name[entry[:-1], tuple(name)].append(entry)
        else:
            unmatched.append(entry)
    return pairing._replace(unmatched=unmatched)


def _keys(entries: list[Entry]) -> Iterator[list[Hashable]]:
    """One list of keys after another, the strictest first and the folder alone last. None matches nothing."""
    splits = list(map(split_of_entry, entries))
    folders = [_without_roles(_folder_tokens(entry)) for entry in entries]
    stems = [(stem(entry[-1]),) for entry in entries]
    plain = [_without_roles(_stem_tokens(entry)) for entry in entries]
    numbers = [tuple(filter(str.isdecimal, name)) for name in plain]
    for names in stems, plain, _without_ending(plain), _without_ending(numbers):
        for parts in (splits, folders, names), (splits, names), (names,):
            yield [key if key[-1] else None for key in zip(*parts, strict=True)]
    yield [key if key[-1] else None for key in zip(splits, folders, strict=True)]


def _folder_tokens(entry: Entry) -> Name:
    return tuple(token for folder in entry[:-1] for token in tokens(folder))


def _stem_tokens(entry: Entry) -> Name:
    return tokens(stem(entry[-1]))


def _without_roles(name: Name) -> Name:
    return tuple(token for token in name if token not in _ROLE_WORDS)


def _without_ending(names: list[Name]) -> list[Name]:
    """That which all have, such as CamVid's `_L` or nnU-Net's `_0000`."""
    while all(len(name) > 1 and name[-1] == names[0][-1] for name in names):
        names = [name[:-1] for name in names]
    return names
