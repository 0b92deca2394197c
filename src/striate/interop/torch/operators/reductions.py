"""Sums, extremes and matrix products."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from striate import functional
from striate.graph import FLOAT, Node, cast
from striate.interop.torch.operators.table import RULES, refuse_if, rule

Dims: TypeAlias = Sequence[int] | int | None


def _axes(dims: Dims) -> Dims:
    """To PyTorch, an empty list means every axis."""
    if isinstance(dims, int):
        return dims
    return dims or None


def _reduction(function: Callable[..., Node]) -> Callable[..., Node]:
    def reduce(x: Node, dims: Dims = None, keepdim: bool = False, *, dtype: str | None = None) -> Node:
        return function(cast(x, dtype or x.dtype), _axes(dims), keepdims=keepdim)

    return reduce


def _along_axis(function: Callable[..., Node]) -> Callable[..., Node]:
    def along(x: Node, dim: int, wider: str | None = None, *, dtype: str | None = None) -> Node:
        return function(cast(x, wider or dtype or x.dtype), dim)

    return along


def _spread(function: Callable[..., Node]) -> Callable[..., Node]:
    def spread(x: Node, dims: Dims = None, *, correction: Any = 1, keepdim: bool = False) -> Node:
        return function(x, _axes(dims), ddof=correction, keepdims=keepdim)

    return spread


def _with_mean(spread: Callable[..., Node]) -> Callable[..., tuple[Node, Node]]:
    def both(x: Node, dims: Dims = None, *, correction: Any = 1, keepdim: bool = False) -> tuple[Node, Node]:
        return spread(x, dims, correction=correction, keepdim=keepdim), x.mean(_axes(dims), keepdims=keepdim)

    return both


def _add_overloads(name: str, function: Callable[..., Any]) -> None:
    """The older overloads take `unbiased` in place of a correction."""
    RULES[f"{name}.correction"] = function
    RULES[f"{name}.default"] = lambda x, unbiased: function(x, correction=int(unbiased))
    RULES[f"{name}.dim"] = lambda x, dims, unbiased, keepdim: function(
        x, dims, correction=int(unbiased), keepdim=keepdim
    )


def _extreme(position_of: Callable[..., Node]) -> Callable[..., tuple[Node, Node]]:
    """The value and its position. Only that position gets a gradient."""

    def extreme(x: Node, dim: int, keepdim: bool) -> tuple[Node, Node]:
        positions = position_of(x, dim, keepdims=True)
        values = functional.take_along_axis(x, positions, dim)
        if keepdim:
            return values, positions
        return functional.squeeze(values, dim), functional.squeeze(positions, dim)

    return extreme


for _name in "all", "any", "logsumexp", "mean", "sum":
    RULES[_name] = _reduction(getattr(functional, _name))
for _name in "var", "std":
    _add_overloads(_name, _spread(getattr(functional, _name)))
    _add_overloads(f"{_name}_mean", _with_mean(_spread(getattr(functional, _name))))
RULES.update(
    {
        "_log_softmax": _along_axis(functional.log_softmax),
        "_softmax": _along_axis(functional.softmax),
        "addmm": lambda bias, a, b: a @ b + bias,
        "amax": _reduction(functional.max),
        "amin": _reduction(functional.min),
        "argmax": lambda x, dim, keepdim: functional.argmax(x, dim, keepdims=keepdim),
        "argmin": lambda x, dim, keepdim: functional.argmin(x, dim, keepdims=keepdim),
        "baddbmm": lambda bias, a, b: a @ b + bias,
        "cumsum": _along_axis(functional.cumsum),
        "einsum": lambda equation, operands, *, path=None: functional.einsum(equation, *operands),
        "log_softmax": _along_axis(functional.log_softmax),
        "max.default": functional.max,
        "max.dim": _extreme(functional.argmax),
        "min.default": functional.min,
        "min.dim": _extreme(functional.argmin),
        "softmax": _along_axis(functional.softmax),
    }
)


@rule("matmul", "mm", "bmm", "mv", "dot", "vdot")
def _product(a: Node, b: Node) -> Node:
    refuse_if(a.dtype != FLOAT, "products of integer matrices")
    return a @ b


@rule("linalg_vector_norm", "norm.ScalarOpt_dim")
def _norm(x: Node, order: float | None, dims: Dims, keepdim: bool) -> Node:
    return functional.norm(x, 2 if order is None else order, _axes(dims), keepdims=keepdim)


@rule("_weight_norm")
def _weight_norm(direction: Node, length: Node, dim: int) -> Node:
    others = [axis for axis in range(direction.ndim) if axis != dim]
    refuse_if(dim < -1, "a weight norm that counts its axis from the end")
    return direction * (length / functional.norm(direction, axis=others, keepdims=True))
