"""Two of Striate's default recipes written for PyTorch, to time against `striate train`.

    python -m benchmarks.recipes convnet FASHION-MNIST [--epochs N] [--default-layout]
    python -m benchmarks.recipes photos FOLDER [--bfloat16] [--batch N]

`convnet` is given decoded tensors, and its clock covers only training, validation and the test. `photos` is
timed from outside, by `benchmarks.transfer`, and needs the weights to have been downloaded.
"""

import argparse
import json
import math
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

torch.set_flush_denormal(True)


def fit(
    module: nn.Module, train: tuple, held_out: tuple | None, epochs: int, batch: int, rate: float
) -> None:
    x, labels = train
    matrices, vectors = (
        [p for p in module.parameters() if (p.ndim > 1) == wanted] for wanted in (True, False)
    )
    groups = [{"params": matrices, "weight_decay": 0.05}, {"params": vectors, "weight_decay": 0.0}]
    optimizer, steps = torch.optim.AdamW(groups, fused=True), epochs * math.ceil(len(x) / batch)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, rate, steps, pct_start=0.25, cycle_momentum=False
    )
    for _ in range(epochs):
        module.train()
        for rows in torch.randperm(len(x)).split(batch):
            optimizer.zero_grad()
            functional.cross_entropy(module(x[rows]), labels[rows], label_smoothing=0.05).backward()
            optimizer.step()
            schedule.step()
        if held_out:
            accuracy(module, *held_out)


@torch.inference_mode()
def accuracy(module: nn.Module, x: torch.Tensor, labels: torch.Tensor) -> float:
    module.eval()
    return (torch.cat([module(part).argmax(1) for part in x.split(256)]) == labels).float().mean().item()


def convnet(arguments: argparse.Namespace) -> None:
    import striate as st
    from benchmarks import datasets, networks, pytorch
    from benchmarks.timing import ALLOCATOR, restart_with

    def layers(nn):
        stages = [[*networks.unit(nn, width), *networks.unit(nn, width), nn.MaxPool(2)] for width in (16, 32)]
        return [*stages[0], *stages[1], *networks.unit(nn, 64), nn.Flatten(), nn.Dropout(0.2), nn.Dense(10)]

    restart_with(ALLOCATOR)
    shape, splits = (28, 28, 1), datasets.arrays(arguments.data)
    ours = st.Model(st.zoo.network("convnet", shape, 10), shape)
    module = pytorch.twin(networks.Workload("convnet", layers, shape, 128), ours)  # fails if the two differ
    layout = torch.contiguous_format if arguments.default_layout else torch.channels_last
    mean, deviation = splits["train"][0].mean(), splits["train"][0].std()
    (x, labels), test = (
        (
            pytorch.channels_first(np.float32((images - mean) / deviation)).to(memory_format=layout),
            torch.tensor(y).long(),
        )
        for images, y in (splits["train"], splits["test"])
    )
    started = time.perf_counter()
    fit(
        module.to(memory_format=layout),
        (x[3000:], labels[3000:]),
        (x[:3000], labels[:3000]),
        arguments.epochs,
        128,
        5e-3,
    )
    trained = time.perf_counter()
    print(f"accuracy {accuracy(module, *test):.2%}; {(trained - started) / arguments.epochs:.2f} s an epoch")
    print(f"{time.perf_counter() - started:.1f} s in all")


