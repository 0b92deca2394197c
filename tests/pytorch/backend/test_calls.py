"""Calls and their backward passes, in every order that autograd allows."""

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint, set_checkpoint_early_stop
from torch_loops import TwoHeads, check, images, loss_of, network, step

from striate.cpu.two_passes import TwoPasses


def test_several_calls_before_one_backward_pass_and_outputs_that_are_kept():
    def loop(run, module):
        outputs = [run(images()) for _ in range(3)]
        run(images())  # which never has a backward pass
        loss_of(outputs[2]).backward()
        (loss_of(outputs[0]) + loss_of(outputs[1])).backward()
        return outputs

    check(network(), loop)


def test_a_gan():
    def loop(run, module):
        generator, critic = module
        if run is not module:
            generator, critic = (torch.compile(part, backend="striate") for part in module)
        optimizers = [torch.optim.SGD(part.parameters(), 0.1) for part in module]
        for _ in range(2):
            fake = generator(torch.randn(4, 6, 3, 5))
            critic.zero_grad()
            (critic(images()) - critic(fake.detach())).mean().backward()
            optimizers[1].step()
            generator.zero_grad()
            critic(fake).mean().backward()
            optimizers[0].step()

    generator = nn.Sequential(nn.ConvTranspose2d(6, 3, 3, stride=3, padding=(0, 2)), nn.Tanh())
    check(nn.ModuleList([generator, network()]), loop)


def test_retain_graph():
    def loop(run, module):
        y = run(images())
        loss_of(y).backward(retain_graph=True)
        loss_of(y).backward()
        with pytest.raises(RuntimeError, match="a second time"):
            y.sum().backward()

    check(network(), loop)


def test_an_unused_output_gives_no_gradient_and_no_nan():
    def loop(run, module):
        for _ in range(2):
            loss_of(run(images())[0]).backward()
            assert module.right.weight.grad is None

    module = TwoHeads(lambda self, y: (self.left(y), self.right(y).sqrt()))
    assert check(module, loop) == 3  # the first backward pass runs the forward pass again


def test_outputs_that_take_turns():
    def loop(run, module):
        for _ in range(2):
            left, right = run(images())
            loss_of(right).backward(retain_graph=True)
            loss_of(left).backward()

    check(TwoHeads(), loop)


def test_outputs_of_every_kind():
    def finish(self, y):
        left = self.left(y)
        return {
            "left": left,
            "flat": left.flatten(1),
            "best": y.argmax(1),
            "still": y.detach() * 2,
            "rank": y.ndim,
        }

    def loop(run, module):
        outputs = run(images())
        outputs["left"].mul_(3)  # which shows in its view
        loss_of(outputs["flat"]).backward()
        return outputs, outputs["still"].requires_grad

    check(TwoHeads(finish), loop)


def test_graph_breaks():
    def finish(self, y):
        y = y * 2
        if y.mean() > -10:
            y = F.silu(y, inplace=True)
        return self.left(y) * y.max().item()

    assert check(TwoHeads(finish), lambda run, module: [step(run, module), step(run, module)]) >= 4


def test_an_input_that_is_changed_in_place():
    def loop(run, module):
        x = images().requires_grad_()
        given = x * 2
        (loss_of(run(given)) + loss_of(given)).backward()
        return given, x.grad

    check(nn.Sequential(nn.SiLU(inplace=True), nn.Conv2d(3, 4, 1)), loop)


def test_a_gradient_penalty():
    def loop(run, module):
        x = images().requires_grad_()
        (gradient,) = torch.autograd.grad(run(x).sum(), x, create_graph=True)
        (gradient.square().sum() + run(images()).sum()).backward()
        return gradient

    check(network(nn.Dropout(0.2)), loop, says="create_graph")


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpointing_around_a_compiled_module(use_reentrant):
    def loop(run, module):
        with set_checkpoint_early_stop(False):  # or how often the statistics move depends on where it stops
            loss_of(checkpoint(run, images().requires_grad_(), use_reentrant=use_reentrant)).backward()

    check(network(nn.Dropout(0.2)), loop)


class Checkpointed(nn.Module):
    def __init__(self, block, use_reentrant):
        super().__init__()
        self.block, self.use_reentrant = block, use_reentrant

    def forward(self, x):
        return checkpoint(self.block, x, use_reentrant=self.use_reentrant)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpoint_inside_the_forward_pass_repeats_its_masks(use_reentrant):
    block = nn.Sequential(nn.BatchNorm2d(8), nn.Dropout(0.3), nn.Tanh())
    module = network(Checkpointed(block, use_reentrant))
    runs = check(module, lambda run, module: [step(run, module), step(run, module)], fullgraph=True)
    assert runs == 2 * 4  # before the block, after it, and the block twice


def test_a_backward_pass_that_was_interrupted_does_not_run_on_its_own_leavings(monkeypatch):
    loss, backward = torch.compile(network(), backend="striate")(images()).sum(), TwoPasses.backward

    def interrupted(*arguments):
        backward(*arguments)
        raise TimeoutError

    with monkeypatch.context() as patch, pytest.raises(TimeoutError):
        patch.setattr(TwoPasses, "backward", interrupted)
        loss.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
