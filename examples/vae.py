"""A variational autoencoder with two latent numbers. Writes vae.png, a map of the plane that they span."""

import argparse

import numpy as np
from PIL import Image

import striate as st
from striate import nn

BATCH, LATENT = 128, 2

encoder_net = nn.Sequential(
    nn.Conv(32, 3, stride=2, padding=1), nn.ReLU(),
    nn.Conv(64, 3, stride=2, padding=1), nn.ReLU(),
    nn.Flatten(), nn.Dense(2 * LATENT),
)  # fmt: skip
decoder_net = nn.Sequential(
    nn.Dense(7 * 7 * 32), nn.ReLU(), nn.Reshape((7, 7, 32)),
    nn.ConvTranspose(64, 3, stride=2, padding=1, output_padding=1), nn.ReLU(),
    nn.ConvTranspose(32, 3, stride=2, padding=1, output_padding=1), nn.ReLU(),
    nn.Conv(1, 3, padding=1),
)  # fmt: skip
encoder = st.Model(encoder_net, (28, 28, 1), seed=0)
decoder = st.Model(decoder_net, (LATENT,), seed=1)
optimizer = st.Adam([*encoder.parameters, *decoder.parameters], 1e-3)


@st.compile
def step(images):
    pixels = images / 255
    mean, log_variance = st.split(encoder(pixels), 2, axis=-1)
    latent = mean + st.exp(log_variance / 2) * st.random.normal(mean.shape)
    reconstruction = st.binary_cross_entropy(decoder(latent), pixels, reduction="sum") / len(images)
    divergence = (mean**2 + st.exp(log_variance) - log_variance - 1).sum(-1).mean() / 2
    optimizer.minimize(reconstruction + divergence)
    return reconstruction, divergence


def main(steps):
    images = st.data.read(st.data.SAMPLE_FOLDER).splits["train"].items.reshape(-1, 28, 28, 1)
    random = np.random.default_rng(0)
    for number in range(1, steps + 1):
        reconstruction, divergence = step(random.choice(images, BATCH))
        if number % 200 == 0 or number == steps:
            print(f"step {number}: reconstruction {reconstruction:.1f}, divergence {divergence:.1f}")

    across, down = np.quantile(encoder(images / 255)[:, :LATENT], np.linspace(0.05, 0.95, 10), axis=0).T
    decoded = st.sigmoid(decoder([(x, y) for y in down for x in across])).reshape(10, 10, 28, 28)
    Image.fromarray(np.uint8(np.vstack([np.hstack(row) for row in decoded]) * 255)).save("vae.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    main(parser.parse_args().steps)
