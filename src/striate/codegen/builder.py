"""One function under construction. A Python `for` unrolls; `with k.loop(...)` runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from llvmlite import ir

from striate.codegen.target import Target
from striate.codegen.values import FLOATS, I64, POINTER, TYPES, Index, Pointer, Splat, Value

SIGNATURE = ir.FunctionType(ir.VoidType(), [POINTER, I64, I64])
# Windows grows a stack only when the page just past its end is touched, so a large frame must touch its
# pages in order. The step is half a page, because a caller may have left its last 1 KiB untouched.
_STACK_PROBES = '"probe-stack"="inline-asm"', '"stack-probe-size"="2048"'


class Cell:
    """A variable that loops and branches can change. It ends up in a register."""

    def __init__(self, initial: Value) -> None:
        self._k, self._dtype, self._type = initial.k, initial.dtype, initial.ref.type
        self._slot = initial.k.entry.alloca(self._type)
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(self._k, self._k.ir.load(self._slot, typ=self._type), self._dtype)

    @value.setter
    def value(self, new: Value) -> None:
        self._k.ir.store(new.ref, self._slot)


def _new_function(module: Any, target: Target) -> Any:
    function = ir.Function(module, SIGNATURE, "run")
    function.calling_convention = target.calling_convention
    function.attributes.add("nounwind")
    if target.architecture == "x86_64":  # Arm's stack is always aligned for its vectors
        function.attributes.alignstack = 64  # or each spilled vector straddles two cache lines
    if target.system == "win32":
        function.attributes.update(_STACK_PROBES)
    return function


class Builder:
    """Builds `void run(pointer *arguments, int64 first, int64 last)`, which every routine is."""

    def __init__(self, target: Target) -> None:
        self.target, self.lanes = target, target.lanes
        self.module = ir.Module()
        self._function = _new_function(self.module, target)
        self.entry = ir.IRBuilder(self._function.append_basic_block())
        self._body = self._function.append_basic_block()
        self.ir = ir.IRBuilder(self._body)
        arguments, first, last = self._function.args
        self.arguments = Pointer(self, arguments, "int64")
        self.first, self.last = Value(self, first, "int64"), Value(self, last, "int64")

    def finish(self) -> str:
        self.ir.ret_void()
        self.entry.branch(self._body)
        return str(self.module)

    def constant(self, number: float, dtype: str = "float32", *, vector: bool = True) -> Value:
        scalar = ir.Constant(TYPES[dtype], float(number) if dtype in FLOATS else int(number))
        return Value(self, Splat(scalar, self.lanes) if vector else scalar, dtype)

    def scalar(self, index: Index, dtype: str = "int64") -> Value:
        return index if isinstance(index, Value) else self.constant(index, dtype, vector=False)

    def first_lanes(self, count: int) -> Value:
        lanes = [int(lane < count) for lane in range(self.lanes)]
        return Value(self, ir.Constant(ir.VectorType(TYPES["bool"], self.lanes), lanes), "bool")

    def lane_numbers(self) -> Value:
        numbers = ir.Constant(ir.VectorType(TYPES["int32"], self.lanes), list(range(self.lanes)))
        return Value(self, numbers, "int32")

    def minimum(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return min(a, b)
        return (self.scalar(a) < b).select(self.scalar(a), b)

    def across_lanes(self, vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
        """Combine all lanes, as a tree, into the first."""
        half = self.lanes // 2
        while half:
            vector = combine(vector, vector.shuffle(vector, [lane ^ half for lane in range(self.lanes)]))
            half //= 2
        return vector

    def totals(self, vectors: list[Value]) -> Value:
        """A vector whose lane i is the sum of all the lanes of vectors[i]."""
        evens, odds = range(0, 2 * self.lanes, 2), range(1, 2 * self.lanes, 2)
        for _ in range(self.lanes.bit_length() - 1):
            pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
            vectors = [a.shuffle(b, evens) + a.shuffle(b, odds) for a, b in pairs]
        return vectors[0]

    def array(self, length: int) -> Pointer:
        """Room on the stack for some int64 values or pointers."""
        slot = self.entry.alloca(I64, length)
        slot.type = POINTER  # llvmlite's allocas are still typed
        return Pointer(self, slot, "int64")

    def intrinsic(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.ir.call(
            self.module.globals.get(name) or ir.Function(self.module, signature, name), arguments
        )

    @contextmanager
    def inlined(self, arguments: Sequence[Pointer], chunks: int) -> Iterator[None]:
        """A routine that is emitted inside runs as if it were called with these, for all its chunks."""
        outside = self.arguments, self.first, self.last
        self.arguments, self.first, self.last = (
            self.array(len(arguments)),
            self.scalar(0),
            self.scalar(chunks),
        )
        for position, pointer in enumerate(arguments):
            (self.arguments + position).point_to(pointer)
        yield
        self.arguments, self.first, self.last = outside

    @contextmanager
    def loop(self, start: Index, stop: Index, step: int = 1) -> Iterator[Index]:
        if isinstance(start, int) and isinstance(stop, int) and start < stop <= start + step:
            yield start
            return
        before, body, after = self.ir.block, *(self._function.append_basic_block() for _ in range(2))
        self.ir.cbranch((self.scalar(start) < stop).ref, body, after)
        self.ir.position_at_end(body)
        index = Value(self, self.ir.phi(I64), "int64")
        index.ref.add_incoming(self.scalar(start).ref, before)
        yield index
        following = index + step
        index.ref.add_incoming(following.ref, self.ir.block)
        self.ir.cbranch((following < stop).ref, body, after)
        self.ir.position_at_end(after)

    @contextmanager
    def forever(self) -> Iterator[Callable[[Value], None]]:
        """A loop that yields `leave_if`, its only way out."""
        body, after = self._function.append_basic_block(), self._function.append_basic_block()

        def leave_if(condition: Value) -> None:
            rest = self._function.append_basic_block()
            self.ir.cbranch(condition.ref, after, rest)
            self.ir.position_at_end(rest)

        self.ir.branch(body)
        self.ir.position_at_end(body)
        yield leave_if
        self.ir.branch(body)
        self.ir.position_at_end(after)

    def rarely(self, condition: Value) -> AbstractContextManager[None]:
        """As `when`, but the code inside keeps out of the way, and out of the registers."""
        return self.ir.if_then(condition.ref, likely=False)

    @contextmanager
    def when(self, condition: Value | bool) -> Iterator[None]:
        if condition is True:
            yield
        else:
            with self.ir.if_then(self.scalar(condition, "bool").ref):
                yield
