"""Long sound and video: decoded once, at a fixed rate, and cut into windows of a network's length."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from striate.data import cache
from striate.data.decoding import item_blocks
from striate.data.formats import registry, sound, video
from striate.data.names import is_sound, is_video
from striate.data.preprocessing import Preprocessing
from striate.data.resizing import fit_picture
from striate.data.samples import Array, Progress, row_blocks
from striate.data.threads import in_order
from striate.data.units import convert, file_factor, require_usable
from striate.data.windows.views import Spans, Windows, covering_starts
from striate.errors import StriateError

_SILENT = 1e-4  # of the energy of a recording's loudest window
LEAST_WEIGHT = 1e-30  # so that a wholly silent recording has a mean too
_SECOND_DECIMALS = 4


class _Decoded(NamedTuple):
    steps: Array  # none if it cannot be read
    problem: str | None = None


def lengths_if_long(items: Array | list[Any], preprocessing: Preprocessing, *, always: bool) -> Array | None:
    """Each recording's steps at the model's rate, as its header has them. None if none needs cutting."""
    if preprocessing.rate is None or preprocessing.hop is None:
        return None
    lengths = np.array([_length(item, preprocessing) for item in items])
    return lengths if always or any(_is_cut(length, preprocessing) for length in lengths) else None


def stored(
    items: list[Any],
    lengths: Array,
    preprocessing: Preprocessing,
    problems: dict[int, str],
    key: str | None,
    threads: int | None,
    progress: Progress | None,
) -> tuple[Array, Array]:
    """The steps of all, end to end, and how many each has. They are cached under any `key`."""

    def decode(row: int) -> _Decoded:
        return _decoded(items[row], lengths[row], preprocessing)

    def chunks() -> Iterator[Array]:
        counts = []
        for row, (steps, problem) in enumerate(in_order(decode, range(len(items)), threads)):
            for rows in row_blocks(steps):
                yield steps[rows]
                cache.release(steps)
            counts.append(len(steps))
            if problem:
                problems[row] = problem
            if progress:
                progress(row + 1, len(items))
        yield np.array(counts, np.int64)

    tail = len(items) * np.dtype(np.int64).itemsize
    whole = cache.recall(key) if key else None
    if whole is not None:
        failed = {
            row: decode(row).problem for row in np.flatnonzero(whole[-tail:].view(np.int64) == 0).tolist()
        }
        if all(failed.values()):
            problems.update({row: str(problem) for row, problem in failed.items()})
        else:
            whole = None
    if whole is None:
        step_bytes = math.prod(preprocessing.shape[1:]) * preprocessing.dtype.itemsize
        size = int((lengths + 2 * preprocessing.shape[0]).sum()) * step_bytes + tail
        cache.require_room(size)
        whole = cache.remember(key, chunks(), size) if key else cache.collect(chunks())
    steps = whole[:-tail].view(preprocessing.dtype).reshape(-1, *preprocessing.shape[1:])
    return steps, whole[-tail:].view(np.int64)


def cut(steps: Array, counts: Array, lengths: Array, preprocessing: Preprocessing) -> Spans:
    """Each window's `recording` is its item's row."""
    assert preprocessing.rate and preprocessing.hop
    length, rate = preprocessing.shape[0], preprocessing.rate
    each = [covering_starts(count, length, preprocessing.hop) for count in counts.tolist()]
    recording, within = np.repeat(np.arange(len(counts)), list(map(len, each))), np.concatenate(each)
    windows = Windows(steps, within + (np.cumsum(counts) - counts)[recording], length)
    is_whole = lengths[recording] <= (preprocessing.longest_clip or 0)
    ends = np.where(is_whole, lengths[recording], np.minimum(within + length, lengths[recording]))
    start, end = (np.round(places / rate, _SECOND_DECIMALS) for places in (within, ends))
    weights = _energies(windows) + LEAST_WEIGHT if preprocessing.is_sound else np.ones(len(windows))
    return Spans(windows, recording, start, end, start, 1 / rate, weights)


def without_silence(spans: Spans) -> Spans:
    """The label of a recording is not that of its pauses."""
    assert spans.weights is not None
    loudest = np.zeros(spans.recording.max(initial=0) + 1)
    np.maximum.at(loudest, spans.recording, spans.weights)
    return spans.take(np.flatnonzero(spans.weights >= _SILENT * loudest[spans.recording]))


def _length(item: Any, preprocessing: Preprocessing) -> float:
    """0 for whatever is no recording of the model's kind. Decoding it then says what is wrong."""
    assert preprocessing.rate
    with suppress(StriateError):
        if preprocessing.is_sound and isinstance(item, np.ndarray) and item.ndim == 2:
            return len(item)
        if preprocessing.is_sound and is_sound(item):
            header = registry.header(item)
            return header.shape[0] * preprocessing.rate / (header.rate or 1)
        if preprocessing.rank == 3 and is_video(item) and preprocessing.shape[-1] in (1, 3):
            with registry.reasons():
                return video.seconds(str(item)) * preprocessing.rate
    return 0


def _is_cut(length: float, preprocessing: Preprocessing) -> bool:
    if preprocessing.is_sound:
        return length > preprocessing.shape[0]
    return length > (preprocessing.longest_clip or 0)


def _decoded(item: Any, length: float, preprocessing: Preprocessing) -> _Decoded:
    nothing = np.empty((0, *preprocessing.shape[1:]), preprocessing.dtype)
    if not _is_cut(length, preprocessing):
        ((block, problems),) = item_blocks([item], preprocessing, threads=1)
        return _Decoded(nothing, problems[0]) if problems else _Decoded(block[0])
    blocks = _sound_steps(item, preprocessing) if preprocessing.is_sound else _frames(item, preprocessing)
    try:
        with registry.reasons():
            flat = cache.collect(blocks)
    except StriateError as error:
        return _Decoded(nothing, str(error))
    return _Decoded(flat.view(preprocessing.dtype).reshape(-1, *preprocessing.shape[1:]))


def _sound_steps(item: Path | Array, preprocessing: Preprocessing) -> Iterator[Array]:
    """Silence fills out the last window."""
    assert preprocessing.rate and preprocessing.hop
    (length, channels), hop, count = preprocessing.shape, preprocessing.hop, 0
    for block in sound.steps(item, preprocessing.rate, channels) if isinstance(item, Path) else [item]:
        require_usable(block)
        count += len(block)
        yield sound.with_channels(convert(block, 1, preprocessing.units), channels)
    if not count:
        raise StriateError("the file holds no sound")
    last_start = hop * min(math.ceil(max(count - length, 0) / hop), (count - 1) // hop)
    yield np.zeros((max(last_start + length - count, 0), channels), preprocessing.dtype)


def _frames(path: Path, preprocessing: Preprocessing) -> Iterator[Array]:
    """A video that is shorter than a window holds its last frame."""
    assert preprocessing.rate
    still = replace(preprocessing, shape=preprocessing.shape[1:], original=None)
    length, *_, channels = preprocessing.shape
    for picture, repeats in video.at_rate(str(path), preprocessing.rate, channels, fewest=length):
        pixels = fit_picture(picture, still)
        if preprocessing.units != "bytes":
            pixels = convert(pixels, file_factor(pixels, preprocessing.units), preprocessing.units)
        yield from [pixels] * repeats


def _energies(windows: Windows) -> Array:
    blocks = (windows.take(np.arange(len(windows))[rows], 0) for rows in row_blocks(windows.as_array()))
    each = [np.einsum("wsc,wsc->w", block, block, dtype=np.float64) for block in blocks]
    return np.concatenate([np.empty(0), *each])
