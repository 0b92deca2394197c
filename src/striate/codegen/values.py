"""Run-time values and pointers. Arithmetic on them emits instructions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

from llvmlite import ir

if TYPE_CHECKING:
    from striate.codegen.builder import Builder

Index: TypeAlias = "Value | int"

I8, I16, I32, I64 = map(ir.IntType, (8, 16, 32, 64))
F32, POINTER = ir.FloatType(), ir.PointerType()
TYPES = {
    "bool": ir.IntType(1),
    "uint8": I8,
    "int16": I16,
    "int32": I32,
    "int64": I64,
    "float32": F32,
    "float64": ir.DoubleType(),
}
FLOATS = ("float32", "float64")
BYTES = {"bool": 1, "uint8": 1, "int32": 4, "int64": 8, "float32": 4}


class Splat(ir.Constant):  # type: ignore[misc]
    """A constant vector of one value. llvmlite would spell out every lane, which slows compiling."""

    def __init__(self, scalar: Any, lanes: int) -> None:
        self.type, self.constant = ir.VectorType(scalar.type, lanes), scalar

    def _get_reference(self) -> str:
        return f"splat ({self.constant})"


@cache
def _picks(lanes: tuple[int, ...]) -> Any:
    return ir.Constant(ir.VectorType(I32, len(lanes)), lanes)


def shuffle(k: Builder, a: Any, b: Any, picks: Sequence[int]) -> Any:
    return k.ir.shuffle_vector(a, b, _picks(tuple(picks)))


class Value:
    """A scalar or a vector. Floats round exactly as written: nothing is fused or reordered."""

    def __init__(self, k: Builder, ref: Any, dtype: str) -> None:
        self.k, self.ref, self.dtype = k, ref, dtype

    def like(self, other: Value | float) -> Value:
        """A number as a constant of this value's type."""
        if isinstance(other, Value):
            return other
        return self.k.constant(other, self.dtype, vector=isinstance(self.ref.type, ir.VectorType))

    def _binary(self, other: Value | float, on_integers: str, on_floats: str = "") -> Value:
        emit = getattr(self.k.ir, on_floats if self.dtype in FLOATS else on_integers)
        return Value(self.k, emit(self.ref, self.like(other).ref), self.dtype)

    def _compare(self, sign: str, other: Value | float) -> Value:
        emit = self.k.ir.fcmp_ordered if self.dtype in FLOATS else self.k.ir.icmp_signed
        return Value(self.k, emit(sign, self.ref, self.like(other).ref), "bool")

    # fmt: off
    def __add__(self, other: Value | float) -> Value: return self._binary(other, "add", "fadd")
    def __sub__(self, other: Value | float) -> Value: return self._binary(other, "sub", "fsub")
    def __rsub__(self, other: float) -> Value: return self.like(other) - self
    def __mul__(self, other: Value | float) -> Value: return self._binary(other, "mul", "fmul")
    def __truediv__(self, other: Value | float) -> Value: return self._binary(other, "sdiv", "fdiv")
    def __rtruediv__(self, other: float) -> Value: return self.like(other) / self
    def __floordiv__(self, other: Index) -> Value: return self._binary(other, "udiv")  # for counts only
    def __mod__(self, other: Index) -> Value: return self._binary(other, "urem")
    def __and__(self, other: Index) -> Value: return self._binary(other, "and_")
    def __or__(self, other: Index) -> Value: return self._binary(other, "or_")
    def __xor__(self, other: Index) -> Value: return self._binary(other, "xor")
    def __lshift__(self, other: Index) -> Value: return self._binary(other, "shl")
    def __rshift__(self, other: Index) -> Value: return self._binary(other, "lshr")
    def __invert__(self) -> Value: return self ^ True
    def __lt__(self, other: Value | float) -> Value: return self._compare("<", other)
    def __le__(self, other: Value | float) -> Value: return self._compare("<=", other)
    def __gt__(self, other: Value | float) -> Value: return self._compare(">", other)
    def __ge__(self, other: Value | float) -> Value: return self._compare(">=", other)
    def equals(self, other: Value | float) -> Value: return self._compare("==", other)
    __radd__, __rmul__ = __add__, __mul__
    # fmt: on

    def __neg__(self) -> Value:
        return Value(self.k, self.k.ir.fneg(self.ref), self.dtype) if self.dtype in FLOATS else 0 - self

    def __abs__(self) -> Value:
        return self.intrinsic("fabs") if self.dtype in FLOATS else (self < 0).select(-self, self)

    def select(self, yes: Value | float, no: Value | float) -> Value:
        """`yes` where this mask holds, else `no`. At least one of them is a Value."""
        model = yes if isinstance(yes, Value) else no
        assert isinstance(model, Value)
        return Value(self.k, self.k.ir.select(self.ref, model.like(yes).ref, model.like(no).ref), model.dtype)

    def intrinsic(self, name: str, *others: Value | float) -> Value:
        """One of LLVM's operations on float vectors, such as sqrt or floor."""
        refs = [self.ref, *(self.like(other).ref for other in others)]
        result = self.k.intrinsic(
            f"llvm.{name}.v{self.k.lanes}{TYPES[self.dtype].intrinsic_name}", self.ref.type, *refs
        )
        return Value(self.k, result, self.dtype)

    def times_plus(self, factor: Value | float, addend: Value | float) -> Value:
        """self * factor + addend, rounded once where the target can."""
        return self.intrinsic("fmuladd", factor, addend)

    def _type(self, dtype: str) -> Any:
        vector = isinstance(self.ref.type, ir.VectorType)
        return ir.VectorType(TYPES[dtype], self.k.lanes) if vector else TYPES[dtype]

    def bits_as(self, dtype: str) -> Value:
        return Value(self.k, self.k.ir.bitcast(self.ref, self._type(dtype)), dtype)

    def astype(self, dtype: str) -> Value:
        b, to = self.k.ir, self._type(dtype)
        if dtype == self.dtype:
            return self
        if dtype == "bool":
            return ~self.equals(0)
        if self.dtype in FLOATS and dtype in FLOATS:
            return Value(self.k, (b.fpext if dtype == "float64" else b.fptrunc)(self.ref, to), dtype)
        if self.dtype == "float32":  # saturating, because a plain conversion of NaN is undefined
            name = f"llvm.fptosi.sat.v{self.k.lanes}i64.v{self.k.lanes}f32"
            return Value(self.k, self.k.intrinsic(name, self._type("int64"), self.ref), "int64").astype(dtype)
        unsigned = self.dtype in ("bool", "uint8")
        if dtype == "float32":
            return Value(self.k, (b.uitofp if unsigned else b.sitofp)(self.ref, to), dtype)
        if TYPES[dtype].width < TYPES[self.dtype].width:
            return Value(self.k, b.trunc(self.ref, to), dtype)
        return Value(self.k, (b.zext if unsigned else b.sext)(self.ref, to), dtype)

    def any(self) -> Value:
        """Whether a vector mask holds in some lane."""
        name = f"llvm.vector.reduce.or.v{self.k.lanes}i1"
        return Value(self.k, self.k.intrinsic(name, TYPES["bool"], self.ref), "bool")

    def shuffle(self, other: Value, picks: Sequence[int]) -> Value:
        """Lanes picked by number from this vector followed by the other."""
        return Value(self.k, shuffle(self.k, self.ref, other.ref, picks), self.dtype)


