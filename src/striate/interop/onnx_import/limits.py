"""How much an ONNX file may ask for. A small file can describe any amount of memory or work."""

import math
from collections.abc import Sequence

from striate.errors import StriateError
from striate.graph import bind, describe
from striate.graph.shapes import plain

FILE_BYTES = 2**31  # protobuf's own limit
STORED_NUMBERS = 2**29  # in the file and its external data together
TENSOR_NUMBERS = 2**28  # in one tensor, for one sample
OPERATORS = 20_000
PRIMITIVES = 200_000  # that the operators become
AXES = 8
WINDOW = 2**16  # a window's taps, and its span, stride and padding along an axis


def check_tensor(shape: Sequence[int]) -> None:
    shape = [plain(length) for length in shape]
    if len(shape) > AXES:
        raise StriateError(f"a tensor has {len(shape)} axes, and the limit is {AXES}")
    if any(length < 0 for length in shape):
        raise StriateError(f"{describe(shape)} is not a shape: a length is negative")
    check_count(math.prod(bind(n, 1) or 1 for n in shape), TENSOR_NUMBERS, "numbers in one tensor")


def check_count(count: int, limit: int, what: str) -> None:
    if plain(count) > limit:
        raise StriateError(f"the file asks for {count:,} {what}, and the limit is {limit:,}")
