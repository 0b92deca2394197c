"""What samples are like: a survey of raw ones, and the scale of loaded ones."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from striate.data import listening, value_range
from striate.data.formats import registry
from striate.data.formats.base import Header
from striate.data.names import is_sound, is_video
from striate.data.narrowing import origin_of
from striate.data.samples import KINDS, Array, Samples, Shape, evenly_spaced, row_blocks
from striate.data.threads import in_order
from striate.data.units import Extent, Units
from striate.data.value_range import ValueRange
from striate.data.windows.planning import Footage
from striate.errors import StriateError
from striate.text import listed

_ENOUGH_FILES = 256
SMALLEST_PHOTO = 96  # pixels a side; a pretrained network finds little in fewer
_BLOCK_VALUES = 1 << 17  # as float64, they stay in the processor's cache


@dataclass(frozen=True)
class Survey:
    """What `survey` found out about raw samples. `Preprocessing.choose` takes it.

    Attributes:
        shape: The median length of each spatial axis, and then the number of channels.
        uniform: Whether every sample that was looked at has that size.
        units: The units that would lose nothing: `"bytes"`, `"fractions"` or `"raw"`.
        files: Whether the samples need decoding.
        clips: Whether they are videos or animations.
        lengths: Those of the shortest and the longest signal.
        whole_floats_are_bytes: As in `Preprocessing`.
        value_range: Any huge offset of raw values, and the limits that clip any fill values in TIFF files.
        rate: The sample rate to bring sounds to. `shape` holds a typical sound at that rate.
        footage: The durations and frame rates of videos.
        window: The seconds in a window of sound or video, if the user chose them.
        hop: The seconds from one window to the next, likewise.
    """

    shape: Shape
    uniform: bool
    units: Units
    files: bool
    clips: bool = False
    lengths: tuple[int, int] | None = None
    whole_floats_are_bytes: bool = False
    value_range: ValueRange = field(default_factory=ValueRange)
    rate: float | None = None
    footage: Footage | None = None
    window: float | None = None
    hop: float | None = None

    @property
    def rank(self) -> int:
        """The number of spatial axes: 1 for signals, 2 for images and 3 for volumes and clips."""
        return len(self.shape) - 1

    @property
    def is_photo(self) -> bool:
        """Whether they are grey or colour pictures, of any depth, large enough for a pretrained network."""
        is_picture = self.rank == 2 and self.shape[-1] in (1, 3) and (self.files or self.units != "raw")
        return is_picture and min(self.shape[:2]) >= SMALLEST_PHOTO


def survey(samples: Samples, window: float | None = None, hop: float | None = None) -> Survey:
    """Find the typical size and the units of raw samples, for `Preprocessing.choose`.

    Arrays are measured in full. Of files, only the headers of up to 256 are read. `window` and `hop` are in
    seconds, and are for sound and video: a log has been cut into windows already, by `read`.
    """
    found = _survey(samples)
    if samples.spans is not None or (window is None and hop is None):
        return found
    if not (found.rate or found.footage):
        raise StriateError("--window and --hop are for logs, sound and video, and this data is none of them")
    if found.rate and window:
        found = replace(found, shape=(max(1, round(window * found.rate)), found.shape[-1]))
    return replace(found, window=window, hop=hop)


def _survey(samples: Samples) -> Survey:
    items = samples.items
    if not isinstance(items, list):
        return _with_origin(_of_arrays([items], [items.shape[1:]]), items)
    arrays = [item for item in items if isinstance(item, np.ndarray)]
    if arrays and all(isinstance(item, np.ndarray | StriateError) for item in items):
        return _with_origin(_of_arrays(arrays, [array.shape for array in arrays]), arrays)
    sounds = [row for row, item in enumerate(items) if is_sound(item)]
    if 2 * len(sounds) >= sum(not isinstance(item, StriateError) for item in items) and sounds:
        return _of_sounds({items[row]: header for row, header in _some_headers(samples, sounds).items()})
    headers = _some_headers(samples, _pictures_or_clips(items))
    found = _of_files(list(headers.values()))
    if found.units != "raw":
        return found
    files = {items[row]: header for row, header in headers.items() if isinstance(items[row], Path)}
    return replace(found, value_range=value_range.of_files(files, found.shape[-1]))


def _of_sounds(headers: dict[Path, Header]) -> Survey:
    rate = listening.rate_of(headers)
    shape = listening.steps_of(headers, rate), listening.channels_of(headers, rate)
    return Survey(shape, uniform=False, units="raw", files=True, rate=rate)


def _with_origin(found: Survey, samples: Array | list[Array]) -> Survey:
    origin = origin_of(samples) if found.units == "raw" else ()
    return replace(found, value_range=ValueRange(origin)) if len(origin) == found.shape[-1] else found


def _of_arrays(arrays: list[Array], shapes: list[Shape]) -> Survey:
    if len(ranks := {len(shape) - 1 for shape in shapes}) > 1:
        kinds = " and ".join(f"{KINDS[rank]}s" for rank in sorted(ranks))
        raise StriateError(f"the samples mix {kinds}, but a model takes one kind")
    shape, uniform = _typical(shapes)
    if ranks == {1}:
        return Survey(shape, uniform, "raw", files=False, lengths=(min(shapes)[0], max(shapes)[0]))
    extent = Extent.of(arrays)
    return Survey(shape, uniform, extent.units, False, whole_floats_are_bytes=extent.whole_floats_are_bytes)


def _of_files(headers: list[Header]) -> Survey:
    """The commonest rank decides. Files of another are reported when they are loaded."""
    rank = Counter(len(header.shape) for header in headers).most_common(1)[0][0]
    headers = [header for header in headers if len(header.shape) == rank]
    depths = Counter(header.depth for header in headers)
    units: Units = "bytes"
    if not depths["bytes"] or depths["values"] > depths["bytes"]:
        units = "raw"
    elif depths["words"]:
        # Each file is divided by its own top, so both depths mean the same, and keep their bits.
        units = "fractions"
    shape, uniform = _typical([header.shape for header in headers])
    clips = [header for header in headers if header.is_clip]
    return Survey(shape, uniform, units, files=True, clips=bool(clips), footage=Footage.of(clips))


def _typical(shapes: list[Shape]) -> tuple[Shape, bool]:
    """The median shape, and whether all have its size. Grey among colour becomes colour."""
    *lengths, channels = zip(*shapes, strict=True)
    usual = Counter(channels).most_common(1)[0][0]
    if usual == 1 and len(lengths) > 1 and {3, 4} & set(channels):
        usual = 3
    return (*map(median_low, lengths), usual), len({shape[:-1] for shape in shapes}) == 1


def _pictures_or_clips(items: list[Any]) -> list[int]:
    """A few clips or sounds among photos are passed over here, and reported when they are loaded."""
    clips = [row for row, item in enumerate(items) if is_video(item)]
    if 2 * len(clips) > len(items):
        return clips
    return [row for row, item in enumerate(items) if not is_video(item) and not is_sound(item)] or clips


def _some_headers(samples: Samples, rows: list[int]) -> dict[int, Header]:
    headers, problems = {}, []
    for place in evenly_spaced(len(rows), _ENOUGH_FILES):
        try:
            headers[rows[place]] = _header(samples.items[rows[place]])
        except StriateError as error:
            problems.append(f"{samples.name(rows[place])} ({error})")
    if not headers:
        raise StriateError(f"none of the files can be read: {listed(problems, 3)}")
    return headers


def _header(item: Any) -> Header:
    if isinstance(item, StriateError):
        raise item
    if isinstance(item, np.ndarray):
        return Header(item.shape, "values" if Extent.of([item]).units == "raw" else "bytes")
    return registry.header(item)


def channel_moments(
    loaded: Array, rows: Array, threads: int | None = None, limits: tuple[ArrayLike, ArrayLike] | None = None
) -> tuple[Array, Array]:
    """Each channel's mean and standard deviation over these rows, once clipped to any `limits`."""
    channels = loaded.shape[-1]
    # Measuring from the first value keeps a large offset from swamping the variance.
    origin = loaded[rows[0]].reshape(-1, channels)[0].astype(np.float64)
    origin = origin.clip(*limits) if limits else origin

    def sum_powers(part: Array) -> Array:
        sums = np.zeros((2, channels))
        for block in row_blocks(loaded, len(part), block_bytes=_BLOCK_VALUES * loaded.itemsize):
            planes = loaded[part[block]].reshape(-1, channels).T.astype(np.float64, order="C")
            if limits:
                np.clip(planes.T, *limits, out=planes.T)
            if origin.any():
                planes -= origin[:, None]
            sums += np.einsum("ij->i", planes), np.einsum("ij,ij->i", planes, planes)
        return sums

    parts = (rows[block] for block in row_blocks(loaded, len(rows)))
    sums, squares = np.sum(list(in_order(sum_powers, parts, threads)), axis=0)
    count = len(rows) * math.prod(loaded.shape[1:-1])
    return origin + sums / count, np.sqrt(np.maximum(squares / count - (sums / count) ** 2, 0))
