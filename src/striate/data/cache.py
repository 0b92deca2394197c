"""Where decoded data lives: in memory while it is small, else in memory-mapped files private to the user."""

import math
import mmap
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import BufferedIOBase
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
import xxhash

from striate.data.samples import Array
from striate.errors import StriateError
from striate.files import cache_folder, move_into_place, temporary_beside

MEMORY_BYTES = 128 << 20
MOST_BYTES = 64 << 30
_DEFAULT_CAP_GB = 10
_ABANDONED_SECONDS = 3600
_EXPIRY_SECONDS = 7 * 24 * 3600  # the files themselves may have been deleted, and be private
_CHECKSUM_BYTES = 8
_PIECE_BYTES = 1 << 20

Chunk = bytes | Array


def collect(chunks: Iterable[Chunk]) -> Array:
    """The chunks joined, as uint8. Past `MEMORY_BYTES` they go to a file that vanishes with the array."""
    chunks = iter(chunks)
    held = bytearray()
    for chunk in chunks:
        held += _raw(chunk)
        if len(held) > MEMORY_BYTES:
            break
    else:
        return np.frombuffer(held, np.uint8)
    # The system's temporary folder comes second, as it is often held in memory.
    with tempfile.TemporaryFile(dir=_folder()) as file:
        _write(file, chain([np.frombuffer(held, np.uint8)], chunks))
        return np.asarray(np.memmap(file, np.uint8, "r"))


def read_exactly(file: BufferedIOBase | IO[bytes], size: int) -> Iterator[bytes]:
    """In pieces, so that a header's claim alone allocates nothing."""
    if size > MOST_BYTES:
        raise StriateError(f"an array of {size:,} bytes is past the limit of {MOST_BYTES >> 30} GiB")
    while size:
        piece = file.read(min(size, _PIECE_BYTES))
        if not piece:
            raise StriateError(f"the file is cut off: {size:,} more bytes were expected")
        size -= len(piece)
        yield piece


def recall(key: str) -> Array | None:
    """The bytes that `remember` kept under this key, if they are still there and unchanged."""
    if (folder := _folder()) is None:
        return None
    try:
        with (folder / key).open("rb") as file:
            # Read, not mapped, so that checking a large entry does not bring all of it into this process.
            checksum = xxhash.xxh3_64(key.encode())
            for piece in read_exactly(file, max(0, os.fstat(file.fileno()).st_size - _CHECKSUM_BYTES)):
                checksum.update(piece)
            if file.read() != checksum.digest():
                return None
            os.utime(folder / key)  # marks it as recently used
            return np.asarray(np.memmap(file, np.uint8, "r"))[:-_CHECKSUM_BYTES]
    except (OSError, ValueError, StriateError):
        return None


def entries(prefix: str) -> Iterator[tuple[str, Array]]:
    """Each key that starts so, with its bytes unchecked: enough to tell whether it is worth a `recall`."""
    folder = _folder()
    for path in sorted(folder.glob(f"{prefix}*")) if folder else ():
        try:
            unchecked = np.asarray(np.memmap(path, np.uint8, "r"))
        except (OSError, ValueError):
            continue
        yield path.name, unchecked[:-_CHECKSUM_BYTES]


def remember(key: str, chunks: Iterable[Chunk], size: int) -> Array:
    """Like `collect`, but kept for later runs if the cache can take `size` bytes."""
    folder, cap = _folder(), _cap()
    if folder is None or size > cap:
        return collect(chunks)
    _evict(folder, cap - size)
    with temporary_beside(folder / key) as temporary:
        with temporary.open("wb") as file:
            _write(file, _with_checksum(key, chunks))
        try:
            move_into_place(temporary, folder / key)
        except PermissionError:  # on Windows, where another run has mapped an entry with this key
            with temporary.open("rb") as written:
                return collect(read_exactly(written, temporary.stat().st_size - _CHECKSUM_BYTES))
    return np.asarray(np.memmap(folder / key, np.uint8, "r"))[:-_CHECKSUM_BYTES]


def release(array: Array) -> None:
    """Hand back the pages of the file that an array maps, if it does, so that reading takes no memory."""
    owner: object = array
    while isinstance(owner, np.ndarray) and not isinstance(owner.base, mmap.mmap):
        owner = owner.base
    if isinstance(owner, np.memmap) and owner.mode == "r" and hasattr(mmap, "MADV_DONTNEED"):
        owner.base.madvise(mmap.MADV_DONTNEED)  # type: ignore[union-attr]


def expire() -> None:
    """Delete the decoded copies that have not been used for a week."""
    if folder := _folder():
        _evict(folder, math.inf)


def clear_cache() -> int:
    """Delete the cached decoded copies of your files and their features, and return the bytes freed.

    An entry that a run is still writing is left alone.
    """
    folder = _folder()
    return _evict(folder, -1) if folder else 0


def require_room(size: int) -> None:
    """Refuse at once what would only fill the disk after a long wait."""
    if size <= MEMORY_BYTES:
        return
    folder = _folder()
    free = shutil.disk_usage(folder or tempfile.gettempdir()).free
    if size > free + (_cap() if folder else 0):  # older entries may yet make room
        raise StriateError(
            f"at this size the samples take {size / 1e9:,.0f} GB, but the disk has {free / 1e9:,.0f} GB "
            "free; choose a smaller --size, or set STRIATE_CACHE to a roomier folder"
        )


def _with_checksum(key: str, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    checksum = xxhash.xxh3_64(key.encode())
    for chunk in chunks:
        checksum.update(_raw(chunk))
        yield chunk
    yield checksum.digest()


def _raw(chunk: Chunk) -> memoryview:
    return memoryview(chunk) if isinstance(chunk, bytes) else np.ravel(chunk).view(np.uint8).data


def _write(file: IO[bytes], chunks: Iterable[Chunk]) -> None:
    # Plain writes report a full disk, where a store through a memory map would kill the process.
    for chunk in chunks:
        try:
            file.write(_raw(chunk))
            file.flush()
        except OSError as error:
            with suppress(OSError):
                file.close()  # or the caller's close would fail on the same bytes, and hide this message
            raise StriateError(
                f"cannot write the decoded data: {error.strerror}; set STRIATE_CACHE to a roomier folder"
            ) from None


def _folder() -> Path | None:
    try:
        folder = cache_folder("decoded")
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def _cap() -> float:
    setting = os.environ.get("STRIATE_DATA_CACHE_GB") or _DEFAULT_CAP_GB
    try:
        return float(setting) * 1e9
    except ValueError:
        raise StriateError(f"STRIATE_DATA_CACHE_GB must be a number, but is {setting!r}") from None


def _evict(folder: Path, room: float) -> int:
    """Keep the most recently used files that fit in `room` bytes, and those still being written.

    Returns the bytes freed.
    """
    entries, freed = [], 0
    for path in folder.iterdir():
        with suppress(OSError):  # another process may be evicting too
            entries.append((path.stat(), path))
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        idle = time.time() - status.st_mtime
        if path.suffix == ".partial":
            is_kept = idle < _ABANDONED_SECONDS
        else:
            is_kept = idle < _EXPIRY_SECONDS and status.st_size <= room
        if is_kept:
            room -= status.st_size
        else:
            with suppress(OSError):
                path.unlink()
                freed += status.st_size
    return freed
