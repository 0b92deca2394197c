"""ESPCN doubles a picture's size. It learns on 14x14 pixels, is saved and loaded, and enlarges 56x112.

Writes super_resolution.png: bicubic enlargement, the network's, and the truth.
"""

import argparse

import numpy as np
from PIL import Image

import striate as st
from striate import nn

BATCH, FACTOR = 64, 2

net = nn.Sequential(
    nn.Conv(64, 5, padding=2), nn.ReLU(),
    nn.Conv(64, 3, padding=1), nn.ReLU(),
    nn.Conv(32, 3, padding=1), nn.ReLU(),
    nn.Conv(FACTOR**2, 3, padding=1), nn.PixelShuffle(FACTOR),
)  # fmt: skip
model = st.Model(net, (14, 14, 1), seed=0)
optimizer = st.Adam(model.parameters, 1e-3)


@st.compile
def step(images):
    sharp = images / 255
    loss = st.mean_squared_error(model(st.avg_pool(sharp, FACTOR)), sharp)
    optimizer.minimize(loss)
    return loss


def main(steps):
    splits = st.data.read(st.data.SAMPLE_FOLDER).splits
    images = splits["train"].items.reshape(-1, 28, 28, 1)
    random = np.random.default_rng(0)
    for number in range(1, steps + 1):
        loss = step(random.choice(images, BATCH))
        if number % 200 == 0 or number == steps:
            print(f"step {number}: squared error {loss:.5f}")
    model.save("super_resolution.safetensors")

    unseen = splits["test"].items[:32].reshape(4, 8, 28, 28) / 255
    truth = np.vstack([np.hstack(row) for row in unseen])[None, :, :, None]
    small = st.avg_pool(truth, FACTOR)
    bicubic = st.resize(small, scale=FACTOR, mode="cubic").clip(0, 1)
    enlarged = st.Model.load("super_resolution.safetensors")(small).clip(0, 1)
    for name, picture in ("bicubic", bicubic), ("network", enlarged):
        print(f"{name}: PSNR {-10 * np.log10(np.mean((picture - truth) ** 2)):.1f} dB")
    sheet = np.hstack([bicubic, enlarged, truth]).squeeze()
    Image.fromarray(np.uint8(sheet * 255)).save("super_resolution.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    main(parser.parse_args().steps)
