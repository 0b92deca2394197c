"""Masks for samples that are arrays. A mask's shape shows which axes of its sample are space."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from striate.data import cache
from striate.data.annotation import Annotation, objects
from striate.data.formats import registry
from striate.data.formats.npy import read_npy
from striate.data.masks import MaskFile, MaskInMemory, Reading
from striate.data.names import TABLE_SUFFIXES, is_media, suffix
from striate.data.samples import Array, Hints, Layout, Shape
from striate.data.sources.layouts import channels_last
from striate.errors import StriateError

_ALIGNMENT = 8  # bytes, so that values of any type can be read in place
_FEWEST_STEPS = 16  # of a signal; so few tags may equal its length by chance
_IN_RUNS = 0.75  # runs of four steps; dense tags reach a half


def wants_masks(hints: Hints) -> bool:
    return hints.wanted == "masks"


def layout_beside(sample: Shape, mask: Shape) -> Layout | None:
    """Of one sample. None if the two do not cover the same space."""
    if sample == mask:
        if len(sample) > 1 and sample[-1] in (1, 3):
            return "channels-last"
        return "channels-first" if len(sample) > 1 and sample[0] == 1 else "no-channels"
    is_signal = len(sample) < 3  # whose masks have no channels, lest a picture's of another size pass for one
    if sample[:-1] == mask or (sample[:-1] == mask[:-1] and not is_signal):
        return "channels-last"
    if sample[1:] == mask or (sample[1:] == mask[1:] and not is_signal):
        return "channels-first"
    return "no-channels" if sample in (mask[:-1], mask[1:]) else None


def are_masks(samples: Array, labels: Array, hints: Hints) -> bool:
    """Of two arrays in a file. A row of labels that is as long as its signal may as well be tags."""
    if labels.ndim < 2 or layout_beside(samples.shape[1:], labels.shape[1:]) is None:
        return False
    return labels.ndim > 2 or wants_masks(hints) or (hints.task is None and _come_in_runs(labels))


def _come_in_runs(labels: Array) -> bool:
    """Whether they are whole numbers, and one that is not 0 is mostly followed by itself."""
    if labels.shape[1] < _FEWEST_STEPS or labels.dtype.kind not in "biuf" or (labels % 1).any():
        return False
    is_marked = labels[:, :-1] != 0
    return bool(np.sum(is_marked & (labels[:, 1:] == labels[:, :-1])) > _IN_RUNS * is_marked.sum())


def is_one_sample(path: Path, hints: Hints) -> bool:
    """Whether a file's array has no axis of samples, for a model that takes any size."""
    if not (wants_masks(hints) and hints.model_shape) or (hints.schema and hints.schema.is_log):
        return False
    (*space, channels), shape = hints.model_shape, _read(path).shape
    has_channel_axis = len(shape) == len(space) + 1 and shape[-1] == channels
    return has_channel_axis or (len(shape) == len(space) and channels == 1)


def label_rows(source: Any, labels: Any) -> bool:
    """Whether these are a label for each row of a log, and not a mask for each sample."""
    if isinstance(source, str | os.PathLike):
        is_table = suffix(os.fspath(source)) in TABLE_SUFFIXES
    else:
        is_table = getattr(source, "ndim", None) in (1, 2) and len(source) > 0
    first = next(iter(labels), None)
    return is_table and np.isscalar(first) and not (is_media(str(first)) or suffix(str(first)) == ".npy")


def annotations(given: Any, hints: Hints) -> Array:
    """From an array, or from a list of arrays, pictures and paths."""
    reading = Reading(hints.masks, hints.ignore)

    def annotation(mask: Any) -> Annotation:
        if isinstance(mask, Annotation):
            return mask
        if isinstance(mask, str | os.PathLike):
            return MaskFile((Path(mask).expanduser(),), reading)
        if not np.ndim(mask):
            raise StriateError("segmentation needs a mask for each sample, and not one label")
        if hasattr(mask, "getexif"):
            return MaskInMemory(mask, reading)
        values = np.asarray(mask)
        if values.ndim == 1 and all(isinstance(word, str) for word in values):
            names, places = np.unique(values.astype(str), return_inverse=True)
            of_words = Reading("classes", hints.ignore, has_background=False)
            return MaskInMemory(places + 1, of_words, tuple(names.tolist()))
        return MaskInMemory(values, reading)

    if isinstance(given, str | os.PathLike):
        raise StriateError("give the one folder that holds both the samples and their masks, or two lists")
    return objects(map(annotation, given))


def with_layout(hints: Hints, samples: Any, labels: Array) -> Hints:
    """Unless the user or a model says where the channels are, the first mask does."""
    if hints.layout or hints.model_shape or isinstance(samples, str | os.PathLike) or not len(labels):
        return hints
    first: Any = next(iter(samples), None)
    if not (isinstance(labels[0], MaskInMemory) and hasattr(first, "shape")):
        return hints
    return replace(hints, layout=layout_beside(tuple(first.shape), np.shape(labels[0].values)))


def read_files(
    items: list[Any], labels: Array | None, layout: Layout | None, expected: Shape | None = None
) -> tuple[list[Any], Layout | None]:
    """Samples that have a .npy file each. They are copied into one file, so as to take no memory."""
    forms: list[tuple[Shape, np.dtype[Any]] | StriateError] = []

    def chunks() -> Iterator[Array]:
        nonlocal layout
        for row, item in enumerate(items):
            try:
                values = _read(item)
                if layout is None and labels is not None:
                    layout = layout_beside(values.shape, _mask_shape(labels[row].files[0]))
                (values,) = channels_last(values[None], Hints(layout=layout, expected=expected))
            except StriateError as error:
                forms.append(error)
            else:
                forms.append((values.shape, values.dtype))
                yield from (values, np.zeros(-values.nbytes % _ALIGNMENT, np.uint8))

    stored, position, samples = cache.collect(chunks()), 0, list[Any]()
    for form in forms:
        if isinstance(form, StriateError):
            samples.append(form)
        else:
            samples.append(np.ndarray(*form, stored, position))
            position += samples[-1].nbytes + -samples[-1].nbytes % _ALIGNMENT
    return samples, layout


def _mask_shape(path: Path) -> Shape:
    return _read(path).shape if path.suffix.lower() == ".npy" else registry.header(path).shape[:-1]


def _read(item: Path | StriateError) -> Array:
    if isinstance(item, StriateError):
        raise item
    with registry.reasons(), item.open("rb") as file:
        return read_npy(file, item.stat().st_size)
