"""The neocognitron's hand-designed filters against random ones, on MNIST's last 10,000 training images.

    python benchmarks/neocognitron.py [MNIST-FOLDER]

The random filters have the same shapes and lengths, and come in opposite pairs as the designed ones do.
Both kinds of network get the same read-out, batches and rates, and the test split is never read.
"""

import argparse

import numpy as np

import striate as st
from striate import data, nn, zoo

HELD_OUT, BATCH_SIZE, SHAPE = 10_000, 100, (28, 28, 1)


def with_random_filters(net, seed):
    random = np.random.default_rng(seed)

    def redrawn(layer):
        if not isinstance(layer, zoo.FixedConv):
            return layer
        half = random.normal(size=layer.filters[..., ::2].shape)
        half /= np.linalg.norm(half, axis=(0, 1))
        return zoo.FixedConv(np.concatenate([half, -half], axis=-1), **layer.options)

    return nn.Sequential(*map(redrawn, net))


def validation_accuracy(net, images, labels, *, seed, epochs, rate):
    model = st.Model(net, SHAPE, seed=seed)
    x, y = images[:-HELD_OUT], labels[:-HELD_OUT]
    optimizer = st.AdamW(model.parameters, st.one_cycle(rate, epochs * len(x) // BATCH_SIZE))

    @st.compile
    def step(x, y):
        optimizer.minimize(st.cross_entropy(model(x), y))

    for epoch in range(epochs):
        for batch in st.batches(x, y, size=BATCH_SIZE, seed=(seed, epoch)):
            step(*batch)
    return (model(images[-HELD_OUT:]).argmax(-1) == labels[-HELD_OUT:]).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "mnist", nargs="?", default="mnist", help="a folder of IDX files; downloaded if absent"
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--rate", type=float, default=1e-2)
    options = parser.parse_args()

    train = data.read(options.mnist).splits["train"]
    images, labels = np.reshape(train.items, (-1, *SHAPE)) / np.float32(255), train.labels
    images = (images - images[:-HELD_OUT].mean()) / images[:-HELD_OUT].std()
    designed = zoo.neocognitron(SHAPE, 10)
    for name, net in {
        "designed": lambda _: designed,
        "random": lambda n: with_random_filters(designed, n),
    }.items():
        scores = [
            validation_accuracy(
                net(seed), images, labels, seed=seed, epochs=options.epochs, rate=options.rate
            )
            for seed in range(options.seeds)
        ]
        print(
            f"{name:8}  mean {np.mean(scores):.2%}  seeds", *(f"{score:.2%}" for score in scores), flush=True
        )


if __name__ == "__main__":
    main()
