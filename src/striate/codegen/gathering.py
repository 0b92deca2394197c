"""Vectors whose lanes each have an address of their own."""

from llvmlite import ir

from striate.codegen.values import BYTES, I32, Pointer, Value


def to_int32(x: Value) -> Value:
    """Quicker than `astype`, for floats that are known to be in range, and not NaN."""
    return Value(x.k, x.k.ir.fptosi(x.ref, ir.VectorType(I32, x.k.lanes)), "int32")


def spilled(vector: Value) -> Pointer:
    """A copy on the stack, from which a loop can read one lane at a time."""
    k = vector.k
    room = Pointer(k, k.array(k.lanes * BYTES[vector.dtype] // BYTES["int64"]).ref, vector.dtype)
    room.ref.align = 64  # a store that straddles two cache lines is slow to pass on to loads
    room.store(vector, k.lanes)
    return room


def gather(table: Pointer, offsets: Value, count: int, stride: int) -> Value:
    """table[offsets[lane] + lane * stride] for the first `count` lanes.

    They are loaded one by one, which is quicker than the processors' own gather instructions.
    """
    k, scalars = table.k, spilled(offsets)
    elements = [(table + lane * stride)[scalars[lane].astype("int64")] for lane in range(count)]
    vector = k.constant(0, elements[0].dtype).ref
    for lane, element in enumerate(elements):
        vector = k.ir.insert_element(vector, element.ref, I32(lane))
    return Value(k, vector, elements[0].dtype).astype(table.dtype)
