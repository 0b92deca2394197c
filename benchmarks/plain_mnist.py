"""A plain PyTorch script for MNIST. It never imports Striate: `--striate` adds the one line."""

import argparse
from pathlib import Path

import torch
from torch import nn

IMAGE_HEADER, LABEL_HEADER = 16, 8  # bytes
BATCH = 64


def read(folder: Path, split: str) -> tuple[torch.Tensor, torch.Tensor]:
    def values(name: str, header: int) -> torch.Tensor:
        content = (folder / f"{split}-{name}-ubyte").read_bytes()
        return torch.frombuffer(bytearray(content), dtype=torch.uint8, offset=header)

    images, labels = values("images-idx3", IMAGE_HEADER), values("labels-idx1", LABEL_HEADER)
    return images.view(-1, 1, 28, 28) / 255, labels.long()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with MNIST's four files, unpacked")
    parser.add_argument("--striate", action="store_true")
    options = parser.parse_args()
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(1, 10, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(10, 20, 5), nn.Dropout2d(0.25), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(320, 50), nn.ReLU(), nn.Linear(50, 10)),
    )
    if options.striate:
        model = torch.compile(model, backend="striate")

    optimizer = torch.optim.Adam(model.parameters())
    images, labels = read(options.folder, "train")
    for rows in torch.randperm(len(images)).split(BATCH):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images[rows]), labels[rows]).backward()
        optimizer.step()

    images, labels = read(options.folder, "t10k")
    with torch.no_grad():
        right = model.eval()(images).argmax(1) == labels
    print(f"{right.float().mean():.2%} after one epoch")


if __name__ == "__main__":
    main()
