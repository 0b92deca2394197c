"""`torch.compile(backend="striate")` against eager PyTorch: each test runs one loop on both, and compares."""

import copy
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn import functional as F  # noqa: E402
from torch.utils.checkpoint import checkpoint, set_checkpoint_early_stop  # noqa: E402

import striate as st  # noqa: E402
from striate.cpu.two_passes import TwoPasses  # noqa: E402
from striate.interop.torch.backend import region, splitting  # noqa: E402


@pytest.fixture(autouse=True)
def fresh_start():
    torch.compiler.reset()
    splitting._told.clear()
    torch.manual_seed(0)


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


# Modes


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


# Shapes and layouts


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


# Calls and their backward passes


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


# Weights that change


@pytest.mark.parametrize("options", [{"foreach": False}, {"foreach": True}, {"fused": True}], ids=str)
def test_an_optimiser(options):
    def loop(run, module):
        optimizer = torch.optim.SGD(module.parameters(), 0.05, momentum=0.9, **options)
        for _ in range(3):
            optimizer.zero_grad(set_to_none=False)
            step(run, module)
            optimizer.step()

    check(network(), loop)


def test_weights_changed_through_data_or_by_load_state_dict():
    @torch.no_grad()
    def loop(run, module):
        x = images()
        results = [run(x)]
        module[0].weight.data.mul_(2)
        results.append(run(x))
        module[3].weight.data = module[3].weight.data + 1
        results.append(run(x))
        for assign in False, True:
            module.load_state_dict(network().state_dict(), assign=assign)
            results.append(run(x))
        return results

    check(network().eval(), loop)


@pytest.mark.parametrize("victim", ["input", "weight"])
def test_a_change_in_place_before_the_backward_pass_raises(victim):
    def loop(run, module):
        x = images()
        y = run(x)
        with torch.no_grad():
            {"input": x, "weight": module[-1].weight}[victim].add_(1)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()
        module.zero_grad()  # eager PyTorch gets part of the way first

    check(network(), loop)


def test_what_eager_pytorch_does_not_save_may_change():
    def loop(run, module):
        x = images()
        y = run(x)
        with torch.no_grad():
            x.zero_()
            module[2].bias.add_(1)
        loss_of(y).backward()

    check(nn.Sequential(Apply(lambda x: x - 0.5), *network()), loop)


def test_a_forward_pass_that_clips_its_weights():
    def finish(self, y):
        self.left.weight.data.clamp_(-0.1, 0.1)
        return self.left(y)

    check(TwoHeads(finish), says="Striate", runs=True)


def test_a_whole_step_with_its_backward_pass_and_optimiser():
    def loop(run, module):
        optimizer = torch.optim.SGD(module.parameters(), 0.05)

        def train(x, labels):
            optimizer.zero_grad()
            loss = F.cross_entropy(module(x), labels)
            loss.backward()
            optimizer.step()
            return loss

        if run is not module:
            train = torch.compile(train, backend="striate")
        with warnings.catch_warnings(action="ignore"):
            return [train(images(), torch.randint(5, (4,))) for _ in range(3)]

    check(network(), loop)


# Hooks, threads and processes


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


# What PyTorch runs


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
