"""Products and triangles of matrices, spelled as in NumPy."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from striate.errors import ShapeError
from striate.functional.eager import on_arrays
from striate.graph import FLOAT, Node, Value, apply, as_node, cast, describe, is_open, where


@on_arrays
def matmul(a: Value, b: Value) -> Node:
    """`a @ b`, for vectors, matrices, and stacks of matrices that broadcast. The result is float32."""
    return as_node(a) @ b


def _within_diagonal(x: Node, k: int, *, below: bool) -> Node:
    if x.ndim < 2 or any(map(is_open, x.shape[-2:])):
        raise ShapeError(f"expected matrices of a known size, (..., rows, columns), not {describe(x.shape)}")
    row, column = np.indices(x.shape[-2:], sparse=True)
    kept = apply("less_equal", column, row + k) if below else apply("less_equal", row + k, column)
    return cast(where(kept, x, 0), x.dtype)


@on_arrays
def tril(x: Value, k: int = 0) -> Node:
    """Zeros above the k-th diagonal of each matrix."""
    return _within_diagonal(as_node(x), k, below=True)


@on_arrays
def triu(x: Value, k: int = 0) -> Node:
    """Zeros below the k-th diagonal of each matrix."""
    return _within_diagonal(as_node(x), k, below=False)


class _Labelled(NamedTuple):
    """A value with a name for each axis."""

    value: Node
    labels: list[str]

    def arranged(self, labels: list[str]) -> Node:
        """The value with its axes in this order, summed over those that are left out."""
        others = [label for label in self.labels if label not in labels]
        ordered = self.value.transpose([self.labels.index(label) for label in labels + others])
        return ordered.sum(range(len(labels), ordered.ndim)) if others else ordered


def einsum(subscripts: str, *operands: Value) -> Any:
    """A sum of products in Einstein's notation, as in `einsum("bic,bjc->bij", a, b)`.

    The operands are multiplied from left to right, and the result is float32. Unlike NumPy's, it takes no
    diagonals, so a letter may not appear twice in one operand.
    """
    return summed_products(subscripts, operands)


@on_arrays
def summed_products(subscripts: str, operands: Sequence[Value]) -> Node:
    terms, result = _parsed(subscripts, [cast(x, FLOAT) for x in operands])
    product, *others = terms
    while others:
        term, *others = others
        product = _product(product, term, {*result, *(label for other in others for label in other.labels)})
    return product.arranged(result)


def _parsed(subscripts: str, operands: list[Node]) -> tuple[list[_Labelled], list[str]]:
    """The operands with their labels, and the result's labels.

    The axes that an ellipsis stands for are labelled by numbers, counted from its end so that they broadcast.
    """
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    texts = given.split(",")
    is_well_formed = all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", x) for x in (*texts, wanted))
    if len(texts) != len(operands) or not is_well_formed:
        raise ShapeError(
            f"{subscripts!r} does not name the axes of {len(operands)} operands, as 'ij,jk->ik' does"
        )

    def labels(text: str, spare: int) -> list[str]:
        before, ellipsis, after = text.partition("...")
        return [*before, *(map(str, range(spare, 0, -1)) if ellipsis else ()), *after]

    spares = [x.ndim - len(text.replace("...", "")) for text, x in zip(texts, operands, strict=True)]
    terms = [
        _Labelled(x, labels(text, spare)) for x, text, spare in zip(operands, texts, spares, strict=True)
    ]
    for text, (x, own) in zip(texts, terms, strict=True):
        if not len(own) == len(set(own)) == x.ndim:
            raise ShapeError(f"{text!r} must name each axis of {describe(x.shape)} by a letter of its own")
    if not arrow:  # as in NumPy, the result then has the letters that appear once, in alphabetical order
        wanted = "..." + "".join(sorted(x for x in given if x.isalpha() and given.count(x) == 1))
    result = labels(wanted, max(spares))
    if len(set(result)) < len(result) or set(result) - {label for term in terms for label in term.labels}:
        raise ShapeError(f"the result of {subscripts!r} must name axes of the operands, each once")
    return terms, result


def _product(a: _Labelled, b: _Labelled, needed: set[str]) -> _Labelled:
    """One product of stacks of matrices, which sums over the shared axes that nothing later needs."""
    shared = [label for label in a.labels if label in b.labels]
    stacked, summed = [x for x in shared if x in needed], [x for x in shared if x not in needed]
    rows, columns = ([x for x in term.labels if x in needed and x not in shared] for term in (a, b))
    left, right = a.arranged(stacked + rows + summed), b.arranged(stacked + summed + columns)
    depth = len(stacked)
    heights, inner = left.shape[depth : depth + len(rows)], left.shape[depth + len(rows) :]
    if right.shape[depth : depth + len(summed)] != inner:
        raise ShapeError(f"axes {summed} have different lengths in {a.value!r} and {b.value!r}")
    widths = right.shape[depth + len(summed) :]
    left = left.reshape(*left.shape[:depth], math.prod(heights), math.prod(inner))
    product = left @ right.reshape(*right.shape[:depth], math.prod(inner), math.prod(widths))
    return _Labelled(product.reshape(*product.shape[:depth], *heights, *widths), stacked + rows + columns)
