"""Arguments and results may be nested in tuples, lists and dicts. These take them apart and put them back."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from striate.errors import TraceError
from striate.graph import Node, Variable

LEAF = "leaf"
Structure = Hashable


def flatten(tree: Any, leaves: list[Any]) -> Structure:
    """Append the arrays, numbers and nodes to `leaves`. All else, booleans too, is part of the structure."""
    if isinstance(tree, np.ndarray | Node | np.number | float) or type(tree) is int:
        leaves.append(tree)
        return LEAF
    if isinstance(tree, tuple | list):
        return type(tree), tuple(flatten(item, leaves) for item in tree)
    if isinstance(tree, dict):
        return dict, tuple((key, flatten(item, leaves)) for key, item in tree.items())
    if isinstance(tree, Hashable):
        return None, tree
    if hasattr(tree, "__array__"):
        return flatten(np.asarray(tree), leaves)
    raise TraceError(f"a compiled function takes and returns arrays and numbers, not {type(tree).__name__}")


def unflatten(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure is LEAF:
        return next(leaves)
    kind, content = structure
    if kind is None:
        return content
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
    return result.traced() if isinstance(result, Variable) else result
