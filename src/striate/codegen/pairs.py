"""Pairs of 16-bit integers. Each int32 lane holds one pair, with its first number in the low half."""

from llvmlite import ir

from striate.codegen.values import I16, Value, shuffle

# x86 multiplies two pairs and adds the products in one instruction. By lanes: its name, and what it needs.
_MULTIPLY_PAIRS = {
    16: ("llvm.x86.avx512.pmaddw.d.512", {"avx512bw"}),
    8: ("llvm.x86.avx2.pmadd.wd", {"avx2"}),
    4: ("llvm.x86.sse2.pmadd.wd", set()),
}


def _halves(value: Value) -> ir.Value:
    return value.k.ir.bitcast(value.ref, ir.VectorType(I16, 2 * value.k.lanes))


def _picked(a: Value, b: Value, halves: list[int]) -> Value:
    picked = shuffle(a.k, _halves(a), _halves(b), halves)
    return Value(a.k, picked, "int16").bits_as("int32")


def of_lanes(first: Value, second: Value) -> Value:
    """The low halves of two vectors, paired lane by lane."""
    lanes = first.k.lanes
    return _picked(first, second, [2 * (start + lane) for lane in range(lanes) for start in (0, lanes)])


def of_neighbours(first: Value, second: Value) -> Value:
    """The low halves of one vector and then of the other, each paired with the next."""
    return _picked(first, second, list(range(0, 4 * first.k.lanes, 2)))


def times_plus(a: Value, b: Value, addend: Value) -> Value:
    """addend + the products of the first numbers and of the second. With VNNI, LLVM fuses the addition."""
    k = a.k
    name, needs = _MULTIPLY_PAIRS[k.lanes]
    if k.target.architecture == "x86_64" and needs.issubset(k.target.needs.split()):
        return addend + Value(k, k.intrinsic(name, a.ref.type, _halves(a), _halves(b)), "int32")
    return addend + _second(a << 16) * _second(b << 16) + _second(a) * _second(b)


def _second(pairs: Value) -> Value:
    return Value(pairs.k, pairs.k.ir.ashr(pairs.ref, pairs.like(16).ref), "int32")
