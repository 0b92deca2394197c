"""Two of Striate's default recipes written for PyTorch, to time against `striate train`.

    python -m benchmarks.recipes convnet FASHION-MNIST [--epochs N] [--default-layout]
    python -m benchmarks.recipes photos FOLDER

`convnet` is given decoded tensors, and its clock covers only training, validation and the test. `photos` is
timed from outside, as the command is, and it also reports the time after its imports.
"""

import argparse
import math
import time
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from torch import nn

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
            nn.functional.cross_entropy(module(x[rows]), labels[rows], label_smoothing=0.05).backward()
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


class Block(nn.Module):
    """ResNet-18's block, under the names that timm's weights have."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        stride = width // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        shortcut = [nn.Conv2d(inputs, width, 1, 2, bias=False), nn.BatchNorm2d(width)] if stride > 1 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())).add_(self.downsample(x)).relu_()


def resnet18_backbone() -> nn.Module:
    """Built by hand, which spares PyTorch's side the import of timm."""
    stages = {
        f"layer{number}": nn.Sequential(Block(max(64, width // 2), width), Block(width, width))
        for number, width in enumerate((64, 128, 256, 512), 1)
    }
    stem = {"conv1": nn.Conv2d(3, 64, 7, 2, 3, bias=False), "bn1": nn.BatchNorm2d(64), "act": nn.ReLU(True)}
    pooled = {"mean": nn.AdaptiveAvgPool2d(1), "flat": nn.Flatten()}
    module = nn.Sequential(OrderedDict(**stem, pool=nn.MaxPool2d(3, 2, 1), **stages, **pooled))
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    module.load_state_dict({name: value for name, value in weights.items() if not name.startswith("fc.")})
    return module.eval().to(memory_format=torch.channels_last)


def photos(arguments: argparse.Namespace) -> None:
    started, backbone = time.perf_counter(), resnet18_backbone()
    mean, deviation = 255 * torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    classes = sorted(path.name for path in Path(arguments.data, "train").iterdir() if path.is_dir())

    def decode(path: Path) -> np.ndarray:
        return np.asarray(Image.open(path).convert("RGB").resize((224, 224), Image.Resampling.BICUBIC))

    def features(split: str) -> tuple[torch.Tensor, torch.Tensor]:
        paths = sorted(Path(arguments.data, split).glob("*/*"))
        with ThreadPoolExecutor(torch.get_num_threads()) as pool, torch.no_grad():
            pixels = torch.from_numpy(np.stack(list(pool.map(decode, paths))))
            vectors = [backbone(((part - mean) / deviation).movedim(-1, 1)) for part in pixels.split(16)]
        return torch.cat(vectors), torch.tensor([classes.index(path.parent.name) for path in paths])

    (x, labels), (test, test_labels) = features("train"), features("test")
    centre, spread = x.mean(0), x.std(0) + 0.1 * x.std(0).mean()
    x, test, held = (x - centre) / spread, (test - centre) / spread, torch.arange(len(x)) % 5 == 0
    for train, held_out in ((x[~held], labels[~held]), (x[held], labels[held])), ((x, labels), None):
        head = nn.Linear(x.shape[1], len(classes))
        nn.init.zeros_(head.weight)
        fit(head, train, held_out, 31, 16, 2e-3)
    print(f"accuracy {accuracy(head, test, test_labels):.2%}")
    print(f"{time.perf_counter() - started:.1f} s after the imports")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recipe", choices=["convnet", "photos"])
    parser.add_argument("data")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--default-layout", action="store_true", help="in place of channels last")
    parsed = parser.parse_args()
    {"convnet": convnet, "photos": photos}[parsed.recipe](parsed)
