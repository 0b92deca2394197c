"""Loops, vectors and pointers as Python objects, and their way to machine code. Knows no graph."""

from striate.codegen.builder import Builder, Cell
from striate.codegen.cache import Routine, load
from striate.codegen.machine import assembly, intermediate
from striate.codegen.target import TARGETS, Target, runnable_targets
from striate.codegen.values import Index, Pointer, Value

__all__ = [
    "TARGETS", "Builder", "Cell", "Index", "Pointer", "Routine", "Target", "Value", "assembly",
    "intermediate", "load", "runnable_targets",
]  # fmt: skip
