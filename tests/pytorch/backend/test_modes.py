"""Training, evaluation, random numbers and frozen parameters."""

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch_loops import Apply, TwoHeads, check, images, loss_of, network, step

import striate as st


def test_training_evaluation_and_no_grad_each_run_as_one_program():
    def loop(run, module):
        results = [step(run, module), step(run, module)]  # which accumulate
        with torch.no_grad():
            results.append(run(images()))  # which moves the statistics
        module.eval()
        results.append(step(run, module))
        for mode in torch.no_grad, torch.inference_mode:
            with mode():
                results.append(run(images()))
        return results, [y.requires_grad for y in results]

    assert check(network(), loop, fullgraph=True) == 6


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_seed_gives_the_masks_and_noise_of_eager_pytorch(layout):
    def drop_path_and_noise(x):
        return x * x.new_empty(len(x), 1, 1, 1).bernoulli_(0.7) + torch.randn_like(x) * torch.rand(8, 1, 1)

    module = network(nn.Dropout(0.3), nn.Dropout2d(0.4), Apply(drop_path_and_noise)).to(memory_format=layout)
    assert check(module, lambda run, module: [step(run, module), step(run, module)]) == 2


def test_a_dropout_rate_and_a_momentum_that_change():
    def loop(run, module):
        for rate in 0.1, 0.2, 0.3:
            module[3].p = module[1].momentum = rate
            step(run, module)

    check(network(nn.Dropout()), loop)


def test_frozen_parameters_and_the_gradient_of_the_input():
    def loop(run, module):
        module[0].requires_grad_(False)
        step(run, module)
        assert module[0].weight.grad is None
        module.requires_grad_(False)
        assert not run(images()).requires_grad
        x = images().requires_grad_()
        loss_of(run(x)).backward()
        module.requires_grad_(True)
        return x.grad, step(run, module)

    check(network(), loop)


def test_a_block_under_no_grad_stays_in_the_one_program():
    def finish(self, y):
        with torch.no_grad():
            self.level.mul_(0.9).add_(y.abs().mean())
            scale = self.level + y.amax()
        return self.left(y / scale)

    module = TwoHeads(finish)
    module.register_buffer("level", torch.ones(()))
    assert check(module, lambda run, module: loss_of(run(images()) + run(images())).backward()) == 2


@pytest.mark.parametrize("norm", [nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm])
def test_spectral_norm(norm):
    module = network()
    norm(module[-1])
    check(module, lambda run, module: loss_of(run(images()) + run(images())).backward())


def test_the_precision_that_is_set_applies():
    module, x = nn.Sequential(nn.Conv2d(256, 256, 1)), torch.randn(4, 256, 8, 8)
    run = torch.compile(module, backend="striate")
    exact = run(x)
    try:
        st.set_precision("int16")
        st.cpu.configure(int16="always")
        rounded = run(x)
    finally:
        st.set_precision(None)
        st.cpu.configure(int16="auto")
    assert not torch.allclose(rounded, exact, atol=1e-5)
    torch.testing.assert_close(rounded, exact, rtol=0, atol=3e-3)
