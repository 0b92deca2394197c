"""Sound files through soundfile, at a model's rate and with its channels. soxr converts the rate."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, NoReturn

import numpy as np

from striate.data.formats.base import Format, Header, Request
from striate.errors import StriateError
from striate.graph import Array

_SUFFIXES = ".wav .wave .flac .ogg .oga .opus .mp3 .aif .aiff .aifc .au .caf .w64 .rf64"
_OTHER_SUFFIXES = ".m4a", ".aac", ".amr", ".wma"  # plainly samples, and so named as unreadable
HIGHEST_RATE = 1_000_000  # samples a second; recorders of bats reach half of it
_MOST_HOURS = 100
_BLOCK_VALUES = 1 << 18


def _header(file: IO[bytes]) -> Header:
    with _opened(file) as sound:
        return Header((sound.frames, sound.channels), "values", rate=sound.samplerate)


def _read(file: IO[bytes], request: Request) -> NoReturn:
    raise StriateError("a sound, but the model takes pictures")


def steps(path: Path, rate: float, channels: int = 1) -> Iterator[Array]:
    """`(steps, channels)` of float32 from -1 to 1, in blocks of a bounded size."""
    import soxr

    with path.open("rb") as file, _opened(file) as sound:
        resampler = (
            None if sound.samplerate == rate else soxr.ResampleStream(sound.samplerate, rate, channels)
        )
        growth = max(sound.channels, channels * rate / sound.samplerate)
        frames = min(math.ceil(_BLOCK_VALUES / growth), sound.frames + 1)
        is_last = False
        while not is_last:
            block = sound.read(frames, "float32", always_2d=True)
            is_last = len(block) < frames
            block = with_channels(block, channels)
            if resampler:
                block = resampler.resample_chunk(block, last=is_last)
            if len(block):
                yield block


def with_channels(samples: Array, channels: int) -> Array:
    """If the last axis has another number of channels, each becomes their mean."""
    given = samples.shape[-1]
    return samples if given == channels else samples @ np.full((given, channels), 1 / given, np.float32)


def beginning(path: Path, rate: float, most: int, channels: int = 1) -> Array:
    """The first `most` steps, or all of a shorter sound."""
    blocks, count = [], 0
    for block in steps(path, rate, channels):
        blocks.append(block[: most - count])
        count += len(blocks[-1])
        if count == most:
            break
    if not count:
        raise StriateError("the file holds no sound")
    return np.concatenate(blocks)


@contextmanager
def _opened(file: IO[bytes]) -> Iterator[Any]:
    import soundfile

    class Stream(soundfile.SoundFile):  # type: ignore[misc]
        def seekable(self) -> bool:
            """Otherwise soundfile seeks after each block, and MP3's decoder forgets what came before."""
            return False

    def seek(offset: int, whence: int = 0) -> None:
        """A damaged header leads outside the file. Python would print an error that is raised into C."""
        with suppress(OSError):
            file.seek(offset, whence)

    try:
        with Stream(SimpleNamespace(read=file.read, tell=file.tell, seek=seek)) as sound:
            _check(sound)
            yield sound
    except soundfile.LibsndfileError as error:
        if str(file.name).lower().endswith(_OTHER_SUFFIXES):
            raise StriateError("AAC, AMR and WMA files cannot be read; convert them to WAV or FLAC") from None
        raise StriateError(f"not a readable sound file: {error.error_string.rstrip('.')}") from None


def _check(sound: Any) -> None:
    if not sound.frames:
        raise StriateError("the file holds no sound")
    if sound.samplerate > HIGHEST_RATE:
        raise StriateError(f"its rate of {sound.samplerate:,} Hz is past the limit of {HIGHEST_RATE:,}")
    if sound.frames > _MOST_HOURS * 3600 * sound.samplerate:
        raise StriateError(
            f"it does not state its length, or lasts more than the limit of {_MOST_HOURS} hours"
        )


FORMAT = Format((*_SUFFIXES.split(), *_OTHER_SUFFIXES), _header, _read)
