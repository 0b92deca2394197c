"""Weights and inputs that change between the calls, or between the passes."""

import copy
import io
import warnings

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset
from torch_loops import Apply, TwoHeads, check, images, loss_of, network, step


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


def test_a_script_with_workers_clipping_an_average_by_deepcopy_and_a_saved_module():
    def loop(run, module):
        average, optimizer = copy.deepcopy(run).eval(), torch.optim.SGD(run.parameters(), 0.05)
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        loader = DataLoader(TensorDataset(images(8), torch.randint(5, (8,))), 4, shuffle=True, num_workers=1)
        for _ in range(2):  # the second epoch forks a process that has run kernels
            for x, labels in loader:
                optimizer.zero_grad()
                F.cross_entropy(run(x), labels).backward()
                nn.utils.clip_grad_norm_(run.parameters(), 0.1)
                optimizer.step()
                for old, new in zip(average.parameters(), run.parameters(), strict=True):
                    old.data.lerp_(new.data, 0.5)
            schedule.step()
        torch.save(run.eval(), file := io.BytesIO())
        loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
        with torch.no_grad():
            return average(x), loaded(x)

    assert check(network(), loop) == 6
