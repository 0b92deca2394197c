"""A small diffusion model: a U-Net that knows the time, sampled by DDIM. Writes diffusion.png."""

import argparse

import numpy as np
from PIL import Image

import striate as st
from striate import nn

BATCH, SAMPLING_STEPS, DECAY = 32, 30, 0.98
FREQUENCIES = np.geomspace(1, 100, 16)


class Block(nn.Layer):
    def __init__(self, filters):
        self.conv, self.norm = nn.Conv(filters, 3, padding=1, bias=False), nn.GroupNorm(8)
        self.time = nn.Dense(filters)

    def forward(self, x, time):
        return st.silu(self.norm(self.conv(x)) + self.time(time)[:, None, None])


class UNet(nn.Layer):
    def __init__(self):
        self.time = nn.Sequential(nn.Dense(64), nn.SiLU())
        self.down1, self.down2 = Block(32), Block(64)
        self.middle1, self.middle2 = Block(64), Block(64)
        self.up2, self.up1 = Block(32), Block(32)
        self.out = nn.Conv(1, 3, padding=1, init=0)

    def forward(self, x, angle):
        phases = angle[:, None] * FREQUENCIES
        time = self.time(st.concatenate([st.sin(phases), st.cos(phases)], axis=-1))
        fine = self.down1(x, time)
        coarse = self.down2(st.avg_pool(fine, 2), time)
        x = self.middle2(self.middle1(st.avg_pool(coarse, 2), time), time)
        x = self.up2(st.concatenate([st.upsample(x, 2), coarse], axis=-1), time)
        x = self.up1(st.concatenate([st.upsample(x, 2), fine], axis=-1), time)
        return self.out(x)


net = UNet()
model = st.Model(net, [(28, 28, 1), ()], seed=0)
optimizer = st.Adam(model.parameters, 2e-3)
average = st.WeightAverage(model, decay=DECAY)


@st.compile
def step(images):
    """Time is an angle that turns a picture into noise, and the network learns the velocity of that turn."""
    clean, noise = images / 127.5 - 1, st.random.normal(images.shape)
    angle = st.random.uniform(len(images), high=np.pi / 2)
    cos, sin = st.cos(angle).reshape(-1, 1, 1, 1), st.sin(angle).reshape(-1, 1, 1, 1)
    loss = st.mean_squared_error(model(cos * clean + sin * noise, angle), cos * noise - sin * clean)
    optimizer.minimize(loss)
    average.update()
    return loss


def sample(count):
    x, turn = st.random.normal((count, 28, 28, 1)), np.pi / 2 / SAMPLING_STEPS
    for angle in np.linspace(np.pi / 2, turn, SAMPLING_STEPS):
        x = np.cos(turn) * x - np.sin(turn) * average.model(x, np.full(count, angle))
    return x.clip(-1, 1)


def main(steps):
    images = st.data.read(st.data.SAMPLE_FOLDER).splits["train"].items.reshape(-1, 28, 28, 1)
    random = np.random.default_rng(0)
    for number in range(1, steps + 1):
        loss = step(random.choice(images, BATCH))
        if number % 200 == 0 or number == steps:
            print(f"step {number}: loss {loss:.3f}")

    sheet = np.vstack([np.hstack(row) for row in sample(32).reshape(4, 8, 28, 28)])
    Image.fromarray(np.uint8((sheet + 1) * 127.5)).save("diffusion.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    main(parser.parse_args().steps)
