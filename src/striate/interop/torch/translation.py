"""A pure FX graph of ATen operators, as Striate's functions."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from striate.errors import StriateError
from striate.graph import BOOL, FLOAT, INT, Input, Node, as_node, describe, is_open, scope, tracing
from striate.interop.torch.operators import RULES, TAKE_MODES, Modes, Unsupported

DTYPES = {torch.float32: FLOAT, torch.int64: INT, torch.bool: BOOL}
# These say how a tensor is stored, and not what it holds.
_STORAGE_OPTIONS = frozenset({"device", "layout", "memory_format", "non_blocking", "pin_memory"})
# What a rule raises when it is given an option that it does not take, or a shape that it cannot use.
_REFUSALS = (StriateError, TypeError, IndexError)


def translate(module: fx.GraphModule, inputs: Sequence[Any], modes: Modes | None = None) -> list[Any]:
    """The graph's outputs, given a traced value in PyTorch's layout for each placeholder.

    Each layer stands between transposes, which `cancel_transposes` removes.
    """
    modes = modes or Modes()
    values: dict[fx.Node, Any] = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))
    for node in module.graph.nodes:
        if node.op not in ("placeholder", "output"):
            values[node] = translate_node(node, values.__getitem__, modes)
    (results,) = fx.map_arg(module.graph.output_node().args, values.__getitem__)
    return list(results) if isinstance(results, tuple | list) else [results]


def translate_node(node: fx.Node, value_of: Callable[[fx.Node], Any], modes: Modes) -> Any:
    """The value of a call or a constant, from those of its inputs. Raises Unsupported, naming the node."""
    try:
        with scope(node.meta.get("path", "")):
            if node.op == "get_attr":
                return _constant(operator.attrgetter(str(node.target))(node.graph.owning_module))
            return _apply(node, value_of, modes)
    except _REFUSALS as error:
        raise Unsupported(_refusal(node, error)) from error


def why_unsupported(node: fx.Node) -> str | None:
    """None if a call can be translated, with these dtypes, shapes and options. It finds out by trying."""
    if node.target is operator.getitem:
        return why_unsupported(node.all_input_nodes[0])
    try:
        with tracing():
            _apply(node, lambda source: _stand_in(source.meta.get("val")), Modes())
    except _REFUSALS as error:
        return _refusal(node, error)
    return None


def dtype_of(tensor: torch.Tensor) -> str:
    if tensor.device.type != "cpu" or tensor.layout != torch.strided:
        raise Unsupported(f"Striate takes dense tensors on the CPU, not {tensor.layout} on {tensor.device}")
    return _plain(tensor.dtype)


def _refusal(node: fx.Node, error: Exception) -> str:
    place = f" in {node.meta['path']}" if node.meta.get("path") else ""
    cause = "Striate does not have these options" if isinstance(error, TypeError) else error
    return f"{getattr(node.target, '__name__', node.target)}{place}: {cause}"


def _constant(tensor: object) -> Node:
    if not isinstance(tensor, torch.Tensor):
        raise Unsupported(f"Striate does not have constants of the type {type(tensor).__name__}")
    dtype_of(tensor)
    return as_node(tensor.detach().numpy())


def _stand_in(example: object) -> Node:
    if not isinstance(example, torch.Tensor) or not all(type(length) is int for length in example.shape):
        raise Unsupported("Striate takes only tensors whose shapes are known")
    return Input(tuple(example.shape), dtype_of(example))()


def _apply(node: fx.Node, value_of: Callable[[fx.Node], Any], modes: Modes) -> Any:
    given, keywords = fx.map_arg((node.args, node.kwargs), value_of)
    if node.target is operator.getitem:
        return operator.getitem(*given)
    function = _rule_for(node.target)
    arguments, options = _by_schema(node.target, given, keywords)
    if function in TAKE_MODES:
        arguments.insert(0, modes)
    result = function(*arguments, **options)
    if not isinstance(result, tuple | list):
        _check(result, node.meta.get("val"))
        return result
    for user in node.users:
        if user.target is operator.getitem and user.users:
            _check(operator.getitem(result, user.args[1]), user.meta.get("val"))
    return result


def _rule_for(target: Any) -> Callable[..., Any]:
    if getattr(target, "namespace", None) == "aten" and not target._schema.is_mutable:
        for name in target.__name__, target.overloadpacket.__name__:
            if name in RULES:
                return RULES[name]
    raise Unsupported("Striate does not have this operator")


def _by_schema(target: Any, given: Any, keywords: Any) -> tuple[list[Any], dict[str, Any]]:
    """Every positional argument, and the keywords that are not at their defaults."""
    arguments, options = [], {}
    for position, parameter in enumerate(target._schema.arguments):
        default = parameter.default_value
        value = given[position] if position < len(given) else keywords.get(parameter.name, default)
        if parameter.name in _STORAGE_OPTIONS and (parameter.kwarg_only or parameter.name == "memory_format"):
            continue
        if not parameter.kwarg_only:
            arguments.append(_plain(value))
        elif isinstance(value, Node) or value not in (default, None):
            options[parameter.name] = _plain(value)
    return arguments, options


def _plain(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        if value not in DTYPES:
            raise Unsupported(f"Striate computes in float32, int64 and bool, not in {value}")
        return DTYPES[value]
    return list(value) if isinstance(value, list | tuple) else value


def _check(result: object, example: object) -> None:
    """The last guard against a wrong rule: PyTorch has said what dtype and shape to expect."""
    if not isinstance(example, torch.Tensor):
        return
    if not isinstance(result, Node):
        raise Unsupported("Striate computes only the first of its results, and no indices or mask")
    if result.dtype != dtype_of(example):
        raise Unsupported(f"Striate would give {result.dtype}, not {example.dtype}")
    fits = (new == old or is_open(new) for new, old in zip(result.shape, example.shape, strict=False))
    if result.ndim != example.ndim or not all(fits):
        raise Unsupported(
            f"Striate would give the shape {describe(result.shape)}, not {describe(example.shape)}"
        )
