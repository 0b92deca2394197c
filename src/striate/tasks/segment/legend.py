"""What the codes in a set's masks mean. It is decided once, from the training masks, and then saved."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from striate.data.formats.masks import COLOUR, GREY, unpacked
from striate.data.masks import Mask
from striate.graph import Array
from striate.text import listed

IGNORED = 255  # in place of a class
MOST_CLASSES = 255
BLACKS = (0, COLOUR)  # as a value and as a colour
BACKGROUND = "background"

_LARGEST_PALETTE = 256


@dataclass(frozen=True)
class Legend:
    codes: tuple[int, ...]  # what a mask holds for each class, in order
    names: tuple[str, ...]
    ignored: tuple[int, ...] = ()
    palette: tuple[int, ...] | None = None  # of indexed masks
    is_blurred: bool = False  # each code stands for the nearest of `codes`
    is_numbered: bool = False  # each code but the background's is an object
    is_named: bool = False  # the classes came as words, and the codes only count them
    is_outlined: bool = False  # and objects were drawn one by one, each with its class
    is_by_colour: bool = False  # an indexed mask is read by its colours

    @property
    def has_background(self) -> bool:
        """Whether the first class is no object, and is left out of the scores."""
        return self.codes[0] in BLACKS or self.names[0].casefold() == BACKGROUND

    @property
    def foreground(self) -> slice:
        """Of the classes."""
        return slice(1 if self.has_background else 0, None)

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
        codes = mask.census.codes.astype(np.int64)
        if not self.is_by_colour:
            return codes
        if mask.palette:
            return np.take(mask.palette, codes, mode="clip")
        return np.where((codes >= 0) & (codes <= 255), COLOUR | codes * GREY, codes)

    def classes_of(self, mask: Mask) -> Array:
        """The class of each of the mask's different codes: `IGNORED`, or -1 if it is unknown."""
        if mask.code_names is not None:
            return self._classes_of_names(mask.census.codes, mask.code_names)
        keys = self.keys(mask)
        if self.is_numbered:
            return np.select([np.isin(keys, self.ignored), np.isin(keys, BLACKS)], [IGNORED, 0], default=1)
        known = dict.fromkeys(self.ignored, IGNORED) | {code: place for place, code in enumerate(self.codes)}
        if self.is_blurred or mask.is_lossy:
            keys = np.array(list(known))[distances(keys, np.array(list(known))).argmin(1)]
        return np.array([known.get(key, -1) for key in keys.tolist()])

    def _classes_of_names(self, codes: Array, names: Sequence[str | None]) -> Array:
        """To a model of one unnamed foreground, every name is that. The code 0 has no name."""
        known: dict[str | None, int] = {None: IGNORED}
        known.update((name, place) for place, name in enumerate(self.names))
        other = 1 if len(self.codes) == 2 and not self.is_named else -1
        unnamed = 0 if self.codes[0] in BLACKS else IGNORED
        return np.array([unnamed, *(known.get(name, other) for name in names)])[codes]

    def unknown(self, mask: Mask) -> list[str]:
        is_unknown = self.classes_of(mask) < 0
        if mask.code_names is not None:
            return [str(mask.code_names[number - 1]) for number in mask.census.codes[is_unknown]]
        return list(map(spelled, self.keys(mask)[is_unknown].tolist()))

    def remarks(self) -> Iterator[str]:
        """On whatever was not taken at face value."""
        codes, ignored = (listed(list(map(spelled, each))) for each in (self.codes, self.ignored))
        if self.is_numbered:
            yield "each value in a mask is one object; if the values are classes, give --masks classes"
        if self.is_blurred:
            yield f"the masks are blurred, so each value is read as the nearest of {codes}"
        if self.ignored:
            yield f"pixels of {ignored} are ignored; --ignore none makes them a class"

    def to_json(self) -> dict[str, Any]:
        return {name: list(x) if isinstance(x, tuple) else x for name, x in asdict(self).items()}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Legend":
        fields: dict[str, Any] = dict(saved)
        fields |= {name: tuple(x) for name, x in fields.items() if isinstance(x, list)}
        legend = cls(**fields)
        numbers = (*legend.codes, *legend.ignored, *(legend.palette or ()))
        is_sound = (
            2 <= len(legend.codes) == len(legend.names) <= MOST_CLASSES
            and all(type(number) is int and abs(number) < 2**31 for number in numbers)
            and all(isinstance(name, str) for name in legend.names)
            and all(isinstance(value, bool) for name, value in fields.items() if name.startswith("is_"))
            and len(legend.palette or ()) <= _LARGEST_PALETTE
        )
        if not is_sound:
            raise ValueError("its legend of the masks is damaged")
        return legend


def spelled(code: int) -> str:
    return f"#{code - COLOUR:06x}" if code >= COLOUR else str(code)


def distances(keys: Array, levels: Array) -> Array:
    """`(keys, levels)`, in the channel that differs most."""
    ours, theirs = (np.where(x[:, None] >= COLOUR, unpacked(x), x[:, None]) for x in (keys, levels))
    return np.abs(ours[:, None] - theirs).max(-1)
