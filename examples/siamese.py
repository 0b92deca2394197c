"""A Siamese network: one model of two inputs says whether two pictures show the same kind of clothing."""

import argparse

import numpy as np

import striate as st
from striate import nn

BATCH, MARGIN = 64, 1.0


class Siamese(nn.Layer):
    def __init__(self):
        self.embed = nn.Sequential(
            nn.Conv(32, 3), nn.ReLU(), nn.MaxPool(2),
            nn.Conv(64, 3), nn.ReLU(), nn.MaxPool(2),
            nn.Flatten(), nn.Dense(128), nn.ReLU(), nn.Dense(32),
        )  # fmt: skip

    def forward(self, left, right):
        """The distance between the two. A layer that is used twice shares its weights."""
        return st.norm(self.embed(left / 255) - self.embed(right / 255), axis=-1)


net = Siamese()
model = st.Model(net, [(28, 28, 1), (28, 28, 1)], seed=0)
optimizer = st.Adam(model.parameters, 1e-3)


@st.compile
def step(left, right, is_same):
    distance = model(left, right)
    loss = st.where(is_same, distance**2, st.relu(MARGIN - distance) ** 2).mean()  # the contrastive loss
    optimizer.minimize(loss)
    return loss


def pairs(samples, count, random):
    """Half are of one class, and half of two."""
    images, labels = samples.items.reshape(-1, 28, 28, 1), samples.labels
    left, is_same = random.integers(len(images), size=count), np.arange(count) % 2 == 0
    is_partner = (labels == labels[left, None]) == is_same[:, None]
    right = [random.choice(row.nonzero()[0]) for row in is_partner]
    return images[left], images[right], is_same


def main(steps):
    splits = st.data.read(st.data.SAMPLE_FOLDER).splits
    random = np.random.default_rng(0)
    for number in range(1, steps + 1):
        loss = step(*pairs(splits["train"], BATCH, random))
        if number % 200 == 0 or number == steps:
            print(f"step {number}: loss {loss:.3f}")

    left, right, is_same = pairs(splits["test"], 1024, random)
    print(f"{np.mean((model(left, right) < MARGIN / 2) == is_same):.1%} of unseen pairs are judged right")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    main(parser.parse_args().steps)
