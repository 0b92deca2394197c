"""Vectors whose lanes each have an address of their own."""

from collections.abc import Sequence

from llvmlite import ir

from striate.codegen.builder import Builder
from striate.codegen.values import BYTES, I32, POINTER, TYPES, Pointer, Splat, Value


def vector_of(k: Builder, numbers: Sequence[int], dtype: str) -> Value:
    """A constant with one whole number for each lane."""
    return Value(k, ir.Constant(ir.VectorType(TYPES[dtype], k.lanes), list(numbers)), dtype)


def to_int32(x: Value) -> Value:
    """Quicker than `astype`, for floats that are known to be in range, and not NaN."""
    return Value(x.k, x.k.ir.fptosi(x.ref, ir.VectorType(I32, x.k.lanes)), "int32")


def gather(table: Pointer, offsets: Value) -> Value:
    """table[offset] for each lane. All lanes are read."""
    k, stored = table.k, "uint8" if table.dtype == "bool" else table.dtype
    element = TYPES[stored]
    addresses = k.ir.gep(table.address(), [offsets.ref], source_etype=element)
    addresses.type = ir.VectorType(POINTER, k.lanes)  # llvmlite overlooks that the offsets are a vector
    loaded = k.intrinsic(
        f"llvm.masked.gather.v{k.lanes}{element.intrinsic_name}.v{k.lanes}p0",
        ir.VectorType(element, k.lanes),
        addresses,
        I32(BYTES[stored]),
        k.constant(True, "bool").ref,
        Splat(element(0), k.lanes),
    )
    return Value(k, loaded, stored).astype(table.dtype)


def spilled(vector: Value) -> Pointer:
    """A copy on the stack, from which a loop can read one lane at a time."""
    k = vector.k
    room = Pointer(k, k.array(k.lanes * BYTES[vector.dtype] // BYTES["int64"]).ref, vector.dtype)
    room.store(vector, k.lanes)
    return room
