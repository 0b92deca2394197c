"""What Striate cannot run, PyTorch runs, and one message names it."""

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch_loops import Apply, TwoHeads, check, images, loss_of, network


def test_an_unknown_operator_splits_the_graph():
    def loop(run, module):
        return [run(images(batch)).sum().backward() for batch in (4, 3)]

    spectrum = Apply(lambda x: torch.special.i0(x) + 1)
    assert check(network(spectrum, nn.Conv2d(8, 8, 1), spectrum), loop, says="special_i0") == 6


def test_a_shape_that_depends_on_values():
    def finish(self, y):
        return self.left(y) * y[y > 0].mean() * torch.tensor([1.0, 2.0]).view(2, 1, 1)

    check(TwoHeads(finish))


def test_a_custom_gradient():
    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, gradient):
            return -gradient

    assert check(network(Apply(lambda x: Reverse.apply(x))), says="autograd_function_apply") == 2


def test_float64():
    def loop(run, module):
        loss_of(run(images().double())).backward()

    check(network().double(), loop, says="float64", runs=False, tolerance=1e-12)


def test_autocast():
    def loop(run, module):
        with torch.autocast("cpu"):
            y = run(images())
        loss_of(y).backward()
        return y

    check(network(), loop, says="autocast", runs=False, tolerance=0)


def test_autocast_inside_the_forward_pass():
    def finish(self, y):
        with torch.autocast("cpu"):
            y = self.left(y)
        return y.float() * 2

    with pytest.warns(UserWarning, match="Striate"):
        y = torch.compile(module := TwoHeads(finish), backend="striate")(x := images())
    torch.testing.assert_close(y, module(x), rtol=0.02, atol=0.02)
    assert not torch.is_autocast_enabled("cpu")


def test_an_index_out_of_range_raises_as_in_eager_pytorch():
    def loop(run, module):
        loss_of(run(torch.tensor([1, 4, 1]))).backward()
        with pytest.raises(IndexError):
            run(torch.tensor([1, 5, 1]))

    check(nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 3)), loop)
