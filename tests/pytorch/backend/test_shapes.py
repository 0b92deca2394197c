"""Shapes that change, and memory layouts."""

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch_loops import Apply, check, images, loss_of, network

from striate.interop.torch.backend import region


def test_a_shorter_batch_and_other_sizes():
    def loop(run, module):
        for x in images(), images(3), images(1), images(3, (7, 8)), images():
            loss_of(run(x)).backward()

    assert check(network(Apply(lambda x: x.reshape(x.size(0), 8, x.shape[3], -1))), loop) == 5


def test_the_programs_kept_are_bounded_and_frequent_shapes_earn_a_place(monkeypatch):
    monkeypatch.setattr(region, "PROGRAMS_KEPT", 2)
    monkeypatch.setattr(region, "CALLS_TO_EARN", 3)

    def loop(run, module):
        return [run(torch.randn(batch, 6)) for batch in (2, 3, 4, 4, 4, 4, 3, 2)]

    assert check(nn.Sequential(nn.Linear(6, 5)), loop, says="more than 2 shapes", dynamic=True) == 5


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_outputs_and_gradients_have_the_layouts_of_eager_pytorch(layout):
    def loop(run, module):
        x = images().contiguous(memory_format=layout).requires_grad_()
        y = run(x)
        gradients = torch.autograd.grad(y.sum(), [x, module[0].weight])
        with_gaps = run(images(size=(9, 22))[..., ::2])
        return y, gradients, with_gaps, [value.stride() for value in (y, *gradients)]

    check(network()[:4].to(memory_format=layout), loop)
