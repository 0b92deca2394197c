"""Scenes and their annotations as one run of bytes, which the decoded cache can keep.

Each sample's pixels are followed by the bulk of its annotation. An index in JSON comes last, then its length.
"""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from striate.data.annotation import Annotation, are_annotations
from striate.data.cache import Chunk, collect, recall, release, remember, require_room
from striate.data.samples import Array, Progress, Samples
from striate.data.scene_decoding import MOST_PIXELS, Decoded, decode, header_of
from striate.data.scenes import Scene
from striate.data.threads import in_order
from striate.data.tiling import Tiling
from striate.errors import StriateError

_ALIGNMENT = 8  # bytes, so that values of any type can be read in place
_LENGTH_BYTES = 8
_MEASURED_HEADERS = 32
_LARGE_SAMPLE_BYTES = 256 << 20  # several of these at once would take too much memory
_ANNOTATION_BYTES = 2  # a pixel, as in a mask that numbers its objects


Result = tuple[Scene, Array | None] | str  # a scene and the bulk of its annotation, or why there are none


def stored(
    samples: Samples, tiling: Tiling, key: str | None, threads: int | None, progress: Progress | None
) -> list[Result]:
    """From the cache, if it has this key and the files that failed then still fail; or else decoded."""
    if key and (content := recall(key)) is not None:
        results = list(_opened(content, samples, tiling))
        failed = [row for row, result in enumerate(results) if isinstance(result, str)]
        if all(_decoded(samples, row, tiling) == results[row] for row in failed):
            return results
    size = _estimated_bytes(samples, tiling)
    require_room(size)
    if size > _LARGE_SAMPLE_BYTES * len(samples):
        threads = 1
    chunks = _chunks(samples, tiling, threads, progress)
    return list(_opened(remember(key, chunks, size) if key else collect(chunks), samples, tiling))


def _estimated_bytes(samples: Samples, tiling: Tiling) -> int:
    pixels = []
    for row in range(0, len(samples), math.ceil(len(samples) / _MEASURED_HEADERS)):
        with suppress(StriateError):
            header = header_of(samples.items[row])
            if len(header.shape) == len(tiling.shape) and math.prod(header.shape[:-1]) <= MOST_PIXELS:
                pixels.append(math.prod(tiling.size_for(header.shape[:-1], header.spacing)))
    each = tiling.shape[-1] * tiling.dtype.itemsize
    if are_annotations(samples.labels):
        each += _ANNOTATION_BYTES
    return len(samples) * each * sum(pixels) // max(len(pixels), 1)


def _decoded(samples: Samples, row: int, tiling: Tiling) -> tuple[Decoded, Array | None] | str:
    """The sample and the bulk of its annotation, or the reason why there are none."""
    item, label = samples.items[row], None if samples.labels is None else samples.labels[row]
    try:
        decoded = decode(item, tiling)
        return decoded, label.decode(decoded.source_shape, item) if isinstance(label, Annotation) else None
    except StriateError as error:
        return str(error)


def _chunks(
    samples: Samples, tiling: Tiling, threads: int | None, progress: Progress | None
) -> Iterator[Chunk]:
    index: list[dict[str, Any]] = []
    for result in in_order(lambda row: _decoded(samples, row, tiling), range(len(samples)), threads):
        if isinstance(result, str):
            index.append({"problem": result})
        else:
            decoded, bulk = result
            entry: dict[str, Any] = {
                "source": decoded.source_shape,
                "spacing": decoded.spacing,
                "shape": (*decoded.shape, tiling.shape[-1]),
            }
            yield from decoded.slabs
            yield _padding(math.prod(entry["shape"]) * tiling.dtype.itemsize)
            if bulk is not None:
                entry["bulk"] = bulk.shape, bulk.dtype.str
                yield from (bulk, _padding(bulk.nbytes))
            index.append(entry)
        if progress:
            progress(len(index), len(samples))
    text = json.dumps(index).encode()
    yield text + len(text).to_bytes(_LENGTH_BYTES, "little")


def _padding(size: int) -> bytes:
    return bytes(-size % _ALIGNMENT)


def _opened(stored: Array, samples: Samples, tiling: Tiling) -> Iterator[Result]:
    length = int.from_bytes(stored[-_LENGTH_BYTES:].tobytes(), "little")
    index = json.loads(stored[-_LENGTH_BYTES - length : -_LENGTH_BYTES].tobytes())
    release(stored)
    position = 0

    def following(shape: list[int], dtype: Any) -> Array:
        nonlocal position
        start, size = position, math.prod(shape) * np.dtype(dtype).itemsize
        position += size + len(_padding(size))
        return stored[start : start + size].view(dtype).reshape(shape)

    for row, entry in enumerate(index):
        if "problem" in entry:
            yield entry["problem"]
            continue
        pixels = following(entry["shape"], tiling.dtype)
        spacing = tuple(entry["spacing"]) if entry["spacing"] else None
        scene = Scene(pixels, tuple(entry["source"]), spacing, samples.items[row])
        yield scene, following(*entry["bulk"]) if "bulk" in entry else None
