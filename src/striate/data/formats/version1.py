"""Files as models of format 1 were trained to see them, so that those give the answers that they gave.

Every picture is its first page in eight bits, laid on white. A clip's frames are picked by number, not by
time, and are turned but never mirrored.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from striate.data.formats import pictures, registry, video
from striate.data.formats.base import Request
from striate.data.formats.transparency import WHITE, flattened
from striate.errors import StriateError

if TYPE_CHECKING:
    from PIL.Image import Image


@contextmanager
def content(source: Any, request: Request) -> Iterator[Iterator["Image"]]:
    """The twin of `registry.content`."""
    is_path = isinstance(source, Path)
    is_video = is_path and source.suffix.lower() in registry.VIDEO_SUFFIXES
    if is_video != bool(request.frames):
        raise StriateError("the model takes clips" if request.frames else "the model takes still images")
    with registry.reasons():
        if request.frames:
            yield _frames(str(source), request.frames, request.channels)
        elif is_path:
            with source.open("rb") as file:
                picture = pictures.opened(file)
                if "transparency" in picture.info and picture.tile[0].args == "RGB;16B":
                    picture.info["transparency"] = tuple(value >> 8 for value in picture.info["transparency"])
                yield iter([_still(picture, request)])
        else:
            yield iter([_still(source, request._replace(at_least=None))])


def _still(picture: "Image", request: Request) -> "Image":
    from PIL import Image, ImageOps

    if picture.mode != "F" and not picture.mode.startswith("I"):
        return pictures.still(picture, request.channels, request.at_least, WHITE)
    values = np.asarray(ImageOps.exif_transpose(picture))
    top = 1 if picture.mode == "F" else 65535
    low, high = float(values.min()), float(values.max())
    if not 0 <= low <= high <= top:
        raise StriateError(f"its values range from {low:g} to {high:g}, but the model takes 0 to {top}")
    pixels = np.rint(values * np.float32(255 / top)).astype(np.uint8)
    if "transparency" in picture.info:
        pixels[values == picture.info["transparency"]] = WHITE
    return flattened(Image.fromarray(pixels), request.channels)


def _frames(path: str, wanted: int, channels: int) -> Iterator["Image"]:
    count = len(video.timeline(path)[0])
    picks = Counter((2 * part + 1) * count // (2 * wanted) for part in range(wanted))
    with video.opened(path) as stream:
        for index, frame in enumerate(stream.container.decode(stream)):
            if index in picks:
                picture = frame.to_image().rotate(frame.rotation, expand=True)
                yield from [flattened(picture, channels)] * picks.pop(index)
            if not picks:
                return
    raise StriateError("the video is cut off or damaged")
