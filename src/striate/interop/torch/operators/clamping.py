"""Operators that hold values between limits. They differ in the gradient of a value that lies on a limit."""

from collections.abc import Callable
from typing import Any

import torch

from striate.functional import clip
from striate.graph import Node, where
from striate.interop.torch.operators.table import RULES, rule


def _ties_keep_gradient(x: Node, low: Any, high: Any) -> Node:
    raised = x if low is None else where(x < low, low, x)
    return raised if high is None else where(raised > high, high, raised)


@rule("hardtanh")
def _ties_lose_gradient(x: Node, low: Any, high: Any) -> Node:
    raised = x if low is None else where(x <= low, low, x)
    return raised if high is None else where(raised >= high, high, raised)


def _ties_share_gradient(x: Node, low: Any, high: Any) -> Node:
    """The value and the limit each get half, unless the two limits are equal."""
    if low is None or high is None:
        return clip(x, low, high)
    return where(low == high, _ties_keep_gradient(x, low, high), clip(x, low, high))


def _register_clamp(overload: str, clamp: Callable[[Node, Any, Any], Node]) -> None:
    RULES[f"clamp.{overload}"] = RULES[f"clip.{overload}"] = clamp
    RULES[f"clamp_max.{overload}"] = lambda x, high: clamp(x, None, high)
    RULES[f"clamp_min.{overload}"] = lambda x, low: clamp(x, low, None)


# The gradients are those of the PyTorch that is installed. By default, the limits are plain numbers.
if torch.__version__ >= "2.14":
    _register_clamp("default", _ties_lose_gradient)
    _register_clamp("Tensor", _ties_share_gradient)
else:
    _register_clamp("default", _ties_keep_gradient)
    _register_clamp("Tensor", _ties_keep_gradient)
