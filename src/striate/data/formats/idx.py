"""MNIST's format: two zero bytes, a type code, a count of axes, their sizes, and big-endian values."""

import gzip
import math
import struct
import zlib
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from striate.data import cache
from striate.data.samples import Array
from striate.errors import StriateError
from striate.graph.shapes import format_shape

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_BEST_COMPRESSION = 1032  # the most that deflate can shrink anything


def read_idx(path: Path) -> Array:
    """Gzip is known by its first bytes, since browsers unpack downloads and leave the `.gz`."""
    with path.open("rb") as file:
        zipped = file.peek(2)[:2] == b"\x1f\x8b"
        most = path.stat().st_size * (_BEST_COMPRESSION if zipped else 1)
        try:
            return _parse(gzip.GzipFile(fileobj=file) if zipped else file, most)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise StriateError(f"the file is cut off or damaged: {error}") from None


def _parse(file: BufferedIOBase, most: int) -> Array:
    magic = file.read(4)
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _DTYPES or not 1 <= magic[3] <= 5:
        raise StriateError("not an IDX file of 1 to 5 axes")
    shape = struct.unpack(f">{magic[3]}I", b"".join(cache.read_exactly(file, 4 * magic[3])))
    dtype = np.dtype(_DTYPES[magic[2]])
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        raise StriateError(f"the file holds no values: its shape is {format_shape(shape)}")
    if size > most:
        raise StriateError(
            f"the file is cut off: it is too short for the {format_shape(shape)} values that it announces"
        )
    values = cache.collect(cache.read_exactly(file, size))
    if file.read(1):  # reading to the end also makes gzip check its checksum
        raise StriateError(f"the file holds more than the {format_shape(shape)} values that it announces")
    return values.view(dtype).reshape(shape)
