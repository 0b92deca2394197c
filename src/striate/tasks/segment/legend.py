"""What the codes in a set's masks mean. It is decided once, from the training masks, and then saved."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from striate.data.formats.masks import COLOUR, GREY, unpacked
from striate.data.masks import Mask
from striate.errors import StriateError
from striate.graph import Array
from striate.tasks.segment.runs import Runs
from striate.text import listed

IGNORED = 255  # in place of a class
MOST_CLASSES = 255

_EXAMINED_MASKS, _EXAMINED_PIXELS = 48, 1 << 22
_VOID_COLOUR = COLOUR | 0xE0E0C0  # Pascal VOC's outlines
_TOPS = (255, 65535)
_SPARSEST_CODES = 4  # numbers a class; 0, 1, 2 and 255 leave a gap before the top, and 0, 128 and 255 do not
_FEWEST_BLURRED_CODES = 16
_BLUR = 48  # levels; JPEG's ringing stays within this of a true code
_RAREST_SOLID = 1e-3  # of the foreground's flat pixels; a rarer code is an accident of compression
_IN_ONE_PIECE = 0.8  # of the codes in a mask, if they number objects
_USUAL_COUNT = 0.7  # of the masks; if more have one count of codes, those are the same organs each time
_MANY_CODES = 32


@dataclass(frozen=True)
class Legend:
    codes: tuple[int, ...]  # what a mask holds for each class, in order
    names: tuple[str, ...]
    ignored: tuple[int, ...] = ()
    palette: tuple[int, ...] | None = None  # of indexed masks
    is_blurred: bool = False  # each code stands for the nearest of `codes`
    is_numbered: bool = False  # each code but the background's is an object
    is_outlined: bool = False  # objects were drawn one by one, each with its class
    is_by_colour: bool = False  # an indexed mask is read by its colours

    @classmethod
    def of(cls, masks: Sequence[Mask]) -> "Legend":
        if masks[0].outline_classes is not None:
            return cls._of_outlines(masks)
        reading, some = masks[0].reading, masks[:: -(-len(masks) // _EXAMINED_MASKS)]
        palette, is_by_colour = _shared_palette(masks)
        legend = cls((), (), palette=palette, is_by_colour=is_by_colour)
        codes = np.unique(np.concatenate([legend.keys(mask) for mask in masks])).tolist()
        if reading.kind != "objects" and (levels := _unblurred(legend, some, len(codes))):
            legend, codes = replace(legend, is_blurred=True), levels
        ignored = _ignored(codes, reading.ignore, is_by_colour)
        codes = [code for code in codes if code not in ignored]
        if reading.kind == "objects" or (
            reading.kind is None
            and not (legend.is_blurred or reading.names)
            and _are_numbered(legend, some, codes)
        ):
            return replace(
                legend, codes=(0, 1), names=("background", "object"), ignored=ignored, is_numbered=True
            )
        if len(codes) > MOST_CLASSES:
            raise StriateError(
                f"the masks hold {len(codes):,} different values, past the limit of {MOST_CLASSES} classes; "
                "if those number the objects, give --masks objects"
            )
        if len(codes) < 2:
            raise StriateError(
                f"the masks hold only {listed(list(map(spelled, codes))) or 'values to ignore'}, so there is "
                "nothing to tell apart"
                + ("; JPEG blurs values that are close together" if legend.is_blurred else "")
            )
        return replace(legend, codes=tuple(codes), names=_names(codes, dict(reading.names)), ignored=ignored)

    @classmethod
    def _of_outlines(cls, masks: Sequence[Mask]) -> "Legend":
        names = sorted({name for mask in masks for name in mask.outline_classes or () if name is not None})
        if not 0 < len(names) < MOST_CLASSES:
            raise StriateError(f"the outlines must be of 1 to {MOST_CLASSES - 1} classes, not {len(names):,}")
        return cls(tuple(range(len(names) + 1)), ("background", *names), is_outlined=True)

    @property
    def has_background(self) -> bool:
        """Whether the first class is no object, and is left out of the scores."""
        return self.codes[0] in (0, COLOUR) or self.names[0].casefold() == "background"

    @property
    def separates(self) -> bool:
        """Whether touching objects are told apart."""
        return self.is_numbered or self.is_outlined

    @property
    def is_coloured(self) -> bool:
        return self.codes[0] >= COLOUR

    @property
    def table(self) -> Array:
        """Each class's value, or its row of red, green and blue."""
        codes = np.array(self.codes)
        if self.is_coloured:
            return unpacked(codes)
        return codes.astype(np.int32 if codes[0] < 0 else np.min_scalar_type(codes[-1]))

    def keys(self, mask: Mask) -> Array:
        """The mask's different codes, in the terms of this legend."""
        codes = mask.census[0].astype(np.int64)
        if not self.is_by_colour:
            return codes
        if mask.palette:
            return np.take(mask.palette, codes, mode="clip")
        return np.where((codes >= 0) & (codes <= 255), COLOUR | codes * GREY, codes)

    def classes_of(self, mask: Mask) -> Array:
        """The class of each of the mask's different codes: `IGNORED`, or -1 if it is unknown."""
        if mask.outline_classes is not None:
            return self._classes_of_outlines(mask.census[0], mask.outline_classes)
        keys = self.keys(mask)
        if self.is_numbered:
            return np.where(np.isin(keys, self.ignored), IGNORED, ~np.isin(keys, (0, COLOUR)))
        known = dict.fromkeys(self.ignored, IGNORED) | {code: place for place, code in enumerate(self.codes)}
        if self.is_blurred or mask.is_lossy:
            keys = np.array(list(known))[_distances(keys, np.array(list(known))).argmin(1)]
        return np.array([known.get(key, -1) for key in keys.tolist()])

    def _classes_of_outlines(self, numbers: Array, names: Sequence[str | None]) -> Array:
        known: dict[str | None, int] = {name: place for place, name in enumerate(self.names) if place}
        other = 1 if len(self.codes) == 2 and not self.is_outlined else -1
        return np.array([0, *((known | {None: IGNORED}).get(name, other) for name in names)])[numbers]

    def unknown(self, mask: Mask) -> list[str]:
        is_unknown = self.classes_of(mask) < 0
        if mask.outline_classes is not None:
            return [str(mask.outline_classes[number - 1]) for number in mask.census[0][is_unknown]]
        return list(map(spelled, self.keys(mask)[is_unknown].tolist()))

    def to_json(self) -> dict[str, Any]:
        return {
            name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Legend":
        fields: dict[str, Any] = {
            name: tuple(x) if isinstance(x, list) else x for name, x in dict(saved).items()
        }
        legend = cls(**fields)
        numbers = (*legend.codes, *legend.ignored, *(legend.palette or ()))
        is_sound = (
            2 <= len(legend.codes) == len(legend.names) <= MOST_CLASSES
            and all(type(number) is int and abs(number) < 2**31 for number in numbers)
            and all(isinstance(name, str) for name in legend.names)
            and all(isinstance(value, bool) for name, value in fields.items() if name.startswith("is_"))
            and len(legend.palette or ()) <= 256
        )
        if not is_sound:
            raise ValueError("its legend of the masks is damaged")
        return legend


def spelled(code: int) -> str:
    return f"#{code - COLOUR:06x}" if code >= COLOUR else str(code)


def _names(codes: list[int], given: dict[int, str]) -> tuple[str, ...]:
    usual = {0: "background", COLOUR: "background"}
    if len(codes) == 2 and codes[0] in usual:
        usual[codes[1]] = "foreground"
    return tuple(given.get(code) or usual.get(code) or spelled(code) for code in codes)


def _shared_palette(masks: Sequence[Mask]) -> tuple[tuple[int, ...] | None, bool]:
    """The palette that all indexed masks agree on; and whether, failing that, colours must be compared."""
    if any(mask.census[0][-1] >= COLOUR for mask in masks):
        return None, True
    colours: dict[int, int] = {}
    for mask in masks:
        for code in mask.census[0].tolist() if mask.palette else ():
            colour = int(np.take(mask.palette or (), code, mode="clip"))
            if colours.setdefault(code, colour) != colour:
                return None, True
    palettes = [mask.palette for mask in masks if mask.palette]
    if (
        palettes
        and len(palettes) < len(masks)
        and any(not mask.palette and 255 in mask.census[0] for mask in masks)
    ):
        return None, True  # an optimiser has turned some black and white masks into indices
    return max(palettes, key=len, default=None), False


def _ignored(codes: list[int], asked: str | None, is_by_colour: bool) -> tuple[int, ...]:
    if asked is None:
        found = [code for code in codes if code < 0 or code == _VOID_COLOUR]
        others = [code for code in codes[:-1] if code > 0]
        if codes[-1] in _TOPS and others and others[-1] < min(_SPARSEST_CODES * len(others), codes[-1] // 2):
            found.append(codes[-1])
        return tuple(found) if len(codes) - len(found) > 1 else ()
    if asked == "none":
        return ()
    if re.fullmatch(r"#?[0-9a-fA-F]{6}", asked) and (is_by_colour or asked.startswith("#")):
        return (COLOUR | int(asked.removeprefix("#"), 16),)
    if not re.fullmatch(r"-?\d{1,7}", asked):
        raise StriateError(f"ignore must be a whole number, a colour such as #ff00ff, or none, not {asked!r}")
    return (COLOUR | int(asked) * GREY if is_by_colour else int(asked),)


def _examined(legend: Legend, mask: Mask) -> Array:
    """The keys in the middle of a mask, or in all of one that is not huge."""
    shrink = max(mask.codes.size / _EXAMINED_PIXELS, 1) ** (1 / mask.codes.ndim)
    margins = [round(length * (1 - 1 / shrink) / 2) for length in mask.codes.shape]
    middle = mask.codes[tuple(slice(margin, -margin or None) for margin in margins)]
    return legend.keys(mask).astype(np.int32)[np.searchsorted(mask.census[0], middle)]


def _distances(keys: Array, levels: Array) -> Array:
    """`(keys, levels)`, in the channel that differs most."""
    ours, theirs = (np.where(x[:, None] >= COLOUR, unpacked(x), x[:, None]) for x in (keys, levels))
    return np.abs(ours[:, None] - theirs).max(-1)


def _unblurred(legend: Legend, masks: Sequence[Mask], count: int) -> list[int]:
    """The true codes of masks that JPEG or a smooth resize has blurred, which are those of their flat parts.

    Sharp masks give none.
    """
    is_lossy = any(mask.is_lossy for mask in masks)
    if count < _FEWEST_BLURRED_CODES and not is_lossy:
        return []
    solid: Counter[int] = Counter()
    solid_codes = all_codes = brightest = 0
    for mask in masks:
        keys = _examined(legend, mask)
        is_flat = np.logical_and.reduce(
            [keys == np.roll(keys, by, axis) for axis in range(keys.ndim) for by in (1, -1)]
        )
        found = dict(zip(*(x.tolist() for x in np.unique(keys[is_flat], return_counts=True)), strict=True))
        solid.update(found)
        solid_codes, all_codes = solid_codes + len(found), all_codes + len(np.unique(keys))
        brightest = max(brightest, int(keys.max()))
    if not is_lossy and 2 * solid_codes > all_codes:
        return []
    levels: list[int] = []
    foreground = solid.total() - max(solid.values(), default=0)
    for code, pixels in solid.most_common():
        is_new = not levels or _distances(np.array([code]), np.array(levels)).min() > _BLUR
        if is_new and pixels >= _RAREST_SOLID * foreground:
            levels.append(code)
    if brightest <= 255 and brightest > max(levels, default=0) + _BLUR:  # thin lines are nowhere flat
        levels.append(brightest)
    return sorted(map(_purest, levels))


def _purest(code: int) -> int:
    """JPEG leaves pure red as 254, 0, 0."""
    channels = unpacked(code if code >= COLOUR else code * GREY).astype(int)
    red, green, blue = np.select([channels <= 3, channels >= 252], [0, 255], channels).tolist()
    return COLOUR | red << 16 | green << 8 | blue if code >= COLOUR else red


def _are_numbered(legend: Legend, masks: Sequence[Mask], codes: list[int]) -> bool:
    """Numbered objects are each in one piece, and masks differ in how many they have."""
    if len(codes) <= 3 or codes[0] not in (0, COLOUR):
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
        gapless += present == codes[1 : len(present) + 1]
    if whole < _IN_ONE_PIECE * total:
        return False
    is_varied = max(counts.values()) <= _USUAL_COUNT * len(masks)
    return len(codes) > _MANY_CODES or (is_varied and gapless >= _IN_ONE_PIECE * len(masks))
