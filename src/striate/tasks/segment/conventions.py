"""Telling from a set's masks which convention they follow: classes or objects, values or colours, sharp or
blurred, and what is to be ignored.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from striate.data.formats.masks import COLOUR, GREY, packed, unpacked
from striate.data.masks import Mask
from striate.errors import StriateError
from striate.graph import Array
from striate.tasks.segment.legend import BACKGROUND, BLACKS, MOST_CLASSES, Legend, distances, spelled
from striate.tasks.segment.runs import Runs
from striate.text import listed

_EXAMINED_MASKS, _EXAMINED_PIXELS = 48, 1 << 22
_VOID_COLOUR = COLOUR | 0xE0E0C0  # Pascal VOC's outlines
_IGNORED_NAME = "ignore"  # in nnU-Net's dataset.json
_TOPS = (255, 65535)  # the highest values of 8 and of 16 bits
_SPARSEST_CODES = 4  # numbers a class; 0, 1, 2 and 255 leave a gap before the top, and 0, 128 and 255 do not
_FEWEST_BLURRED_CODES = 16  # a smooth resize leaves far more
_BLUR = 48  # levels; JPEG's ringing stays within this of a true code
_RAREST_SOLID = 1e-3  # of the foreground's flat pixels; a rarer code is an accident of compression
_IN_ONE_PIECE = 0.8  # of the codes in a mask, if they number objects
_USUAL_COUNT = 0.7  # of the masks; if more have one count of codes, those are the same organs each time
_MANY_CODES = 32  # more than any set of organs that are each in one piece
_WHITE = 255
_NEARLY_PURE = 3  # levels from black or white


def legend_of(masks: Sequence[Mask]) -> Legend:
    if masks[0].code_names is not None:
        return _of_names(masks)
    reading, some = masks[0].reading, masks[:: math.ceil(len(masks) / _EXAMINED_MASKS)]
    legend = _with_palette(Legend((), ()), masks)
    codes = np.unique(np.concatenate([legend.keys(mask) for mask in masks])).tolist()
    if reading.kind != "objects" and (levels := _unblurred(legend, some, len(codes))):
        legend, codes = replace(legend, is_blurred=True), levels
    if reading.ignore is None:
        declared = [code for code, name in reading.names if name == _IGNORED_NAME]
        legend = replace(legend, ignored=tuple(declared) or _usually_ignored(codes, masks))
    else:
        legend = replace(legend, ignored=_asked_to_ignore(reading.ignore, legend))
    codes = [code for code in codes if code not in legend.ignored]

    may_be_numbered = reading.kind is None and not legend.is_blurred and not reading.names
    if reading.kind == "objects" or (may_be_numbered and _are_numbered(legend, some, codes)):
        return replace(legend, codes=(0, 1), names=(BACKGROUND, "object"), is_numbered=True)
    _require_classes(codes, legend)
    return replace(legend, codes=tuple(codes), names=_names(codes, dict(reading.names)))


def _of_names(masks: Sequence[Mask]) -> Legend:
    """Whatever has no name is the background, unless it is ignored, as a log's unlabelled rows are."""
    reading = masks[0].reading
    found = {name for mask in masks for name in mask.code_names or () if name is not None}
    if reading.ignore not in (None, "none"):
        found -= {reading.ignore}
    if reading.has_background:
        found.add(BACKGROUND)
    names = sorted(found, key=lambda name: (name != BACKGROUND, name))
    if not 1 < len(names) <= MOST_CLASSES:
        raise StriateError(
            f"the masks must have from 2 to {MOST_CLASSES} classes, with any background, not {len(names):,}"
        )
    first = 0 if reading.has_background else 1
    codes = tuple(range(first, first + len(names)))
    return Legend(codes, tuple(names), is_named=True, is_outlined=reading.kind != "classes")


def _require_classes(codes: list[int], legend: Legend) -> None:
    if len(codes) > MOST_CLASSES:
        raise StriateError(
            f"the masks hold {len(codes):,} different values, past the limit of {MOST_CLASSES} classes; "
            "if those number the objects, give --masks objects"
        )
    if len(codes) < 2:
        found = listed(list(map(spelled, codes))) or "values to ignore"
        remark = "; JPEG blurs values that are close together" if legend.is_blurred else ""
        raise StriateError(f"the masks hold only {found}, so there is nothing to tell apart{remark}")


def _names(codes: list[int], given: dict[int, str]) -> tuple[str, ...]:
    usual = dict.fromkeys(BLACKS, BACKGROUND)
    if len(codes) == 2 and codes[0] in BLACKS:
        usual[codes[1]] = "foreground"
    return tuple(given.get(code) or usual.get(code) or spelled(code) for code in codes)


def _with_palette(legend: Legend, masks: Sequence[Mask]) -> Legend:
    """Indices serve if all the masks agree on their colours. An optimiser numbers each file's afresh."""
    by_colour = replace(legend, is_by_colour=True)
    if any(mask.census.codes[-1] >= COLOUR for mask in masks):
        return by_colour
    palettes = [mask.palette for mask in masks if mask.palette]
    if not palettes:
        return legend
    if any(_WHITE in mask.census.codes for mask in masks if not mask.palette):
        return by_colour
    colours: dict[int, int] = {}
    for mask in filter(lambda mask: mask.palette, masks):
        for index, colour in zip(mask.census.codes.tolist(), by_colour.keys(mask).tolist(), strict=True):
            if colours.setdefault(index, colour) != colour:
                return by_colour
    return replace(legend, palette=max(palettes, key=len))


