"""Hooks, Python's threads and PyTorch's."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch_loops import TwoHeads, check, images, loss_of, network, step

from striate.cpu.two_passes import TwoPasses


def test_hooks_see_features_and_their_gradients():
    def loop(run, module):
        seen, gradients = [], []
        module[2].register_forward_hook(lambda layer, inputs, output: seen.append(output))
        module[0].weight.register_hook(lambda gradient: 2 * gradient)
        y = run(images())
        seen[0].register_hook(gradients.append)
        loss_of(y).backward()
        return seen, gradients

    check(network(), loop)


def test_the_gradient_of_a_feature_that_is_then_changed_in_place():
    def loop(run, module):
        seen = []
        module[3].register_forward_hook(lambda layer, inputs, output: seen.append(output))
        return torch.autograd.grad(loss_of(run(images())), seen), seen

    check(network(nn.Conv2d(8, 8, 1), nn.SiLU(inplace=True)), loop)


def test_a_hook_that_the_forward_pass_registers():
    def finish(self, y):
        y.register_hook(lambda gradient: gradient / 2)
        return self.left(y)

    assert check(TwoHeads(finish), says="register_hook") == 2


def test_a_backward_hook_on_a_layer():
    def loop(run, module):
        module.left.register_full_backward_hook(lambda layer, of_inputs, of_outputs: (3 * of_inputs[0],))
        return step(run, module)

    check(TwoHeads(lambda self, y: self.left(y)), loop)


def test_python_threads_that_call_at_once():
    def loop(run, module):
        batches, together = [images(batch, (20, 20)) for batch in (32, 32, 24)], threading.Barrier(3)

        def gradients(x):
            together.wait(60)
            return [torch.autograd.grad(run(x).mean(), list(module.parameters())) for _ in range(5)]

        with ThreadPoolExecutor(3) as pool:
            return list(pool.map(gradients, batches))

    check(network().eval(), loop)


def test_the_threads_are_as_many_as_pytorchs(monkeypatch):
    counts, build, before = [], TwoPasses.__init__, torch.get_num_threads()

    def noting(self, graph, early, settings, parallel):
        counts.append(settings.threads)
        build(self, graph, early, settings, parallel)

    monkeypatch.setattr(TwoPasses, "__init__", noting)
    run, x, results = torch.compile(network().eval(), backend="striate"), images(32, (20, 20)), []
    try:
        for threads in 1, 3:
            torch.set_num_threads(threads)
            results.append(run(x))
    finally:
        torch.set_num_threads(before)
    assert counts == [1, 3]
    assert torch.equal(*results)
