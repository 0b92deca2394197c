"""Video files through PyAV: a few frames spread evenly over their time, or all of it at a fixed rate."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np

from striate.data.formats.base import Format, Header, Request, spread_over_time
from striate.data.formats.transparency import flattened
from striate.errors import StriateError
from striate.graph import Array

if TYPE_CHECKING:
    from PIL.Image import Image

_SUFFIXES = ".mp4 .m4v .mov .3gp .avi .mkv .webm .mpg .mpeg .mts .m2ts .wmv .flv .ogv"
# FFmpeg goes by content, and a playlist under a video's name would have it open other files or addresses.
_CONTAINERS = "mov,matroska,avi,mpeg,mpegts,asf,flv,ogg"
_LEAST_PRESENT = 0.9  # of a clip's stated time; a clean cut may leave a few frames that cannot be shown
_MOST_REORDERED = 16  # frames, in H.264 and HEVC
_USUAL_RATE = 25  # FFmpeg's own guess, for frames with no times
_MOST_HOURS = 100


class Timeline(NamedTuple):
    """When each frame that is shown starts, and when the last one ends."""

    starts: Array
    end: float
    tick: float  # the seconds in one unit of those

    @property
    def seconds(self) -> float:
        return self.tick * float(self.end - self.starts[0])


def _header(file: IO[bytes]) -> Header:
    shown = timeline(file.name)
    with opened(file.name) as stream:
        for frame in stream.container.decode(stream):
            (width, height), count = _upright(frame).size, len(shown.starts)
            return Header((count, height, width, 3), is_clip=True, rate=count / shown.seconds)
    raise StriateError("the video has no frames")


def _read(file: IO[bytes], request: Request) -> Iterator["Image"]:
    """A short clip repeats its frames."""
    if not request.frames:
        raise StriateError("a video, but the model takes still images")
    for picture, repeats in _picked(file.name, request.channels, partial(_spread, request.frames)):
        yield from [picture] * repeats


def at_rate(path: str, rate: float, channels: int, *, fewest: int) -> Iterator[tuple["Image", int]]:
    """The frames that are on show `rate` times a second, each with how many times in a row."""

    def pick(shown: Timeline) -> Array:
        count = max(fewest, round(_checked(shown.seconds) * rate))
        middles = shown.starts[0] + (np.arange(count) + 0.5) / (rate * shown.tick)
        return np.searchsorted(shown.starts, middles, side="right") - 1

    return _picked(path, channels, pick)


def seconds(path: str) -> float:
    """As the file states it, or else as its frames' times show."""
    with opened(path) as stream:
        stated = stream.duration and stream.duration * stream.time_base
    return _checked(float(stated or timeline(path).seconds))


def _checked(seconds: float) -> float:
    if seconds > _MOST_HOURS * 3600:
        raise StriateError(f"it lasts more than the limit of {_MOST_HOURS} hours")
    return seconds


def _spread(count: int, shown: Timeline) -> Array:
    return spread_over_time(shown.starts, shown.end, count)


def _picked(path: str, channels: int, pick: Callable[[Timeline], Array]) -> Iterator[tuple["Image", int]]:
    """`pick` gives the numbers of the wanted frames, in order."""
    starts, end, tick = timeline(path)
    with opened(path) as stream:
        frames = stream.container.decode(stream)
        if (first := next(frames, None)) is None:
            raise StriateError("the video has no frames")
        # After a cut at an open group of pictures, the first frames lack what they refer to, and never come.
        if first.pts in starts[:_MOST_REORDERED] and _has_display_times(stream):
            starts = starts[starts >= first.pts]
        picks = Counter(pick(Timeline(starts, end, tick)).tolist())
        for index, frame in enumerate(chain([first], frames)):
            if index in picks:
                yield flattened(_upright(frame), channels), picks.pop(index)
            if not picks:
                return
        if index + 1 < math.floor(_LEAST_PRESENT * len(starts)):
            raise StriateError("the video is cut off or damaged")
        yield flattened(_upright(frame), channels), picks.total()


def timeline(path: str) -> Timeline:
    """It needs no decoding."""
    with opened(path) as stream:
        times, count, is_cut = [], 0, False
        for packet in stream.container.demux(stream):
            if packet.size:
                count, is_cut = count + 1, packet.is_corrupt
                if not packet.is_discard:  # an edit list hides some
                    times.append((packet.pts if _has_display_times(stream) else packet.dts, packet.duration))
        if not times:
            raise StriateError("the video has no frames")
        if any(start is None for start, _ in times):
            return Timeline(np.arange(len(times)), len(times), 1 / float(stream.guessed_rate or _USUAL_RATE))
        starts = np.sort([start for start, _ in times])
        last, duration = max(times, key=lambda time: time[0])
        end = last + (duration or (last - starts[0]) / max(1, len(starts) - 1) or 1)
        # Only MP4 states its length exactly. Its count of frames takes in those that an edit list leaves out.
        if "mp4" in stream.container.format.name and (is_cut or count < stream.frames):
            is_short = end - starts[0] < _LEAST_PRESENT * (stream.duration or 0)
            if is_cut or is_short:
                raise StriateError(f"the video is cut off after {count} of {stream.frames} frames")
        return Timeline(starts, end, float(stream.time_base))


def _has_display_times(stream: Any) -> bool:
    """AVI holds only the order of decoding, which keeps the same pace."""
    return stream.container.format.name != "avi"


def _upright(frame: Any) -> "Image":
    """The display matrix takes the pixel (x, y) to (ax + cy, bx + dy)."""
    from PIL import ImageOps

    picture, matrix = frame.to_image(), frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return picture
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
    if a * d < b * c:
        picture, a, b = ImageOps.mirror(picture), -a, -b
    return picture.rotate(round(-math.degrees(math.atan2(b, a))), expand=True)


@contextmanager
def opened(path: str) -> Iterator[Any]:
    """The file's first video stream."""
    try:
        import av
    except ImportError:
        raise StriateError('video files need the video extra: pip install ".[video]"') from None
    try:
        options = {"format_whitelist": _CONTAINERS}
        # Before version 19, which needs Python 3.12, PyAV refuses a file whose tags are not UTF-8.
        lenient: Any = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
        with av.open(f"file:{path}", container_options=options, **lenient) as container:
            if not container.streams.video:
                raise StriateError("the file holds no video")
            yield container.streams.video[0]
    except av.FFmpegError as error:
        raise StriateError(f"not a readable video: {error.strerror}") from None


FORMAT = Format(tuple(_SUFFIXES.split()), _header, _read)
