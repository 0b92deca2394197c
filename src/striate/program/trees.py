"""Arguments and results may be nested in tuples, lists and dicts. These take them apart and put them back."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from striate.graph import Node, Variable

LEAF = "leaf"
# LEAF, or a pair: a container's type and its items' structures, or None or _ByIdentity and any other object.
Structure = Hashable


class _ByIdentity:
    """An object that has no hash of its own, such as a dataclass of settings."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other.value is self.value


def flatten(tree: Any, leaves: list[Any]) -> Structure:
    """Append the arrays, numbers and nodes to `leaves`. All else, booleans too, is part of the structure."""
    if isinstance(tree, np.ndarray | Node | np.number | float) or type(tree) is int:
        leaves.append(tree)
        return LEAF
    if isinstance(tree, tuple | list):
        return type(tree), tuple(flatten(item, leaves) for item in tree)
    if isinstance(tree, dict):
        return dict, tuple((key, flatten(item, leaves)) for key, item in tree.items())
    if hasattr(type(tree), "__array__") and not isinstance(tree, Variable | np.generic):
        return flatten(np.asarray(tree), leaves)
    try:
        hash(tree)
    except TypeError:
        return _ByIdentity, _ByIdentity(tree)
    return None, tree


def objects_in(structure: Any) -> Iterator[Any]:
    """The parts that are neither leaves nor containers."""
    if structure is LEAF:
        return
    kind, content = structure
    if kind is None or kind is _ByIdentity:
        yield unflatten(structure, iter(()))
        return
    if kind is dict:
        content = [item for _, item in content]
    for item in content:
        yield from objects_in(item)


def unflatten(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure is LEAF:
        return next(leaves)
    kind, content = structure
    if kind is None:
        return content
    if kind is _ByIdentity:
        return content.value
    if kind is dict:
        return {key: unflatten(item, leaves) for key, item in content}
    items = [unflatten(item, leaves) for item in content]
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def read_variables(result: Any) -> Any:
    """A variable among the results stands for its value when the function ends."""
    if isinstance(result, dict):
        return {key: read_variables(item) for key, item in result.items()}
    if type(result) in (tuple, list):
        return type(result)(map(read_variables, result))
    if isinstance(result, tuple) and hasattr(result, "_fields"):
        return type(result)(*map(read_variables, result))
    return result.traced() if isinstance(result, Variable) else result
