"""Printing from a compiled function. The values are extra results, which Python prints after each call."""

import builtins
from collections.abc import Iterator, Sequence
from typing import Any

from striate.graph import Array, Node, Operand, current_trace
from striate.ops.boundaries import PLACEHOLDER
from striate.program.trees import flatten, read_variables, unflatten


class _Blank:
    def __repr__(self) -> str:
        return PLACEHOLDER


def print(*values: Any, sep: str = " ") -> None:
    """Like Python's print, but on every call of a compiled function or model, with that call's values."""
    if (trace := current_trace()) is None:
        builtins.print(*values, sep=sep)
        return
    nodes: list[Node] = []
    text = sep.join(_with_placeholders(value, nodes) for value in values)
    trace.printouts.append((text, tuple(nodes)))


def _with_placeholders(value: Any, nodes: list[Node]) -> str:
    if not isinstance(value, Operand | tuple | list | dict):
        return str(value).replace(PLACEHOLDER, "")
    leaves: list[Any] = []
    structure = flatten(read_variables(value), leaves)
    nodes += [leaf for leaf in leaves if isinstance(leaf, Node)]
    return str(unflatten(structure, (_Blank() if isinstance(leaf, Node) else leaf for leaf in leaves)))


def show(texts: Sequence[str], values: Iterator[Array]) -> None:
    for text in texts:
        first, *rest = text.split(PLACEHOLDER)
        builtins.print(first + "".join(str(next(values)) + piece for piece in rest), flush=True)
