"""Refuses work that cannot fit in this machine's memory, before any of it is allocated."""

from striate.errors import StriateError
from striate.resources import memory_limit

_NUMPY_NUMBER_BYTES = 8  # NumPy works in int64 and float64


def require_room_for(numbers: float, subject: str) -> None:
    """For a table that NumPy makes while tracing."""
    require_memory(int(_NUMPY_NUMBER_BYTES * numbers), subject)


def require_memory(size: int, subject: str) -> None:
    if size > memory_limit():
        raise StriateError(
            f"{subject} needs {size / 1e9:,.1f} GB of memory, "
            f"and this machine has {memory_limit() / 1e9:,.1f} GB"
        )
