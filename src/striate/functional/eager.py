"""The decorator that lets a function of traced values compute at once on arrays."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ParamSpec

import numpy as np

from striate.graph import Node, current_trace
from striate.graph.habits import explains_keywords
from striate.graph.recording import recorded
from striate.program import compile

Parameters = ParamSpec("Parameters")


@dataclass(frozen=True)
class _Options:
    """Hashable and opaque, so that `compile` takes the numbers inside as fixed, and not as inputs."""

    text: str
    values: dict[str, Any] = field(compare=False)

    @staticmethod
    def of(values: dict[str, Any]) -> "_Options":
        # The repr of a long array leaves out its middle, so two different ones could look alike.
        in_full = {name: x.tolist() if hasattr(x, "tolist") else x for name, x in values.items()}
        return _Options(repr(in_full), values)


def on_arrays(function: Callable[Parameters, Node | Sequence[Node]]) -> Callable[Parameters, Any]:
    """Outside a compiled function, run `function` as a program of its own, and return an array.

    Parameters annotated with `Value` are that program's inputs. The others are options, compiled into it.
    """
    signature = inspect.signature(function)
    annotations = {name: str(parameter.annotation) for name, parameter in signature.parameters.items()}
    converters: dict[str, Any] = {
        name: _each_array if annotation.startswith("Sequence") else np.asarray
        for name, annotation in annotations.items()
        if "Value" in annotation
    }
    by_keyword: Callable[..., Any] = function
    run = compile(lambda inputs, options: by_keyword(**inputs, **options.values))
    traced = recorded(function)

    @functools.wraps(function)
    def traced_or_run(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Any:
        if current_trace() is not None:
            return traced(*args, **kwargs)
        given = signature.bind(*args, **kwargs).arguments
        inputs = {name: to(given.pop(name)) for name, to in converters.items() if given.get(name) is not None}
        return run(inputs, _Options.of(given))

    return explains_keywords(traced_or_run)


def _each_array(values: Any) -> list[Any]:
    return [np.asarray(value) for value in values]
