"""A step of `--effort best` on CIFAR-10's shapes, beside the same step in PyTorch, and the run's arithmetic.

    python -m benchmarks.airbench [--seconds S]

Striate's step also shifts, flips and scales the pictures. PyTorch's is handed them ready.
"""

import argparse
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch.nn import functional

import striate as st
from benchmarks import pytorch
from benchmarks.flops import flops
from benchmarks.muon_in_pytorch import orthogonalized
from benchmarks.report import Row, show
from benchmarks.timing import ALLOCATOR, interleave, restart_with
from striate import data, tasks
from striate.graph import Array
from striate.inference import Inference
from striate.training import recipes
from striate.training.muon_trainer import MuonTrainer
from striate.training.networks import Network
from striate.training.part import Part

SHAPE, CLASSES = (32, 32, 3), 10
TRAINED, VALIDATED, TESTED = 45_000, 5_000, 1_000
SCALING = data.Preprocessing(SHAPE, mean=(128.0,), std=(64.0,))


def trainer(precision: str) -> MuonTrainer:
    """On one batch of noise, which it neither shifts nor flips, so that both sides see the same."""
    task, network = tasks.Classify.named(np.arange(CLASSES)), Network.named("airbench-wide")
    (recipe,) = recipes.choose(st.Classifier(effort="best"), network, task, SHAPE, TRAINED)
    images = np.random.default_rng(0).integers(256, size=(recipe.batch_size, *SHAPE), dtype=np.uint8)
    loaded = data.load(data.read(images, np.arange(len(images)) % CLASSES).splits["train"], SCALING)
    inference = Inference(network.build(SHAPE, task, seed=0), SCALING)
    learner = MuonTrainer(inference, task, Part.of(loaded, task), recipe, 0, precision, None)
    learner.optimizer.rate = recipe.lr
    return learner


def batch_of(learner: MuonTrainer) -> tuple[Array, ...]:
    part = learner.part
    return part.samples, part.targets, part.weights, np.full((len(part), 3), 0.5, np.float32)


def pytorch_step(learner: MuonTrainer, *, bfloat16: bool) -> Callable[[], float]:
    """From the same weights, on channels last."""
    whitening, *filters = (
        torch.tensor(x.numpy()).permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
        for x in learner.model.weights
        if x.ndim == 4
    )
    shifts, means, variances = ([torch.zeros(len(w)) for w in filters] for _ in range(3))
    weight, bias = (torch.tensor(x.numpy()) for x in learner.model.weights[-2:])
    for tensor in (*filters, *shifts, weight, bias):
        tensor.requires_grad_()
    rate, momenta = learner.recipe.lr, [torch.zeros_like(w) for w in filters]
    groups = [
        {"params": shifts, "lr": 0.26 * rate},
        {"params": [weight, bias], "lr": 2.2 * rate / len(weight)},
    ]
    adam = torch.optim.Adam(groups, fused=True)
    images = pytorch.channels_first(SCALING.scale(learner.part.samples))
    images, labels = images.contiguous(memory_format=torch.channels_last), torch.tensor(learner.part.targets)

    def step() -> float:
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            x = functional.gelu(functional.conv2d(images, whitening))
            for n, w in enumerate(filters):
                x = functional.conv2d(x, w, padding=1)
                x = x if n % 2 else functional.max_pool2d(x, 2)
                x = functional.gelu(functional.batch_norm(x, means[n], variances[n], None, shifts[n], True))
            logits = functional.max_pool2d(x, x.shape[-1]).flatten(1) @ weight + bias
            loss = functional.cross_entropy(logits, labels, label_smoothing=learner.recipe.label_smoothing)
        loss.backward()
        adam.step()
        adam.zero_grad()
        with torch.no_grad():
            for w, momentum in zip(filters, momenta, strict=True):
                direction = w.grad.add(momentum.mul_(0.6).add_(w.grad), alpha=0.6).flatten(1)
                w.mul_(len(w) ** 0.5 / w.norm()).sub_(orthogonalized(direction, 3).view(w.shape), alpha=rate)
                w.grad = None
        return loss.item()

    return step


def striate_step(learner: MuonTrainer) -> Callable[[], float]:
    batch = batch_of(learner)
    return lambda: learner._step(*batch)[0].item()


def arithmetic(learner: MuonTrainer) -> Iterator[Row]:
    recipe, forward = learner.recipe, flops(learner.model.graph)
    step = flops(learner._step.prepare(*batch_of(learner))[0].graph)
    yield {
        "part": "the steps, with Muon".ljust(28),
        "PFLOP": step * recipe.epochs * recipe.steps_for(TRAINED) / 1e15,
    }
    yield {"part": "validating each epoch", "PFLOP": forward * recipe.epochs * VALIDATED / 1e15}
    yield {
        "part": "all views of every picture",
        "PFLOP": forward * recipe.views * (TRAINED + VALIDATED + TESTED) / 1e15,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=1.0)
    arguments = parser.parse_args()
    restart_with(ALLOCATOR)
    learner = trainer("int16")
    steps = {
        "Striate, int16": striate_step(learner),
        "Striate, float32": striate_step(trainer("float32")),
        "PyTorch, float32": pytorch_step(learner, bfloat16=False),
        "PyTorch, bfloat16": pytorch_step(learner, bfloat16=True),
    }
    losses = {name: f"{step():.3f}, {step():.3f}" for name, step in steps.items()}
    times = interleave(steps, arguments.seconds)
    rows = (
        {
            "step": name.ljust(18),
            "ms": ms,
            "over int16": ms / times["Striate, int16"],
            "first losses": losses[name],
        }
        for name, ms in times.items()
    )
    show(f"A step on {learner.recipe.batch_size} pictures", rows)
    show("The arithmetic of a run", arithmetic(learner))


if __name__ == "__main__":
    main()