def _usually_ignored(codes: list[int], masks: Sequence[Mask]) -> tuple[int, ...]:
    """Negative values, VOC's outlines, and the top value where it stands far above the others."""
    if codes == [0, 1, _WHITE] and all(len(mask.census.codes) < 3 for mask in masks) and len(masks) > 1:
        raise StriateError(
            "some masks hold 1 and others 255, but none holds both; save them all alike, "
            "or give --ignore 255, or --ignore none for two classes"
        )
    found = [code for code in codes if code < 0 or code == _VOID_COLOUR]
    positive = [code for code in codes if code > 0]
    if len(positive) > 1 and positive[-1] in _TOPS:
        *others, top = positive
        if others[-1] < min(_SPARSEST_CODES * len(others), top // 2):
            found.append(top)
    leaves_two_classes = len(codes) - len(found) > 1
    return tuple(found) if leaves_two_classes else ()


def _asked_to_ignore(asked: str, legend: Legend) -> tuple[int, ...]:
    if asked == "none":
        return ()
    if re.fullmatch(r"#[0-9a-fA-F]{6}", asked):
        return (COLOUR | int(asked.removeprefix("#"), 16),)
    if not re.fullmatch(r"-?\d{1,7}", asked):
        raise StriateError(f"ignore must be a whole number, a colour such as #ff00ff, or none, not {asked!r}")
    return (COLOUR | int(asked) * GREY if legend.is_by_colour else int(asked),)


def _examined(legend: Legend, mask: Mask) -> Array:
    """The keys in the middle of a mask, or in all of one that is not huge."""
    shrink = max(mask.codes.size / _EXAMINED_PIXELS, 1) ** (1 / mask.codes.ndim)
    margins = [round(length * (1 - 1 / shrink) / 2) for length in mask.codes.shape]
    middle = mask.codes[tuple(slice(margin, -margin or None) for margin in margins)]
    return legend.keys(mask).astype(np.int32)[np.searchsorted(mask.census.codes, middle)]


def _unblurred(legend: Legend, masks: Sequence[Mask], count: int) -> list[int]:
    """The true codes of masks that JPEG or a smooth resize has blurred, which are those of their flat parts.

    Sharp masks give none: most of their codes are flat somewhere.
    """
    is_lossy = any(mask.is_lossy for mask in masks)
    if count < _FEWEST_BLURRED_CODES and not is_lossy:
        return []
    flat_pixels: Counter[int] = Counter()
    flat_codes = all_codes = brightest = 0
    for mask in masks:
        keys = _examined(legend, mask)
        codes, pixels = np.unique(keys[_is_flat(keys)], return_counts=True)
        flat_pixels.update(dict(zip(codes.tolist(), pixels.tolist(), strict=True)))
        flat_codes += len(codes)
        all_codes += len(np.unique(keys))
        brightest = max(brightest, int(keys.max()))
    if not is_lossy and 2 * flat_codes > all_codes:
        return []

    levels: list[int] = []
    foreground = flat_pixels.total() - max(flat_pixels.values(), default=0)
    for code, area in flat_pixels.most_common():
        is_new = not levels or distances(np.array([code]), np.array(levels)).min() > _BLUR
        if is_new and area >= _RAREST_SOLID * foreground:
            levels.append(code)
    if max(levels, default=0) + _BLUR < brightest <= _WHITE:  # thin lines are nowhere flat
        levels.append(brightest)
    return sorted(map(_purest, levels))


def _is_flat(keys: Array) -> Array:
    neighbours = (np.roll(keys, step, axis) for axis in range(keys.ndim) for step in (1, -1))
    return np.logical_and.reduce([keys == each for each in neighbours])


def _purest(code: int) -> int:
    """JPEG leaves pure red as 254, 0, 0."""
    is_colour = code >= COLOUR
    levels = unpacked(code).astype(int) if is_colour else np.array([code])
    levels[levels <= _NEARLY_PURE] = 0
    levels[abs(levels - _WHITE) <= _NEARLY_PURE] = _WHITE
    return int(packed(levels) if is_colour else levels[0])


def _are_numbered(legend: Legend, masks: Sequence[Mask], codes: list[int]) -> bool:
    """Numbered objects are each in one piece, skip no number, and differ in count from mask to mask."""
    if len(codes) <= 3 or codes[0] not in BLACKS:
        return False
    whole = total = gapless = 0
    counts: Counter[int] = Counter()
    for mask in masks:
        keys = _examined(legend, mask)
        runs = Runs.of(np.where(np.isin(keys, codes[1:]), keys, 0))
        _, firsts = np.unique(runs.components().values, return_index=True)
        _, pieces = np.unique(runs.values[firsts], return_counts=True)
        whole, total = whole + int((pieces == 1).sum()), total + len(pieces)
        present = np.intersect1d(legend.keys(mask), codes[1:]).tolist()
        counts[len(present)] += 1
        if present == codes[1 : len(present) + 1]:
            gapless += 1
    if whole < _IN_ONE_PIECE * total:
        return False
    is_varied = max(counts.values()) <= _USUAL_COUNT * len(masks)
    return len(codes) > _MANY_CODES or (is_varied and gapless >= _IN_ONE_PIECE * len(masks))
