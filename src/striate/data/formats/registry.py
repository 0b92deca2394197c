"""Which format reads which file. To add one, write its module and list its `Format` here."""

import logging
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NoReturn

from striate.data.formats import dicom, jpeg_family, nifti, pictures, sound, tiff, video
from striate.data.formats.base import Content, Format, Header, Request, require_few_values
from striate.data.formats.channel_files import ChannelFiles, joined
from striate.errors import StriateError
from striate.graph import Array

# They log every odd tag, and with no handler Python would print it all.
for _library in ("tifffile", "imagecodecs"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


def _refused(kind: str, suffixes: str) -> Format:
    """Files that are plainly samples, and so must be named as unreadable and not passed over."""

    def refuse(*_: Any) -> NoReturn:
        raise StriateError(f"{kind} files cannot be read; convert them to TIFF or PNG")

    return Format(tuple(suffixes.split()), refuse, refuse)


FORMATS = (
    pictures.FORMAT,
    tiff.FORMAT,
    jpeg_family.JPEG_2000,
    jpeg_family.JPEG_XL,
    video.FORMAT,
    sound.FORMAT,
    nifti.FORMAT,
    dicom.FORMAT,
    _refused("camera raw", ".dng .cr2 .cr3 .nef .arw .orf .raf .rw2"),
    _refused("OpenEXR", ".exr"),
    _refused("vector", ".svg .eps"),
)
_BY_SUFFIX = {suffix: each for each in FORMATS for suffix in each.suffixes}
_STILLS = (pictures.FORMAT, tiff.FORMAT, jpeg_family.JPEG_2000, jpeg_family.JPEG_XL)

MEDIA_SUFFIXES = frozenset(_BY_SUFFIX)
SOUND_SUFFIXES = frozenset(sound.FORMAT.suffixes)
VIDEO_SUFFIXES = frozenset(video.FORMAT.suffixes)


def header(source: Any) -> Header:
    """Of a path, of a Pillow image, or of `ChannelFiles`."""
    if isinstance(source, ChannelFiles):
        return source.joined_header(list(map(_channel_header, source.paths)))
    with reasons():
        if not isinstance(source, Path):
            return pictures.header_of(source)
        if dicom.is_series(source):
            return dicom.series_header(source)
        with source.open("rb") as file:
            return format_of(source, file).header(file)


@contextmanager
def content(source: Any, request: Request) -> Iterator[Content]:
    """Frames are decoded as they are asked for, so they must be taken inside the block."""
    with reasons():
        if isinstance(source, ChannelFiles):
            yield _joined_channels(source, request)
            return
        if not isinstance(source, Path):
            # Decoding it smaller would change the caller's own image.
            yield pictures.content_of(source, request._replace(at_least=None))
            return
        if dicom.is_series(source):
            yield dicom.read_series(source, request)
            return
        with source.open("rb") as file:
            yield format_of(source, file).read(file, request)


def _channel_header(path: Path) -> Header:
    try:
        return header(path)
    except StriateError as error:
        raise StriateError(f"its channel {path.name}: {error}") from None


def _joined_channels(files: ChannelFiles, request: Request) -> Array:
    require_few_values(math.prod(header(files).shape), request)
    with ExitStack() as stack:
        requests = (Request(header(path).shape[-1], is_large=request.is_large) for path in files.paths)
        return joined(map(stack.enter_context, map(content, files.paths, requests)))


def turn_of(source: Any) -> Any:
    """The EXIF orientation of an everyday picture, and None for anything else."""
    with suppress(StriateError), reasons():
        if not isinstance(source, Path):
            return pictures.orientation_of(source)
        with source.open("rb") as file:
            return pictures.orientation_of(pictures.opened(file, is_large=True))
    return None


@contextmanager
def reasons() -> Iterator[None]:
    """Any failure becomes a reason that holds no path, since reports show it."""
    try:
        yield
    except StriateError:
        raise
    except Exception as error:  # decoders raise many types for damaged files
        raise StriateError(getattr(error, "strerror", None) or str(error) or type(error).__name__) from None


def format_of(path: Path, file: IO[bytes]) -> Format:
    """Pictures are often saved under another picture's suffix, so among those the first bytes decide."""
    head = file.read(12)
    file.seek(0)
    if not head:
        raise StriateError("the file is empty")
    by_suffix = _BY_SUFFIX.get(Path(path.name.lower().removesuffix(".gz")).suffix, pictures.FORMAT)
    if by_suffix not in _STILLS:
        return by_suffix
    for each in _STILLS:
        if head.startswith(each.signatures):
            return each
    return pictures.FORMAT
