"""Runs PyTorch code on tensors that have no values, and notes the ATen operators that it calls."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

from striate.interop.torch.mutation import make_pure
from striate.interop.torch.operators import Unsupported


class Captured(NamedTuple):
    """A graph that changes nothing. It returns the function's outputs, and then some inputs' new values."""

    module: fx.GraphModule
    changed: list[int]  # the positions of those inputs


def capture(function: Callable[..., Sequence[Any]], inputs: Sequence[Any]) -> Captured:
    """The graph of a function from tensors to a flat sequence, at these shapes. No input is touched.

    Operators are noted before PyTorch decomposes them, so a linear layer, a norm or a resize stays whole.
    """

    def checked(*tensors: torch.Tensor) -> list[Any]:
        with _DataAsDetach():
            outputs = list(function(*tensors))
        _refuse_custom_gradients(outputs)
        return outputs

    mode = FakeTensorMode(allow_non_fake_inputs=True)
    with torch.inference_mode(False), torch.enable_grad():
        with mode:
            stand_ins = [_like(x) if isinstance(x, torch.Tensor) else x for x in inputs]
            module = make_fx(checked, pre_dispatch=True)(*stand_ins)
        return Captured(module, make_pure(module))


class _DataAsDetach(torch.overrides.TorchFunctionMode):
    """`tensor.data` calls no operator, so the graph would lose what is done with it."""

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        if function in (torch.Tensor.data.__get__, torch._C._autograd._get_data_attr):
            return arguments[0].detach()
        if function == torch.Tensor.data.__set__:
            raise Unsupported("it assigns to a tensor's .data")
        return function(*arguments, **(options or {}))


def _like(x: torch.Tensor) -> torch.Tensor:
    """Never the caller's own tensor, whose history in autograd is no part of this function."""
    blank = torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=x.device)
    blank.requires_grad_(x.requires_grad)
    return blank if x.is_leaf else blank.clone()  # a leaf may not be changed in place


def _refuse_custom_gradients(outputs: Iterable[Any]) -> None:
    """Only the forward pass of an autograd.Function is noted, and its backward pass may be anything."""
    pending = [x.grad_fn for x in outputs if isinstance(x, torch.Tensor)]
    seen = set()
    while pending:
        step = pending.pop()
        if isinstance(step, torch.autograd.function.BackwardCFunction):
            name = step.name().removesuffix("Backward")
            raise Unsupported(f"{name}: Striate cannot follow the backward pass of an autograd.Function")
        if step is not None and step not in seen:
            seen.add(step)
            pending += [earlier for earlier, _ in step.next_functions]
