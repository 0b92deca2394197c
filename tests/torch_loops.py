"""Runs a PyTorch loop eagerly and under `torch.compile(backend="striate")`, and compares the two."""

import copy
import warnings

import pytest
import torch
from torch import nn

from striate.cpu.two_passes import TwoPasses


def network(*middle):
    """Smooth, so that no gradient hangs on which way a value near zero was rounded."""
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.Tanh(), *middle,
        nn.Conv2d(8, 6, 3, stride=2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(6, 5),
    )  # fmt: skip


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class TwoHeads(nn.Module):
    def __init__(self, finish=lambda self, y: (self.left(y), self.right(y))):
        super().__init__()
        self.body, self.left, self.right = nn.Conv2d(3, 8, 3), nn.Conv2d(8, 2, 1), nn.Conv2d(8, 3, 3)
        self.finish = finish

    def forward(self, x):
        return self.finish(self, self.body(x).tanh())


def images(batch=4, size=(9, 11)):
    return torch.randn(batch, 3, *size)


def loss_of(y):
    return (y * torch.randn(y.shape)).sum()


def step(run, module):
    y = run(images())
    loss_of(y).backward()
    return y


def check(module, loop=step, *, says=None, runs=True, tolerance=1e-4, **options):
    """Compares the loop's result, the gradients and the state. `says` is in the one message due."""
    twin, calls = copy.deepcopy(module), []
    torch.manual_seed(1)
    expected = loop(twin, twin)
    torch.manual_seed(1)
    forward = TwoPasses.forward
    with warnings.catch_warnings(record=True) as caught, pytest.MonkeyPatch.context() as patch:
        warnings.simplefilter("always")
        patch.setattr(TwoPasses, "forward", lambda *arguments: calls.append(forward(*arguments)))
        result = loop(torch.compile(module, backend="striate", **options), module)
    messages = [str(warning.message) for warning in caught if "Striate" in str(warning.message)]
    assert len(messages) == (says is not None), messages
    assert says is None or says in messages[0]
    assert bool(calls) == runs

    def everything(result, module):
        return result, module.state_dict(), [parameter.grad for parameter in module.parameters()]

    torch.testing.assert_close(
        everything(result, module), everything(expected, twin), rtol=tolerance, atol=tolerance
    )
    return len(calls)
