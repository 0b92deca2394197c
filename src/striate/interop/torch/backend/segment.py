"""A run of operators that we have, as one autograd function."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import fx

from striate.interop.torch.backend.memory import borrow_block
from striate.interop.torch.backend.passes import Passes
from striate.interop.torch.backend.splitting import warn_of_fallback

Tensors = Sequence[torch.Tensor]


class Segment:
    """The backward pass depends on which outputs get a gradient, and that is known only once it is called.

    So the forward pass expects those of last time. If others come, the right program runs both passes anew.
    """

    def __init__(self, module: fx.GraphModule) -> None:
        self.module = module
        self._by_outputs: dict[tuple[int, ...], Passes] = {}
        self._expected: Passes | None = None
        self._refused = False

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        if self._expected is None and not self._refused:
            self._compile(inputs)
        if (passes := self._expected) is None or not passes.accepts(inputs):
            return self.module.forward(*inputs)
        if not passes.used:
            return passes.forward(inputs)[0]
        return _Call.apply(self, passes, *inputs)

    def _compile(self, inputs: Sequence[Any]) -> None:
        try:
            self.wanted = [at for at, x in enumerate(inputs) if x.requires_grad and torch.is_grad_enabled()]
            self._expected = first = Passes(self.module, self.wanted, None)
            self._by_outputs[first.used] = first
        except Exception as error:
            warn_of_fallback(str(error).partition("\n")[0])
            self._refused = True

    def expect(self, used: tuple[int, ...]) -> Passes:
        if used not in self._by_outputs:
            self._by_outputs[used] = Passes(self.module, self.wanted, used)
        self._expected = passes = self._by_outputs[used]
        return passes


class _Call(torch.autograd.Function):
    """Autograd guards the inputs that eager PyTorch would save, so changing one raises as it does there.

    Any other that our backward pass reads is copied, since the caller is free to change it.
    """

    @staticmethod
    def forward(
        ctx: Any, segment: Segment, passes: Passes, *inputs: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        outputs, kept = passes.forward(inputs)
        ctx.segment, ctx.passes = segment, passes
        ctx.unread = {at: (inputs[at], _version(inputs[at])) for at in passes.unread}
        with torch.enable_grad():  # so that a second derivative reaches the originals
            copies = [inputs[at].clone() for at in passes.copied]
        ctx.save_for_backward(kept, *(inputs[at] for at in passes.saved), *copies)
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*(outputs[at] for at in passes.constant_outputs))
        return tuple(outputs)

    @staticmethod
    @torch.compiler.disable  # for a compiled function that calls `backward`
    def backward(ctx: Any, *upstream: Any) -> tuple[torch.Tensor | None, ...]:
        kept, *tensors = ctx.saved_tensors
        segment, passes = ctx.segment, ctx.passes
        inputs = dict(zip(passes.saved + passes.copied, tensors, strict=True))
        used = tuple(at for at, gradient in enumerate(upstream) if gradient is not None)
        is_plain = not torch.is_grad_enabled() and not any(map(_is_batched, upstream))
        if not used:
            gradients = {}
        elif is_plain and used == passes.used:
            gradients = passes.backward(inputs, upstream, _to_overwrite(kept))
        else:
            inputs |= {at: _unchanged(*noted) for at, noted in ctx.unread.items()}
            ordered = [inputs[at] for at in range(passes.input_count)]
            if is_plain:
                passes = segment.expect(used)
                gradients = passes.backward(inputs, upstream, passes.forward(ordered)[1])
            else:
                gradients = _by_pytorch(segment, ordered, upstream, used)
        return None, None, *map(gradients.get, range(passes.input_count))


def _to_overwrite(kept: torch.Tensor) -> torch.Tensor:
    """The backward pass works in the activations' memory, so under `retain_graph` it gets a copy."""
    if torch._C._autograd._get_current_graph_task_keep_graph():
        return borrow_block(len(kept)).copy_(kept)
    torch.autograd.graph.increment_version(kept)  # so that a pass that was interrupted cannot be run again
    return kept


def _is_batched(gradient: Any) -> bool:
    """As under `is_grads_batched`, where a gradient has no memory of its own."""
    return gradient is not None and not torch._C._has_storage(gradient)


def _version(x: torch.Tensor) -> int:
    return 0 if x.is_inference() else x._version


def _unchanged(x: torch.Tensor, version: int) -> torch.Tensor:
    if _version(x) != version:
        raise RuntimeError(
            "one of the variables needed for gradient computation has been modified by an inplace "
            f"operation: an input of shape {tuple(x.shape)} to a function that Striate compiled"
        )
    return x


def _by_pytorch(
    segment: Segment, inputs: Tensors, upstream: Tensors, used: tuple[int, ...]
) -> dict[int, Any]:
    """PyTorch runs both passes anew, so that the gradients can be differentiated in their turn."""
    warn_of_fallback("a backward pass with create_graph=True or batched gradients")
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast("cpu", enabled=False):
        # Views, so that the search stops here even where one input was computed from another.
        inputs = [x.view_as(x) for x in inputs]
        outputs = segment.module.forward(*inputs)
        gradients = torch.autograd.grad(
            [outputs[at] for at in used],
            [inputs[at] for at in segment.wanted],
            [upstream[at] for at in used],
            create_graph=create_graph,
            allow_unused=True,
        )
    return dict(zip(segment.wanted, gradients, strict=True))
