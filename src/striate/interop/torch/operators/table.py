"""The table of rules, and what rules share.

A rule takes an operator's arguments as its schema lists them, with traced values for tensors, in PyTorch's
layouts. Positional defaults are filled in. A keyword arrives only if it is not the default, so one that the
rule does not name makes the node unsupported. A result that the rule does not compute is None.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from striate import random
from striate.errors import StriateError
from striate.graph import Node, where
from striate.nn.transposes import channels_first
from striate.ops import BatchNorm

Rule = TypeVar("Rule", bound=Callable[..., Any])

RULES: dict[str, Callable[..., Any]] = {}  # by "name.overload", or by "name" for all other overloads
TAKE_MODES: set[Callable[..., Any]] = set()  # the rules whose first argument is a Modes


class Unsupported(StriateError):
    """Striate cannot do exactly what PyTorch does here."""


def rule(*names: str, takes_modes: bool = False) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        if takes_modes:
            TAKE_MODES.add(function)
        return function

    return register


def refuse_if(condition: object, feature: str) -> None:
    if condition:
        raise Unsupported(f"Striate does not have {feature}")


class Modes:
    """How dropout and batch norm train. `from_torch` overrides them, to leave the mode to its Model."""

    def dropout(self, x: Node, rate: float) -> Node:
        if x.ndim > 3:  # drawn in the order in which a map will lie in memory
            chances = channels_first(random.uniform((x.shape[0], *x.shape[2:], x.shape[1])))
        else:
            chances = random.uniform(x.shape)
        return x * where(chances < rate, 0.0, 1 / (1 - rate))

    def batch_norm(self, op: BatchNorm, *inputs: Node) -> tuple[Node, Node, Node]:
        """The result in training, the new running mean and the new running variance."""
        return op.train(op(*inputs))
