"""Loops, vectors and pointers as Python objects, and their way to machine code. Knows no graph."""

from striate.codegen.builder import Builder, Cell
from striate.codegen.cache import object_codes, toolchain
from striate.codegen.machine import Library, ObjectCode, assembly, intermediate
from striate.codegen.store import Store
from striate.codegen.target import TARGETS, Target, runnable_targets
from striate.codegen.values import Index, Pointer, Value

__all__ = [
    "TARGETS", "Builder", "Cell", "Index", "Library", "ObjectCode", "Pointer", "Store", "Target", "Value",
    "assembly", "intermediate", "object_codes", "runnable_targets", "toolchain",
]  # fmt: skip
