"""The cores and the memory that this process may use. All that counts threads asks here."""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from striate.operating_systems import efficiency_cores, physical_memory

PROCESS = Path("/proc/self")


def default_threads(sharers: int = 1) -> int:
    """This process's share of the cores, or fewer if OMP_NUM_THREADS says so, as joblib and Slurm have it.

    A Mac's efficiency cores are left out: the other threads would wait for their tasks at every stage.
    """
    share = max(1, (usable_cores() - efficiency_cores()) // sharers)
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()  # a list is for nested teams
    if asked.isdecimal() and int(asked) > 0:
        return min(int(asked), share)
    return share


def allowed_processors() -> set[int]:
    """The numbers of those that this process may run on."""
    if hasattr(os, "sched_getaffinity"):  # macOS and Windows lack it
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


@cache
def usable_cores() -> int:
    """By affinity, and by the quota of this process's cgroup and of each one above it."""
    limits = [os.cpu_count() or 1, len(allowed_processors())]
    for folder in _cgroups("cpu"):
        version_2 = _numbers(folder / "cpu.max")
        version_1 = _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        match version_2 or version_1:
            case [quota, period]:
                limits.append(math.ceil(quota / period))
    return min(limits)


@cache
def memory_limit() -> int:
    """The bytes of physical memory, or a cgroup's lower limit."""
    limits = [physical_memory()]
    for folder in _cgroups("memory"):
        limits += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
    return min(limits)


def _cgroups(controller: str) -> Iterator[Path]:
    """The folder of this process's cgroup, and those above it, in either version's hierarchy."""
    for membership in _lines(PROCESS / "cgroup"):
        _, controllers, group = membership.split(":", 2)
        if controllers and controller not in controllers.split(","):  # version 2 lists none
            continue
        for mount in _lines(PROCESS / "mountinfo"):
            _, _, _, root, mount_point, *_, kind, _, options = mount.split(" ")
            if controllers:
                holds_it = kind == "cgroup" and controller in options.split(",")
            else:
                holds_it = kind == "cgroup2"
            if holds_it:
                # A container may see only part of the hierarchy, from `root` down.
                below = Path(group).relative_to(root) if Path(group).is_relative_to(root) else Path()
                yield from (mount_point / folder for folder in (below, *below.parents))


def _numbers(file: Path) -> list[int]:
    """The limits in a file. "max" and -1, which mean that there is none, are left out."""
    return [int(word) for line in _lines(file) for word in line.split() if word.isdecimal()]


def _lines(file: Path) -> list[str]:
    try:
        return os.fsdecode(file.read_bytes()).splitlines()
    except OSError:
        return []
