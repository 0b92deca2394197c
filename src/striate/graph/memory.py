"""Refuses work that cannot fit in this machine's memory, before any of it is allocated."""

import functools
import math
import os
from contextlib import suppress
from pathlib import Path

from striate.errors import StriateError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@functools.cache
def memory_limit() -> float:
    """The bytes of physical memory, or of the container's share. Infinite where the system does not say."""
    limits = [math.inf]
    with suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def require_memory(size: int, subject: str) -> None:
    if size > memory_limit():
        raise StriateError(
            f"{subject} needs {size / 1e9:,.1f} GB of memory, "
            f"and this machine has {memory_limit() / 1e9:,.1f} GB"
        )