class _Freeze(ir.Instruction):  # type: ignore[misc]
    """LLVM's `freeze`, which llvmlite lacks. It leaves any defined value as it is."""

    def __init__(self, block: Any, operand: Any) -> None:
        super().__init__(block, operand.type, "freeze", [operand])


class Pointer:
    """An address. Offsets count elements, and fixed ones wait to be folded into a load or store."""

    def __init__(self, k: Builder, ref: Any, dtype: str, offset: int = 0) -> None:
        self.k, self.ref, self.dtype, self.offset = k, ref, dtype, offset
        self._stored = "uint8" if dtype == "bool" else dtype

    def __add__(self, offset: Index) -> Pointer:
        if isinstance(offset, int):
            return Pointer(self.k, self.ref, self.dtype, self.offset + offset)
        ref = self.k.ir.gep(self.ref, [offset.ref], source_etype=TYPES[self._stored])
        return Pointer(self.k, ref, self.dtype, self.offset)

    def opaque(self) -> Pointer:
        """The same address, but LLVM's loop analysis cannot see how it was reached.

        Otherwise it weighs ways to step every address in a large tile, for half of all its time.
        """
        frozen = _Freeze(self.k.ir.block, self.ref)
        self.k.ir._insert(frozen)
        return Pointer(self.k, frozen, self.dtype, self.offset)

    def address(self, offset: int = 0) -> Any:
        if self.offset + offset == 0:
            return self.ref
        return self.k.ir.gep(self.ref, [I64(self.offset + offset)], source_etype=TYPES[self._stored])

    def to(self, dtype: str) -> Pointer:
        """The same address, as that of another type."""
        return Pointer(self.k, self.address(), dtype)

    def __getitem__(self, offset: Index) -> Value:
        return Value(self.k, self.k.ir.load((self + offset).address(), typ=TYPES[self._stored]), self._stored)

    def __setitem__(self, offset: Index, value: Index) -> None:
        self.k.ir.store(self.k.scalar(value, self._stored).ref, (self + offset).address())

    def follow(self, offset: Index, dtype: str = "int64") -> Pointer:
        """The pointer that is stored at this offset."""
        return Pointer(self.k, self.k.ir.load((self + offset).address(), typ=POINTER), dtype)

    def point_to(self, target: Pointer) -> None:
        self.k.ir.store(target.address(), self.address())

    def load(self, count: int, stride: int = 1) -> Value:
        """A vector of `count` elements, `stride` apart. Nothing beyond them is read."""
        k, element, size = self.k, TYPES[self._stored], BYTES[self.dtype]
        whole = ir.VectorType(element, k.lanes)
        zeros = Splat(element(0), k.lanes)
        if stride == 0:
            ref = shuffle(k, k.ir.insert_element(zeros, self[0].ref, I32(0)), zeros, [0] * k.lanes)
        elif stride != 1 or count == 1:
            ref = zeros
            for lane in range(count):
                ref = k.ir.insert_element(ref, self[lane * stride].ref, I32(lane))
        elif count == k.lanes:
            ref = k.ir.load(self.address(), typ=whole, align=size)
        elif k.lanes >= 8:  # AVX has masked loads
            mask = k.first_lanes(count).ref
            ref = k.intrinsic(
                f"llvm.masked.load.{self._suffix}", whole, self.address(), I32(size), mask, zeros
            )
        else:
            part = k.ir.load(self.address(), typ=ir.VectorType(element, count), align=size)
            ref = shuffle(k, part, ir.Constant(part.type, None), [min(i, count) for i in range(k.lanes)])
        return Value(k, ref, self._stored).astype(self.dtype)

    def store(self, value: Value, count: int, stride: int = 1) -> None:
        """Write the first `count` lanes, `stride` apart."""
        k, ref, size = self.k, value.astype(self._stored).ref, BYTES[self.dtype]
        if stride != 1 or count == 1:
            for lane in range(count):
                k.ir.store(k.ir.extract_element(ref, I32(lane)), self.address(lane * stride))
        elif count == k.lanes:
            k.ir.store(ref, self.address(), align=size)
        elif k.lanes >= 16:  # masked stores are slow before AVX-512
            mask = k.first_lanes(count).ref
            k.intrinsic(
                f"llvm.masked.store.{self._suffix}", ir.VoidType(), ref, self.address(), I32(size), mask
            )
        else:
            k.ir.store(shuffle(k, ref, ref, range(count)), self.address(), align=size)

    def prefetch(self, *, to_write: bool = False) -> None:
        """Ask for this cache line, without waiting for it. Any address is safe."""
        locality = 3 if to_write else 2  # into the first cache, or only the second
        is_data = 1
        self.k.intrinsic(
            "llvm.prefetch.p0", ir.VoidType(), self.address(), I32(int(to_write)), I32(locality), I32(is_data)
        )

    @property
    def _suffix(self) -> str:
        return f"v{self.k.lanes}{TYPES[self._stored].intrinsic_name}.p0"
