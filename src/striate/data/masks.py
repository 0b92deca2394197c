"""Masks as labels: in a file, in an array, or one file an object. Loaded, each is a `Mask`."""

from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from striate.data.annotation import Annotation
from striate.data.cache import release
from striate.data.formats import masks, pictures, registry
from striate.data.formats.channel_files import leading_file
from striate.data.samples import Array, Shape, row_blocks
from striate.data.scenes import Scene, content_hash
from striate.errors import StriateError
from striate.graph.shapes import format_shape
from striate.text import shortened


class Reading(NamedTuple):
    """What the user, or a file beside the masks, says of their codes."""

    kind: str | None = None  # "classes" or "objects"
    ignore: str | None = None  # a value, a colour such as #ff00ff, or "none"
    names: tuple[tuple[int, str], ...] = ()  # of the classes, by their codes
    has_background: bool = True  # where classes come as words: whether what has none is a class too


UNSAID = Reading()


class Census(NamedTuple):
    codes: Array  # the different ones in a mask, in order
    pixels: Array  # of each


@dataclass(frozen=True, eq=False, repr=False)
class Mask(Annotation):
    codes: Array  # a whole number a pixel of the upright source, perhaps memory-mapped
    reading: Reading = UNSAID
    palette: tuple[int, ...] | None = None  # the colour of each code, if the file was indexed
    is_lossy: bool = False
    # Where classes come as words, the codes only count from 1. These are their classes, or None to ignore.
    code_names: tuple[str | None, ...] | None = None

    def key(self) -> Any:
        return content_hash(self.codes), self.reading, self.palette, self.code_names

    @cached_property
    def census(self) -> Census:
        parts = [_census(self.codes[rows]) for rows in row_blocks(self.codes)]
        release(self.codes)
        codes, places = np.unique(np.concatenate([part.codes for part in parts]), return_inverse=True)
        pixels = np.bincount(places, np.concatenate([part.pixels for part in parts]))
        return Census(codes, pixels.astype(np.int64))


def _census(codes: Array) -> Census:
    if codes.dtype.kind != "u":
        return Census(*np.unique(codes, return_counts=True))
    counts = np.bincount(codes.ravel())
    return Census(np.flatnonzero(counts), counts[counts > 0])


@dataclass(frozen=True, eq=False, repr=False)
class MaskFile(Annotation):
    paths: tuple[Path, ...]  # any after the first add to it
    reading: Reading = UNSAID

    def key(self) -> Any:
        return self.paths, self.reading

    @property
    def files(self) -> tuple[Path, ...]:
        return self.paths

    def decode(self, source_shape: Shape, item: Any) -> Array:
        return reduce(np.maximum, (_read(path, source_shape, item) for path in self.paths))

    def loaded(self, scene: Scene, decoded: Array | None) -> Mask:
        assert decoded is not None
        is_lossy = self.paths[0].suffix.lower() in masks.LOSSY_SUFFIXES
        return Mask(decoded, self.reading, masks.palette_of(self.paths[0]), is_lossy)


@dataclass(frozen=True, eq=False, repr=False)
class MaskInMemory(Annotation):
    values: Any  # an array or a PIL image
    reading: Reading = UNSAID
    code_names: tuple[str | None, ...] | None = None

    def key(self) -> Any:
        return content_hash(np.ascontiguousarray(self.values)), self.reading, self.code_names

    def decode(self, source_shape: Shape, item: Any) -> Array:
        values = self.values if isinstance(self.values, np.ndarray) else masks.of_picture(self.values)
        if values.shape[1:] == source_shape != values.shape[:-1]:
            values = np.moveaxis(values, 0, -1)
        try:
            codes = masks.as_codes(values, len(source_shape))
        except StriateError as error:
            raise StriateError(f"its mask: {error}") from None
        return fitted(codes, source_shape, item, "its mask")

    def loaded(self, scene: Scene, decoded: Array | None) -> Mask:
        assert decoded is not None
        return Mask(decoded, self.reading, code_names=self.code_names)


@dataclass(frozen=True, eq=False, repr=False)
class ObjectFiles(Annotation):
    """A file for each object, in which whatever is not 0 belongs to it."""

    paths: tuple[Path, ...]

    def key(self) -> Any:
        return self.paths

    @property
    def files(self) -> tuple[Path, ...]:
        return self.paths

    def decode(self, source_shape: Shape, item: Any) -> Array:
        numbers = np.zeros(source_shape, np.uint16)
        for number, path in enumerate(self.paths, 1):
            codes = _read(path, source_shape, item)
            numbers[(codes != 0) & (codes != masks.COLOUR)] = number
        return numbers

    def loaded(self, scene: Scene, decoded: Array | None) -> Mask:
        assert decoded is not None
        return Mask(decoded, Reading("objects"))


def _read(path: Path, source_shape: Shape, item: Any) -> Array:
    try:
        codes = masks.read_codes(path, len(source_shape), leading_file(item))
    except StriateError as error:
        raise StriateError(f"its mask {path.name}: {error}") from None
    return fitted(codes, source_shape, item, f"its mask {path.name}")


def fitted(codes: Array, source_shape: Shape, item: Any, title: str) -> Array:
    """A mask that was drawn on a photo as it is stored gets the photo's turn."""
    if codes.shape == source_shape:
        return codes
    if codes.shape == source_shape[::-1] and pictures.is_sideways(turn := registry.turn_of(item)):
        return np.ascontiguousarray(pictures.upright(codes[..., None], turn)[..., 0])
    raise wrong_size(source_shape, codes.shape, title)


def wrong_size(source_shape: Shape, shape: Shape, title: str) -> StriateError:
    stated = shortened(format_shape(shape))  # a damaged file may state any number
    return StriateError(f"it is {format_shape(source_shape)}, but {title} is {stated}")
