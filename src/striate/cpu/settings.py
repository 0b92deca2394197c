"""What programs are compiled for. Changing a setting makes every compiled function compile again."""

import os
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from striate.codegen import TARGETS, Target, runnable_targets
from striate.errors import StriateError
from striate.graph import Trace
from striate.resources import default_threads

__all__ = ["Settings", "configure", "current", "runnable_targets", "thread_count"]

MAX_THREADS = 1024
When = Literal["auto", "always", "never"]  # "auto" is where it is quicker, and "always" wherever it can run


@dataclass(frozen=True)
class Settings:
    threads: int | None = None  # None is every usable core, or $OMP_NUM_THREADS
    target: Target | str | None = None  # None is $STRIATE_TARGET, or else the widest that this machine runs
    winograd: When = "auto"
    int16: When = "auto"  # in programs whose precision is "int16"
    cache_programs: bool = True  # off for an experiment that patches the compiler while it runs
    guard: bool = False  # for tests: surround every buffer with canaries, and check them after each call

    @property
    def thread_count(self) -> int:
        return int(self.threads or default_threads())

    @property
    def machine(self) -> Target:
        if isinstance(self.target, Target):
            return self.target
        name = self.target or os.environ.get("STRIATE_TARGET") or runnable_targets()[0]
        if name not in runnable_targets():
            raise StriateError(f"this machine runs the targets {', '.join(runnable_targets())}, not {name!r}")
        return TARGETS[name]


_settings = Settings()


def current() -> Settings:
    return _settings


def configure(**changes: Any) -> None:
    """Change some fields of Settings."""
    global _settings
    changed = replace(_settings, **changes)
    if changed.threads is not None and changed.threads not in range(1, MAX_THREADS + 1):
        raise StriateError(f"threads must be a whole number from 1 to {MAX_THREADS}, not {changed.threads!r}")
    for name, when in ("winograd", changed.winograd), ("int16", changed.int16):
        if when not in get_args(When):
            raise StriateError(f'{name} must be "auto", "always" or "never", not {when!r}')
    if changed != _settings:
        _settings = changed
        Trace.invalidate_all()


def thread_count() -> int:
    return _settings.thread_count
