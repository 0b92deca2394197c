"""What generated code needs beyond arithmetic: calls, atomics, the clock and the floating-point flags."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from striate.codegen.builder import SIGNATURE, Builder
from striate.codegen.values import I32, I64, Index, Pointer, Value

_VOID = ir.VoidType()


def call(k: Builder, stored_at: Pointer, arguments: Pointer, first: Index, last: Index) -> None:
    """Call the routine whose address is stored here. A C function of no arguments will do as well."""
    routine = k.ir.load(stored_at.address(), typ=SIGNATURE.as_pointer())
    passed = [arguments.address(), k.scalar(first).ref, k.scalar(last).ref]
    k.ir.call(routine, passed, cconv=k.target.calling_convention)


def _typed(word: Pointer) -> Any:
    """llvmlite's atomics still want a typed pointer."""
    address = word.k.ir.gep(word.address(), [I64(0)], source_etype=I64)
    address.type = I64.as_pointer()
    return address


def acquire(word: Pointer) -> Value:
    """Read a word, and see all that its writer did before releasing it."""
    return Value(word.k, word.k.ir.load_atomic(_typed(word), "acquire", 8, typ=I64), "int64")


def release(word: Pointer, value: Index) -> None:
    word.k.ir.store_atomic(word.k.scalar(value).ref, _typed(word), "release", 8)


def add_atomically(word: Pointer, amount: Index) -> Value:
    """Returns what the word held before."""
    before = word.k.ir.atomic_rmw("add", _typed(word), word.k.scalar(amount).ref, "acq_rel")
    return Value(word.k, before, "int64")


def replace_atomically(word: Pointer, expected: Value, new: Value) -> Value:
    """Whether the word still held `expected`, and so now holds `new`."""
    outcome = word.k.ir.cmpxchg(_typed(word), expected.ref, new.ref, "acq_rel", "acquire")
    return Value(word.k, word.k.ir.extract_value(outcome, 1), "bool")


def pause(k: Builder) -> None:
    """Tell the processor that this is a spin loop."""
    if k.target.architecture == "x86_64":
        k.intrinsic("llvm.x86.sse2.pause", _VOID)
    else:
        k.intrinsic("llvm.aarch64.isb", _VOID, I32(15))


def ticks(k: Builder) -> Value:
    return Value(k, k.intrinsic("llvm.readcyclecounter", I64), "int64")


@contextmanager
def denormals_flushed(k: Builder) -> Iterator[None]:
    """Treat denormals, which cost a hundred cycles each, as zero, and then restore the thread's flags."""
    if k.target.architecture == "x86_64":
        saved, flushing = k.array(1), k.array(1)
        saved[0] = 0
        k.intrinsic("llvm.x86.sse.stmxcsr", _VOID, saved.ref)
        flushing[0] = saved[0] | 0x8040  # MXCSR's flush-to-zero and denormals-are-zero bits
        k.intrinsic("llvm.x86.sse.ldmxcsr", _VOID, flushing.ref)
        yield
        k.intrinsic("llvm.x86.sse.ldmxcsr", _VOID, saved.ref)
    else:
        flags = Value(k, k.intrinsic("llvm.aarch64.get.fpcr", I64), "int64")
        k.intrinsic("llvm.aarch64.set.fpcr", _VOID, (flags | 1 << 24).ref)  # FPCR's FZ bit
        yield
        k.intrinsic("llvm.aarch64.set.fpcr", _VOID, flags.ref)
