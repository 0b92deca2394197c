"""Spots in a function's surroundings: how to see that each has changed, and how to change it back."""

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import chain
from types import CellType
from typing import Any, NamedTuple

import numpy as np

from striate.graph import Array

MISSING = object()
_COMPARED_BY_VALUE = (int, float, str, bytes)
_SMALL_ARRAY_BYTES = 2**16  # up to here, copying the bytes is quicker than a call of NumPy's comparison


class Place(NamedTuple):
    label: str  # as the user's code spells it
    read: Callable[[], Any]
    seen: Any
    write: Callable[[Any], Any] | None = None  # given what was seen, puts it back

    def has_changed(self) -> bool:
        return not is_same(self.read(), self.seen)


def is_same(new: Any, old: Any) -> bool:
    return new is old or (type(new) is type(old) and type(new) in _COMPARED_BY_VALUE and new == old)


def result(label: str, read: Callable[[], Any], write: Callable[[Any], Any] | None = None) -> Place:
    """Whatever `read` returns."""
    return Place(label, read, read(), write)


def entry(label: str, mapping: Any, key: Any) -> Place:
    return result(label, partial(mapping.get, key, MISSING), partial(operator.setitem, mapping, key))


def attribute(label: str, owner: Any, name: str) -> Place:
    return result(label, partial(getattr, owner, name, MISSING), partial(setattr, owner, name))


def element(label: str, sequence: Any, position: int) -> Place:
    def read() -> Any:
        return sequence[position] if -len(sequence) <= position < len(sequence) else MISSING

    return result(label, read)


def cell(label: str, held: CellType) -> Place:
    def read() -> Any:
        try:
            return held.cell_contents
        except ValueError:  # not assigned yet
            return MISSING

    return result(label, read, partial(setattr, held, "cell_contents"))


def length(label: str, container: Any) -> Place:
    def cut(count: int) -> None:
        while hasattr(container, "append") and len(container) > count:
            container.pop()

    return result(label, container.__len__, cut)


def members(container: Any) -> Iterable[Any]:
    return chain(container, container.values()) if isinstance(container, Mapping) else container


def contents(label: str, container: Any) -> Place:
    """All of a list, dict, set or deque."""
    count, kept = len(container), list(members(container))

    def holds() -> bool:
        if len(container) != count:
            return False
        return all(map(operator.is_, members(container), kept)) or all(map(is_same, members(container), kept))

    def refill(_: Any) -> None:
        container.clear()
        if isinstance(container, dict):
            dict.update(container, zip(kept[:count], kept[count:], strict=True))
        elif isinstance(container, set):
            container.update(kept)
        else:
            container.extend(kept)

    return Place(label, holds, True, refill)


def values(label: str, array: Array) -> Place:
    """All of an array, bit for bit, so that NaN equals itself."""
    kept = np.array(array)
    put_back = partial(_put_back, array, kept)
    if array.nbytes <= _SMALL_ARRAY_BYTES or array.dtype.hasobject or array.itemsize not in (1, 2, 4, 8):
        return result(label, array.tobytes, put_back)
    words = f"u{array.itemsize}"
    return Place(
        label, partial(np.array_equal, np.asarray(array).view(words), kept.view(words)), True, put_back
    )


def _put_back(array: Array, kept: Array, _: Any) -> None:
    array[...] = kept


def converted(label: str, holder: Any) -> Place:
    """All of something that NumPy can read, such as another library's tensor."""
    return result(label, lambda: np.asarray(holder).tobytes())
