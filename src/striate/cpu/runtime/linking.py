"""Programs share the routines that are in memory already, since linking takes half of a warm start."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakValueDictionary

from striate.codegen import Library, ObjectCode, Target


@dataclass(frozen=True, eq=False)
class Routine:
    address: int
    library: Library  # the address is good for as long as this lives


_in_memory: WeakValueDictionary[str, Routine] = WeakValueDictionary()  # by symbol
# A program often follows a finished one with much the same routines, as prediction follows training.
_latest: deque[list[Routine]] = deque(maxlen=8)


def linked(codes: Sequence[ObjectCode], target: Target) -> list[Routine]:
    routines = {code.symbol: routine for code in codes if (routine := _in_memory.get(code.symbol))}
    if missing := [code for code in codes if code.symbol not in routines]:
        library = Library(missing, target)
        for code, address in zip(missing, library.addresses, strict=True):
            routines[code.symbol] = _in_memory[code.symbol] = Routine(address, library)
    _latest.append(list(routines.values()))
    return [routines[code.symbol] for code in codes]