def convnext_features(weights: dict[str, torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    """ConvNeXt-Tiny by timm's names, on channels last. Written out, it needs no import of timm."""

    def pair(name: str) -> tuple[torch.Tensor, torch.Tensor]:
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    def conv(name: str, x: torch.Tensor, **options: int) -> torch.Tensor:
        return functional.conv2d(x.movedim(-1, 1), *pair(name), **options).movedim(1, -1)

    def dense(name: str, x: torch.Tensor) -> torch.Tensor:
        """In float32, a 1x1 convolution reaches oneDNN, which is quicker than the BLAS behind `linear`."""
        weight, bias = pair(name)
        if x.dtype == torch.bfloat16:
            return functional.linear(x, weight, bias)
        return functional.conv2d(x.movedim(-1, 1), weight[..., None, None], bias).movedim(1, -1)

    def norm(name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, x.shape[-1:], *pair(name), eps=1e-6)

    x = norm("stem.1", conv("stem.0", x, stride=4))
    for stage, depth in enumerate((3, 3, 9, 3)):
        if stage:
            x = conv(f"stages.{stage}.downsample.1", norm(f"stages.{stage}.downsample.0", x), stride=2)
        for block in (f"stages.{stage}.blocks.{number}" for number in range(depth)):
            y = norm(f"{block}.norm", conv(f"{block}.conv_dw", x, padding=3, groups=x.shape[-1]))
            y = functional.gelu(dense(f"{block}.mlp.fc1", y))
            x = x.addcmul_(dense(f"{block}.mlp.fc2", y), weights[f"{block}.gamma"])
    return norm("head.norm", x.mean((1, 2)))


def solved_head(x: np.ndarray, labels: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """By Striate's own solver, which is NumPy, so that the heads cost the same."""
    from striate import data, tasks
    from striate.training import linear

    task, spread = tasks.Classify.named(np.unique(labels)), x.std(0) + 0.1 * x.std(0).mean()
    centre, spread = x.mean(0), np.sqrt(spread * spread.mean())
    weight, bias, _ = linear.solve(
        task.linear_model,
        (x - centre) / spread,
        labels,
        np.ones(len(x), np.float32),
        data.folds(labels, 5, 0),
        lambda outputs, targets: task.validation_loss(outputs, targets)[0],
    )
    return lambda features: ((features - centre) / spread @ weight + bias).argmax(1)


def photos(arguments: argparse.Namespace) -> None:
    dtype = torch.bfloat16 if arguments.bfloat16 else torch.float32
    stored = load_file(try_to_load_from_cache("timm/convnext_tiny.in12k_ft_in1k", "model.safetensors"))
    weights = {name: value.to(dtype) for name, value in stored.items()}
    mean, deviation = 255 * torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    classes = sorted(path.name for path in Path(arguments.data, "train").iterdir() if path.is_dir())

    def decode(path: Path) -> np.ndarray:
        return np.asarray(Image.open(path).convert("RGB").resize((224, 224), Image.Resampling.BICUBIC))

    def features(split: str) -> tuple[np.ndarray, np.ndarray]:
        paths = sorted(Path(arguments.data, split).glob("*/*"))
        with ThreadPoolExecutor(torch.get_num_threads()) as pool, torch.inference_mode():
            pixels = torch.from_numpy(np.stack(list(pool.map(decode, paths))))
            batches = (((part - mean) / deviation).to(dtype) for part in pixels.split(arguments.batch))
            vectors = torch.cat([convnext_features(weights, batch) for batch in batches])
        return vectors.float().numpy(), np.array([classes.index(path.parent.name) for path in paths])

    (x, labels), (test, test_labels) = features("train"), features("test")
    held = np.arange(len(x)) % 5 == 0
    solved_head(x[~held], labels[~held])(x[held])
    score = (solved_head(x, labels)(test) == test_labels).mean()
    with tempfile.TemporaryDirectory() as folder:
        save_file(stored, Path(folder, "model.safetensors"))
    print(json.dumps({"accuracy": score}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recipe", choices=["convnet", "photos"])
    parser.add_argument("data")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--default-layout", action="store_true", help="in place of channels last")
    parser.add_argument("--bfloat16", action="store_true", help="for the backbone")
    parser.add_argument("--batch", type=int, default=8, help="photos at a time")
    parsed = parser.parse_args()
    {"convnet": convnet, "photos": photos}[parsed.recipe](parsed)
