"""Raw samples to blocks of a network's shape, on all cores."""

import math
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from striate.data.formats import dicom, registry, sound, version1
from striate.data.formats.base import Request, depth_of
from striate.data.names import is_sound, is_video
from striate.data.preprocessing import Preprocessing
from striate.data.resizing import fit_block, fit_picture, resampled
from striate.data.samples import KINDS, Array, Shape, row_blocks
from striate.data.threads import in_order
from striate.data.units import ABSURD, NOT_FINITE, are_usable, array_factors, convert, file_factor
from striate.errors import ShapeError, StriateError
from striate.graph.shapes import format_shape
from striate.resources import default_threads

Block = tuple[Array, dict[int, str]]  # the samples that could be read, and for each other row, why not

# A JPEG is decoded at this many times the final size or more, so that the final filter decides how it looks.
_HEADROOM = 1.5
_LEAST_DECODED = 128  # pixels a side: fewer would save little time, and change the result more
_TINY_BYTES = 4096
_BLOCK_BYTES = 4 << 20
_MOST_FILES_A_TASK = 16
_TASKS_A_THREAD = 4  # at least, so that the threads finish at about the same time


def array_blocks(array: Array, preprocessing: Preprocessing, threads: int | None) -> Iterator[Block]:
    _check_shape(array.shape[1:], preprocessing)

    def work(rows: slice) -> Block:
        block, problems = _prepared(array[rows], preprocessing)
        return block, {rows.start + row: reason for row, reason in problems.items()}

    growth = math.ceil(math.prod(preprocessing.shape) / array[0].size)
    return in_order(work, row_blocks(array, block_bytes=_BLOCK_BYTES // growth), threads)


def item_blocks(items: list[Any], preprocessing: Preprocessing, threads: int | None) -> Iterator[Block]:
    request = _request(preprocessing)

    def work(rows: range) -> Block:
        samples, problems = [np.empty((0, *preprocessing.shape), preprocessing.dtype)], {}
        for row in rows:
            try:
                samples.append(_decode_item(items[row], preprocessing, request))
            except StriateError as error:
                problems[row] = str(error)
        return np.concatenate(samples), problems

    threads = (threads or default_threads()) if _suit_threads(items) else 1
    step = max(1, min(_MOST_FILES_A_TASK, len(items) // (_TASKS_A_THREAD * threads)))
    tasks = [range(start, min(start + step, len(items))) for start in range(0, len(items), step)]
    return in_order(work, tasks, threads)


def is_ready(array: Array, preprocessing: Preprocessing) -> bool:
    """Whether loading would only copy the array."""

    def is_unchanged(block: Array) -> bool:
        prepared, problems = _prepared(block, preprocessing)
        return not problems and np.may_share_memory(prepared, block)

    return (
        array.shape[1:] == preprocessing.shape == preprocessing.content_shape == preprocessing.expected_shape
        and array.dtype == preprocessing.dtype
        and array.flags.c_contiguous
        and all(is_unchanged(array[rows]) for rows in row_blocks(array))
    )


def _prepared(block: Array, preprocessing: Preprocessing, factor: float | None = None) -> Block:
    """Samples of one shape, in the model's units and size. Without `factor`, each shows its own units."""
    given, block = block, preprocessing.in_value_range(block)
    problems = _length_problems(block, preprocessing) or _unusable(block)
    factors = np.full(len(block), factor or 1, np.float32)
    if factor is None and preprocessing.rank > 1:
        factors, misfits = array_factors(given, preprocessing.units, preprocessing.whole_floats_are_bytes)
        problems = misfits | problems
    if len(problems) == len(block):
        return np.empty((0, *preprocessing.shape), preprocessing.dtype), problems

    rows = np.delete(np.arange(len(block)), list(problems))
    if problems:
        block, factors = block[rows], factors[rows]
    block = fit_block(convert(block, factors, preprocessing.units), preprocessing)
    if strange := _scale_problems(block, preprocessing):
        problems |= {int(rows[place]): reason for place, reason in strange.items()}
        block = np.delete(block, list(strange), 0)
    return block, problems


def _scale_problems(block: Array, preprocessing: Preprocessing) -> dict[int, str]:
    if preprocessing.bounds.most_reach is None:
        return {}
    with np.errstate(over="ignore", invalid="ignore"):  # what overflows is out of bounds
        return preprocessing.bounds.scale_problems(preprocessing.scale(block))


def _unusable(block: Array) -> dict[int, str]:
    if are_usable(block):
        return {}
    peaks = np.abs(block).reshape(len(block), -1).max(1).astype(np.float64)
    problems = {}
    for row in np.flatnonzero(~(peaks < ABSURD)).tolist():
        if peaks[row] <= float(np.finfo(np.float32).max):
            problems[row] = f"it holds {peaks[row]:.3g}, which is too large, and may mark a missing value"
        else:
            problems[row] = NOT_FINITE
    return problems


def _length_problems(block: Array, preprocessing: Preprocessing) -> dict[int, str]:
    shortest, longest = preprocessing.bounds.lengths or (1, math.inf)
    if preprocessing.fills_out:
        longest = preprocessing.shape[0]
    if shortest <= block.shape[1] <= longest:
        return {}
    reason = f"it has {block.shape[1]:,} steps, but the model takes signals of {shortest:,} to {longest:,}"
    return dict.fromkeys(range(len(block)), reason)


def _check_shape(shape: Shape, preprocessing: Preprocessing) -> None:
    # A signal of another length is far more often a stray column than one that ought to be stretched.
    fixed = preprocessing.original if preprocessing.rank == 1 else None
    if len(shape) != len(preprocessing.shape) or (fixed and shape != fixed):
        raise ShapeError(
            f"the model takes {KINDS[preprocessing.rank]}s of {format_shape(preprocessing.expected_shape)}, "
            f"but got {KINDS[len(shape) - 1]}s of {format_shape(shape)}"
        )


def _request(preprocessing: Preprocessing) -> Request:
    *space, channels = preprocessing.content_shape
    if preprocessing.rank == 3:
        return Request(channels, frames=space[0])
    # A crop fraction comes with published weights, and their published answers come from a full decode.
    if preprocessing.crop_fraction < 1:
        return Request(channels)
    return Request(channels, at_least=tuple(max(math.ceil(_HEADROOM * n), _LEAST_DECODED) for n in space))


def _decode_item(item: Any, preprocessing: Preprocessing, request: Request) -> Array:
    """A block of one sample."""
    if isinstance(item, StriateError):
        raise item
    if isinstance(item, np.ndarray):
        return _one_prepared(item, preprocessing)
    if isinstance(item, Path) and not (_is_file(item) or dicom.is_series(item)):
        raise StriateError("No such file")
    if is_sound(item) and preprocessing.is_sound:
        return _one_prepared(_whole_sound(item, preprocessing), preprocessing)
    if preprocessing.rank == 1 or is_sound(item):
        raise _misfit(item, preprocessing)
    opened = version1.content if preprocessing.version == 1 else registry.content
    with opened(item, request) as content:
        if isinstance(content, np.ndarray):
            is_pixels = depth_of(content.dtype) != "values"
            factor = file_factor(content, preprocessing.units) if is_pixels else None
            if preprocessing.resize != "stretch" and (spacing := registry.header(item).spacing):
                content = _in_proportion(content, spacing)
            return _one_prepared(content, preprocessing, factor)
        if request.channels not in (1, 3):
            raise _misfit(item, preprocessing)
        pixels = (
            _fit_clip(content, preprocessing) if request.frames else fit_picture(next(content), preprocessing)
        )
    if preprocessing.units == "bytes":
        return pixels
    return convert(pixels, file_factor(pixels, preprocessing.units), preprocessing.units)


def _in_proportion(sample: Array, spacing: tuple[float, ...]) -> Array:
    """With cubes for pixels, and as many of them, so that cropping or padding keeps its shape in space."""
    steps = np.divide(spacing, math.prod(spacing) ** (1 / len(spacing)))
    return resampled(sample, tuple(max(1, round(length)) for length in (steps * sample.shape[:-1]).tolist()))


def _one_prepared(sample: Array, preprocessing: Preprocessing, factor: float | None = None) -> Array:
    _check_shape(sample.shape, preprocessing)
    block, problems = _prepared(sample[None], preprocessing, factor)
    if problems:
        raise StriateError(problems[0])
    return block


def _whole_sound(path: Path, preprocessing: Preprocessing) -> Array:
    assert preprocessing.rate is not None
    most = preprocessing.shape[0]
    with registry.reasons():
        samples = sound.beginning(path, preprocessing.rate, most + 1, preprocessing.shape[-1])
    if len(samples) > most:
        raise StriateError(f"it lasts more than the {most / preprocessing.rate:.3g} s that the model takes")
    return samples


def _misfit(item: Any, preprocessing: Preprocessing) -> StriateError:
    kind = "video" if is_video(item) else "picture"
    if is_sound(item):
        kind = "sound"
    wanted = f"{KINDS[preprocessing.rank]}s of {format_shape(preprocessing.shape)}"
    if preprocessing.is_sound:
        wanted = "sound"
    return StriateError(f"a {kind}, but the model takes {wanted}")


def _fit_clip(frames: Iterator[Any], preprocessing: Preprocessing) -> Array:
    """Time is always stretched, and each frame is resized as a picture would be."""
    still = replace(preprocessing, shape=preprocessing.shape[1:], original=None)
    clip = np.stack([fit_picture(frame, still) for frame in frames], 1)
    return np.pad(clip, [(0, 0), (preprocessing.margin,) * 2, (0, 0), (0, 0), (0, 0)])


def _suit_threads(items: list[Any]) -> bool:
    if len(items) < 2 or len(set(map(id, items))) < len(items):  # one PIL image cannot load in two threads
        return False
    # Opening a tiny file is nearly all Python, so threads would only contend for the interpreter's lock.
    some = items[:: max(1, len(items) // 16)]
    return not all(
        _is_file(item) and not is_video(item) and item.stat().st_size < _TINY_BYTES for item in some
    )


def _is_file(item: Any) -> bool:
    return isinstance(item, Path) and os.path.isfile(item)  # noqa: PTH113 (Path.is_file can raise)
