"""Sound files through soundfile, as one channel at a model's rate. soxr converts the rate."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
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
        return Header((sound.frames, 1), "values", rate=sound.samplerate)


def _read(file: IO[bytes], request: Request) -> NoReturn:
    raise StriateError("a sound, but the model takes pictures")


def steps(path: Path, rate: float) -> Iterator[Array]:
    """The mean of the channels, as `(steps, 1)` of float32 from -1 to 1, in blocks of a bounded size."""
    import soxr

    with path.open("rb") as file, _opened(file) as sound:
        resampler = None if sound.samplerate == rate else soxr.ResampleStream(sound.samplerate, rate, 1)
        growth = max(sound.channels, rate / sound.samplerate)
        buffer = np.empty(
            (max(int(min(_BLOCK_VALUES / growth, sound.frames + 1)), 1), sound.channels), np.float32
        )
        shares = np.full((sound.channels, 1), 1 / sound.channels, np.float32)
        is_last = False
        while not is_last:
            block = sound.read(out=buffer)
            is_last = len(block) < len(buffer)
            mixed = block @ shares
            mixed = resampler.resample_chunk(mixed, last=is_last) if resampler else mixed
            if len(mixed):
                yield mixed


def beginning(path: Path, rate: float, most: int) -> Array:
    """The first `most` steps, or all of a shorter sound."""
    blocks, count = [], 0
    for block in steps(path, rate):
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

    try:
        with Stream(file) as sound:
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
