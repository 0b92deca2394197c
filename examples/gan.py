"""A DCGAN that invents clothes. Writes gan.png."""

import argparse

import numpy as np
from PIL import Image

import striate as st
from striate import nn

BATCH, NOISE = 64, 100


def small(shape, random):
    return random.normal(0, 0.02, shape)


generator_net = nn.Sequential(
    nn.Dense(7 * 7 * 128, bias=False, init=small), nn.Reshape((7, 7, 128)), nn.BatchNorm(), nn.ReLU(),
    nn.ConvTranspose(64, 4, stride=2, padding=1, bias=False, init=small), nn.BatchNorm(), nn.ReLU(),
    nn.ConvTranspose(1, 4, stride=2, padding=1, init=small), nn.Tanh(),
)  # fmt: skip
discriminator_net = nn.Sequential(
    nn.Conv(64, 4, stride=2, padding=1, init=small), nn.LeakyReLU(0.2),
    nn.Conv(128, 4, stride=2, padding=1, bias=False, init=small), nn.BatchNorm(), nn.LeakyReLU(0.2),
    nn.Flatten(), nn.Dense(1, init=small),
)  # fmt: skip
generator = st.Model(generator_net, (NOISE,), seed=0)
discriminator = st.Model(discriminator_net, (28, 28, 1), seed=1)
generator_optimizer = st.Adam(generator.parameters, 1e-3, betas=(0.5, 0.999))
discriminator_optimizer = st.Adam(discriminator.parameters, 4e-4, betas=(0.5, 0.999))


def judged(pictures, truth):
    logits = discriminator(pictures, training=True)
    return st.binary_cross_entropy(logits, st.full_like(logits, truth))


@st.compile
def step(images):
    fakes = generator(st.random.normal((len(images), NOISE)), training=True)
    discriminator_loss = judged(images / 127.5 - 1, 1.0) + judged(fakes, 0.0)
    discriminator_optimizer.minimize(discriminator_loss)
    generator_loss = judged(fakes, 1.0)  # by the discriminator as it is after that update
    generator_optimizer.minimize(generator_loss)
    return discriminator_loss, generator_loss


def main(steps):
    images = st.data.read(st.data.SAMPLE_FOLDER).splits["train"].items.reshape(-1, 28, 28, 1)
    random = np.random.default_rng(0)
    for number in range(1, steps + 1):
        losses = step(random.choice(images, BATCH))
        if number % 200 == 0 or number == steps:
            print(f"step {number}: discriminator {losses[0]:.3f}, generator {losses[1]:.3f}")

    fakes = generator(st.random.normal((64, NOISE))).reshape(8, 8, 28, 28)
    sheet = np.vstack([np.hstack(row) for row in fakes])
    Image.fromarray(np.uint8((sheet + 1) * 127.5)).save("gan.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1200)
    main(parser.parse_args().steps)
