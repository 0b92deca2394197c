"""Raw samples to blocks of a network's shape, on all cores."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from striate.data.formats import pictures, video
from striate.data.names import is_video
from striate.data.preprocessing import Preprocessing
from striate.data.resizing import fit_block, fit_picture
from striate.data.samples import KINDS, Array, row_blocks
from striate.data.units import Extent, convert
from striate.errors import ShapeError, StriateError
from striate.graph.shapes import format_shape

Block = tuple[Array, dict[int, str]]  # the samples that could be read, and for each other row, why not

_NOT_FINITE = "it holds NaN, an infinity or a missing value"
# A JPEG is decoded at this many times the final size or more, so that the final filter decides how it looks.
_HEADROOM = 1.5
_LEAST_DECODED = 128  # pixels a side: fewer would save little time, and change the result more
_TINY_BYTES = 4096


def array_blocks(array: Array, preprocessing: Preprocessing, threads: int | None) -> Iterator[Block]:
    _check_shape(array.shape[1:], preprocessing)
    factor = _factor([array], preprocessing)

    def work(rows: slice) -> Block:
        finite = _finite_rows(array[rows])
        block = array[rows] if finite.all() else array[rows][finite]
        problems = dict.fromkeys((rows.start + np.flatnonzero(~finite)).tolist(), _NOT_FINITE)
        if not len(block):
            return block, problems
        return fit_block(convert(block, factor, preprocessing.units), preprocessing), problems

    growth = math.ceil(math.prod(preprocessing.shape) / array[0].size)
    tasks = list(row_blocks(array, block_bytes=(4 << 20) // growth))
    return _in_order(work, tasks, (threads or _cores()) if len(tasks) > 1 else 1)


def item_blocks(items: list[Any], preprocessing: Preprocessing, threads: int | None) -> Iterator[Block]:
    arrays = [item for item in items if isinstance(item, np.ndarray)]
    # Floats and integers are told apart, so that one list may hold pictures of both kinds.
    factors = {
        floats: _factor([array for array in arrays if (array.dtype.kind == "f") == floats], preprocessing)
        for floats in {array.dtype.kind == "f" for array in arrays}
    }

    def work(rows: range) -> Block:
        samples, problems = [np.empty((0, *preprocessing.shape), preprocessing.dtype)], {}
        for row in rows:
            try:
                samples.append(_decode_item(items[row], preprocessing, factors))
            except StriateError as error:
                problems[row] = str(error)
        return np.concatenate(samples), problems

    threads = (threads or _cores()) if _suit_threads(items) else 1
    step = max(1, min(16, len(items) // (4 * threads)))
    return _in_order(work, [range(len(items))[n : n + step] for n in range(0, len(items), step)], threads)


def is_ready(array: Array, preprocessing: Preprocessing) -> bool:
    """Whether loading would only copy the array."""
    return (
        array.shape[1:] == preprocessing.shape == preprocessing.content_shape == preprocessing.expected_shape
        and array.dtype == preprocessing.dtype
        and array.flags.c_contiguous
        and preprocessing.crop_fraction == 1
        and _factor([array], preprocessing) == 1
        and all(_finite_rows(array[rows]).all() for rows in row_blocks(array))
    )


def _finite_rows(block: Array) -> Array:
    if block.dtype.kind != "f":
        return np.ones(len(block), bool)
    with np.errstate(over="ignore"):
        finite: Array = np.isfinite(block.astype(np.float32, copy=False))
    return np.asarray(finite.reshape(len(block), -1).all(1))


def _factor(arrays: list[Array], preprocessing: Preprocessing) -> float:
    if preprocessing.rank == 1 or (
        preprocessing.units == "bytes" and all(a.dtype == np.uint8 for a in arrays)
    ):
        return 1.0
    return Extent.of(arrays).factor_to(preprocessing.units)


def _check_shape(shape: Sequence[int], preprocessing: Preprocessing) -> None:
    # A signal of another length is far more often a stray column than one that ought to be stretched.
    fixed = preprocessing.original if preprocessing.rank == 1 else None
    if len(shape) != len(preprocessing.shape) or (fixed and tuple(shape) != fixed):
        raise ShapeError(
            f"the model takes {KINDS[preprocessing.rank]}s of {format_shape(preprocessing.expected_shape)}, "
            f"but got {KINDS[len(shape) - 1]}s of {format_shape(shape)}"
        )


def _decode_item(item: Any, preprocessing: Preprocessing, factors: dict[bool, float]) -> Array:
    """A block of one sample."""
    if isinstance(item, StriateError):
        raise item
    if isinstance(item, np.ndarray):
        _check_shape(item.shape, preprocessing)
        if not _finite_rows(item[None]).all():
            raise StriateError(_NOT_FINITE)
        return fit_block(
            convert(item[None], factors[item.dtype.kind == "f"], preprocessing.units), preprocessing
        )
    if isinstance(item, Path) and not _is_file(item):
        raise StriateError("No such file")
    rank, kind = (3, "video") if is_video(item) else (2, "picture")
    if rank != preprocessing.rank or preprocessing.shape[-1] not in (1, 3):
        raise StriateError(
            f"a {kind}, but the model takes {KINDS[preprocessing.rank]}s "
            f"of {format_shape(preprocessing.shape)}"
        )
    factor = Extent(0, 255, whole=True, floats=False, uint8=True).factor_to(preprocessing.units)
    pixels = _decode_clip(item, preprocessing) if rank == 3 else _decode_picture(item, preprocessing)
    return convert(pixels, factor, preprocessing.units)


def _decode_picture(source: Any, preprocessing: Preprocessing) -> Array:
    *space, channels = preprocessing.content_shape
    # A crop fraction comes with published weights, and their published answers come from a full decode.
    enough = tuple(max(math.ceil(_HEADROOM * n), _LEAST_DECODED) for n in space)
    at_least = enough if preprocessing.crop_fraction == 1 else None
    return fit_picture(pictures.decode(source, channels, at_least=at_least), preprocessing)


def _decode_clip(path: Path, preprocessing: Preprocessing) -> Array:
    """Time is always stretched, and each frame is resized as a picture would be."""
    count, channels = preprocessing.content_shape[0], preprocessing.shape[-1]
    still = replace(preprocessing, shape=preprocessing.shape[1:], original=None)
    frames = [fit_picture(pictures.flattened(frame, channels), still) for frame in video.frames(path, count)]
    return np.pad(np.stack(frames, 1), [(0, 0), (preprocessing.margin,) * 2, (0, 0), (0, 0), (0, 0)])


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


def _cores() -> int:
    import loky

    return loky.cpu_count()


def _in_order(work: Callable[[Any], Block], tasks: Sequence[Any], threads: int) -> Iterator[Block]:
    """Pillow, PyAV and NumPy release the interpreter's lock. Few tasks run ahead, which bounds the memory."""
    if threads == 1:
        yield from map(work, tasks)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    pool = ThreadPoolExecutor(threads)
    running: deque[Future[Block]] = deque()
    try:
        for task in tasks:
            running.append(pool.submit(work, task))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
