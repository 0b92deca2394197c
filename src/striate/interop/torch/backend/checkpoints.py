"""Blocks under `torch.utils.checkpoint`, each of which Dynamo hands over as a graph within the graph.

Its own operator for them expects a backend that has made the block pure. Run as it is, it draws new dropout
masks for the backward pass, and fails on batch norm's counter.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch.utils.checkpoint import checkpoint

from striate.interop.torch.backend.splitting import Runner, calls


def compile_checkpoints(
    module: fx.GraphModule, compile_block: Callable[[fx.GraphModule], Runner]
) -> set[fx.Node]:
    """Makes each an ordinary checkpoint of its compiled block. Returns their nodes."""
    nodes = {
        node for node in calls(module) if node.target is torch.ops.higher_order.tag_activation_checkpoint
    }
    for node in nodes:
        block, *arguments = node.args
        guarded = [at for at, x in enumerate(arguments) if not _is_state(x)]
        node.target = _checkpointed(compile_block(operator.attrgetter(block.target)(module)), guarded)
        node.args, node.kwargs = tuple(arguments), {}
    return nodes


def _is_state(argument: Any) -> bool:
    """Whether it is a buffer that the forward pass changes, as Dynamo's stand-in for it shows."""
    example = argument.meta.get("example_value") if isinstance(argument, fx.Node) else None
    return isinstance(example, torch.Tensor) and not example.requires_grad and example._version > 0


def _checkpointed(block: Runner, guarded: list[int]) -> Runner:
    """PyTorch refuses a change to what a checkpoint is given, so it is given only the `guarded` arguments."""

    def checkpointed(*arguments: Any) -> Sequence[Any]:
        state = {at: x for at, x in enumerate(arguments) if at not in guarded}

        def run(*given: Any) -> Sequence[Any]:
            values = state | dict(zip(guarded, given, strict=True))
            return block(*(values[at] for at in range(len(values))))

        # Eager PyTorch's second run moves batch norm's statistics again, so ours goes on to its end.
        return checkpoint(run, *(arguments[at] for at in guarded), use_reentrant=False, early_stop=False)

    return checkpointed
