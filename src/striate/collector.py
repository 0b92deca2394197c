"""Pauses Python's collector of cycles, which spends a tenth of a compilation on walking live objects."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_paused = False


@contextmanager
def collector_paused() -> Iterator[None]:
    global _paused
    if not gc.isenabled():  # by the user, or by another compilation
        yield
        return
    _paused = True
    gc.disable()
    try:
        yield
    finally:
        _resume()


def _resume() -> None:
    global _paused
    if _paused:
        _paused = False
        gc.enable()


if hasattr(os, "register_at_fork"):  # the thread that would resume it is not in the child
    os.register_at_fork(after_in_child=_resume)
