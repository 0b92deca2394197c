"""`compile`: trace a function, choose the back end, cache by shape, call."""

from striate.program import cluster
from striate.program.compiled import Compiled, compile, profile
from striate.program.devices import set_device, set_precision, set_threads
from striate.program.printing import print

__all__ = ["Compiled", "cluster", "compile", "print", "profile", "set_device", "set_precision", "set_threads"]
