"""Kernels that go along one axis in order. Their first two operands are the result and the source."""

from dataclasses import dataclass

from striate.codegen import Builder, Cell, Pointer, Value
from striate.cpu.kernels.nest import Axis, Kernel, Pointers, advance, blocks, outline, tiles, volume

OUT, SOURCE, SCRATCH = 0, 1, 2
SCAN_CYCLES = 4  # for each vector, since each addition waits for the one before
MERGE_CYCLES = 12  # for each element in each pass: two loads that wait on one another, and a comparison
MOST_INSERTED = 16  # results; for more, the worst case of inserting is slower than merging
_LARGEST_INT32 = 2**31 - 1


@dataclass(frozen=True)
class Scan(Kernel):
    """out[outer, i] = sum over j <= i of source[outer, j], with the last outer axis in the lanes.

    The sum restarts with each block of `along`, so that small terms are not lost beside a large total.
    """

    along: Axis

    @property
    def cycles(self) -> float:
        lanes = min(self.outer[-1].tile, self.outer[-1].extent)
        return SCAN_CYCLES * volume(self.outer) * self.along.extent / lanes

    def describe(self) -> str:
        return f"scan {outline(self.outer)} along {outline([self.along])}"

    def emit(self, k: Builder) -> None:
        zero, strides = k.constant(0, self.dtypes[OUT]), self.outer[-1].strides
        for corner, (*_, count) in self.outer_tiles(k, self.operands(k)):
            earlier = Cell(zero)
            for block in blocks(k, [self.along]):
                running = Cell(zero)
                for at, _ in tiles(k, corner, block):
                    running.value += at[SOURCE].load(count, strides[SOURCE])
                    at[OUT].store(earlier.value + running.value, count, strides[OUT])
                earlier.value += running.value


@dataclass(frozen=True)
class Sort(Kernel):
    """out[outer] = the positions of the first `count` of source[outer] in order.

    The scratch holds three rows of int64: the keys, and the positions before and after a pass of merging.
    """

    along: Axis
    count: int
    descending: bool

    @property
    def cycles(self) -> float:
        return MERGE_CYCLES * volume(self.outer) * self.along.extent * (1 + self.count.bit_length())

    def describe(self) -> str:
        return f"sort {outline(self.outer)} along {self.along.extent}"

    def emit(self, k: Builder) -> None:
        for at, _ in self.outer_tiles(k, self.operands(k)):
            order = self._insertion_sort(k, at) if self.count <= MOST_INSERTED else self._merge_sort(k, at)
            with k.loop(0, self.count) as place:
                advance(at, self.along, place)[OUT][0] = order[place]

    def _insertion_sort(self, k: Builder, at: Pointers) -> Pointer:
        """Keep the best so far in order. Most values lose to the last of them, in one comparison."""
        keys, order = at[SCRATCH], at[SCRATCH] + self.along.extent
        with k.loop(0, self.along.extent) as position:
            key = self._key(advance(at, self.along, position)[SOURCE][0])
            place = Cell(k.scalar(k.minimum(position, self.count)))
            with k.forever() as leave_if:
                leave_if(place.value.equals(0))
                ahead = place.value - 1
                leave_if(keys[ahead] <= key)
                keys[place.value], order[place.value] = keys[ahead], order[ahead]
                place.value = ahead
            keys[place.value], order[place.value] = key, position
        return order

    def _merge_sort(self, k: Builder, at: Pointers) -> Pointer:
        """A merge stops after `count`, so the work is n log(count)."""
        length = self.along.extent
        keys, orders, passes = at[SCRATCH], at[SCRATCH] + length, (length - 1).bit_length()
        with k.loop(0, length) as position:
            keys[position] = self._key(advance(at, self.along, position)[SOURCE][0])
            orders[position] = position
        with k.loop(0, passes) as turn:
            run = k.scalar(1) << turn
            before, after = orders + turn % 2 * length, orders + (turn + 1) % 2 * length
            with k.loop(0, (run * 2 + (length - 1)) // (run * 2)) as pair:
                self._merge(k, keys, before, after, run * 2 * pair, run)
        return orders + passes % 2 * length

    def _key(self, value: Value) -> Value:
        """An integer that sorts as the value should."""
        if value.dtype == "float32":
            bits = value.bits_as("int32")
            size = bits & _LARGEST_INT32  # which grows with the value's magnitude
            value = value.equals(value).select((bits < 0).select(-size, size), _LARGEST_INT32).astype("int64")
        return -1 - value if self.descending else value

    def _merge(
        self, k: Builder, keys: Pointer, before: Pointer, after: Pointer, start: Value, run: Value
    ) -> None:
        middle, end = (k.minimum(start + run * runs, self.along.extent) for runs in (1, 2))
        left, right = Cell(start), Cell(k.scalar(middle))
        with k.loop(start, k.minimum(start + self.count, end)) as place:
            # A run that has ended reads from the other one.
            has_left, has_right = left.value < middle, right.value < end
            first = before[has_left.select(left.value, right.value)]
            second = before[has_right.select(right.value, left.value)]
            from_right = ~has_left | (keys[second] < keys[first])
            after[place] = from_right.select(second, first)
            left.value += (~from_right).astype("int64")
            right.value += from_right.astype("int64")
