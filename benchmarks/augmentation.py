"""What augmentation adds to a training step: shifts on lenet5, and every change at once on resnet20.

python -m benchmarks.augmentation [--seconds 2]
"""

import argparse
from collections.abc import Iterator
from functools import partial

import numpy as np

import striate as st
from benchmarks import networks
from benchmarks.report import Row, show
from benchmarks.timing import interleave
from striate.augment import Augmentation

CASES = {
    "lenet5": Augmentation(shift=0.05),
    "resnet20": Augmentation(
        shift=0.125, flip=(-1,), rotation=15, scale=(0.8, 1.25), aspect=1.3, brightness=0.3, contrast=0.3,
        saturation=0.3, hue=0.05, erase=0.5, mixup=0.2,
    ),
}  # fmt: skip


def compare(seconds: float) -> Iterator[Row]:
    for name, augmentation in CASES.items():
        model = networks.model(name)
        optimizer = st.Adam(model.parameters, networks.RATE)
        x, labels = networks.WORKLOADS[name].data()
        images = np.random.default_rng(0).integers(0, 256, x.shape, np.uint8)

        @st.compile
        def step(images, labels, augment, model=model, optimizer=optimizer):
            if augment and augment.mixup:
                images, labels = augment(images, st.one_hot(labels, model.output_shape[-1]))
            elif augment:
                images = augment(images)
            optimizer.minimize(st.cross_entropy(model(images / 255, training=True), labels))

        runs = {
            "plain": partial(step, images, labels, None),
            "augmented": partial(step, images, labels, augmentation),
        }
        for run in runs.values():
            run()
        times = interleave(runs, seconds)
        yield {
            "network": name.ljust(8),
            "plain ms": times["plain"],
            "augmented ms": times["augmented"],
            "cost": f"{times['augmented'] / times['plain'] - 1:.1%}",
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2.0)
    show("A step with augmentation", compare(parser.parse_args().seconds))


if __name__ == "__main__":
    main()
