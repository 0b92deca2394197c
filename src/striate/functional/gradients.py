"""Ways to change what `grad` computes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from striate.errors import TraceError
from striate.functional.eager import on_arrays
from striate.graph import (
    FLOAT,
    Broadcast,
    CustomGradient,
    Graph,
    Input,
    Node,
    Read,
    StopGradient,
    Value,
    as_node,
    cast,
    current_trace,
    topological,
)


@on_arrays
def stop_gradient(x: Value) -> Node:
    """The value of `x`, through which no gradient flows. PyTorch calls it `detach`."""
    return StopGradient()(as_node(x))


def custom_gradient(rule: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator that gives a function its own gradient rule.

    `rule(upstream, result, *arguments)` gets the gradient of the function's result, that result, and the
    function's arguments. It returns each argument's gradient: one value, or a tuple in which None stands for
    zero. The rule is traced, and so is saved with a model that uses it. This is a straight-through
    estimator::

        @st.custom_gradient(lambda upstream, result, x: upstream)
        def rounded(x):
            return st.floor(x + 0.5)
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @on_arrays
        def with_rule(values: Sequence[Value]) -> Node:
            if (trace := current_trace()) is not None:
                trace.consulted += [function, rule]
            arguments = [as_node(value) for value in values]
            result = cast(function(*arguments), FLOAT)
            _require_closed([result], arguments, "a function with a custom gradient")
            return CustomGradient(_traced_rule(rule, result, arguments))(result, *arguments)

        @functools.wraps(function)
        def call(*values: Value) -> Any:
            return with_rule(values)

        return call

    return decorate


def _traced_rule(rule: Callable[..., Any], result: Node, arguments: list[Node]) -> Graph:
    formal = tuple(Input(x.shape, x.dtype)() for x in (result, result, *arguments))
    given = rule(*formal)
    gradients = given if isinstance(given, tuple | list) else [given]
    if len(gradients) != len(arguments):
        raise TraceError(f"the gradient rule gave {len(gradients)} gradients for {len(arguments)} arguments")
    outputs = tuple(
        Broadcast(x.shape)(as_node(0.0)) if gradient is None else cast(gradient, FLOAT)
        for gradient, x in zip(gradients, arguments, strict=True)
    )
    _require_closed(outputs, formal, "a gradient rule")
    return Graph(formal, outputs)


def _require_closed(results: Iterable[Node], arguments: Sequence[Node], subject: str) -> None:
    """What is reached behind the arguments' backs would lose its gradient in silence."""
    used = set(topological(results, stop=arguments)) - set(arguments)
    if any(isinstance(node.op, Input | Read) for node in used):
        raise TraceError(f"{subject} must take every variable and traced value that it uses as an argument")
