"""NumPy's .npy format, on its own or as a member of an .npz archive."""

import math
from io import BytesIO
from tokenize import TokenError
from typing import IO

import numpy as np

from striate.data import cache
from striate.data.samples import Array
from striate.errors import StriateError

_LONGEST_HEADER = 1 << 14


def read_npy(file: IO[bytes], length: int) -> Array:
    """NumPy allocates on a header's word, so the header is first checked against the file's `length`.

    A large array is copied to a private file and mapped from there. A map of the user's own file would end
    the process if that were saved again meanwhile.
    """
    npy, head = np.lib.format, BytesIO(file.read(_LONGEST_HEADER))
    try:
        is_first_version = npy.read_magic(head) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(head)
    except (ValueError, SyntaxError, TokenError, TypeError):
        raise StriateError("not a NumPy array, or a damaged one") from None
    if dtype.hasobject:
        raise StriateError(
            "it holds Python objects, which are never unpickled; save arrays of numbers or text"
        )
    if dtype.subdtype or len(shape) > 5:
        raise StriateError(f"expected a plain array of up to 5 axes, but got {shape} of {dtype}")
    size = math.prod(shape) * dtype.itemsize
    if size <= 0 or min(shape, default=1) < 1:
        raise StriateError(f"an array of shape {shape} holds no values")
    if head.tell() + size > length:
        raise StriateError(f"the file is cut off: {head.tell() + size - length:,} more bytes were expected")
    if size > cache.MEMORY_BYTES:
        file.seek(head.tell())
        values = cache.collect(cache.read_exactly(file, size))
        return values.view(dtype).reshape(shape, order="F" if fortran else "C")
    try:
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)
    except ValueError as error:
        raise StriateError(f"the file is cut off or damaged: {error}") from None
