"""Video files as a few evenly spaced frames, through PyAV."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from striate.data.samples import Shape
from striate.errors import StriateError

if TYPE_CHECKING:
    from PIL.Image import Image

# FFmpeg goes by content, and a playlist under a video's name would have it open other files or addresses.
_CONTAINERS = "mov,matroska,avi,mpeg,mpegts,asf,flv,ogg"


def native_shape(path: Path) -> Shape:
    """Frames, height, width and channels."""
    count = _count_frames(path)
    with _opened(path) as stream:
        for frame in stream.container.decode(stream):
            width, height = _upright(frame).size
            return (count, height, width, 3)
    raise StriateError("the video has no frames")


def frames(path: Path, wanted: int) -> Iterator["Image"]:
    """The middle frame of each of `wanted` equal parts of the clip. A short clip repeats its frames."""
    count = _count_frames(path)
    picks = Counter((2 * part + 1) * count // (2 * wanted) for part in range(wanted))
    with _opened(path) as stream:
        for index, frame in enumerate(stream.container.decode(stream)):
            if index in picks:
                yield from [_upright(frame)] * picks.pop(index)
            if not picks:
                return
    raise StriateError("the video is cut off or damaged")


def _count_frames(path: Path) -> int:
    """Many containers do not state a count, and counting packets needs no decoding."""
    with _opened(path) as stream:
        shown = [not packet.is_discard for packet in stream.container.demux(stream) if packet.size]
        # Only MP4's count is exact: AVI's includes dropped frames.
        if "mp4" in stream.container.format.name and len(shown) < stream.frames and all(shown):
            raise StriateError(f"the video is cut off after {len(shown)} of {stream.frames} frames")
    return sum(shown)


def _upright(frame: Any) -> "Image":
    picture = frame.to_image()
    return picture.rotate(frame.rotation, expand=True) if frame.rotation else picture


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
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
    except FileNotFoundError:
        raise StriateError("No such file or directory") from None
    except av.FFmpegError as error:
        raise StriateError(f"not a readable video: {error.strerror}") from None
