"""A temporal convolutional network, in which no output sees the future, forecasts a chaotic signal."""

import argparse

import numpy as np

import striate as st
from striate import nn

BATCH, LENGTH, WIDTH, HORIZON = 32, 256, 32, 20


def block(dilation):
    body = nn.Sequential(
        nn.Conv(WIDTH, 3, dilation=dilation, padding="causal"), nn.ReLU(),
        nn.Conv(WIDTH, 3, dilation=dilation, padding="causal", init=0),
    )  # fmt: skip
    return nn.Sequential(nn.Residual(body), nn.ReLU())


net = nn.Sequential(nn.Conv(WIDTH, 1), *map(block, (1, 2, 4, 8, 16)), nn.Conv(1, 1))
model = st.Model(net, (LENGTH, 1), seed=0)
optimizer = st.Adam(model.parameters, 1e-3)


@st.compile
def step(windows):
    """At every position, predict the value HORIZON steps later."""
    loss = st.mean_squared_error(model(windows[:, :-HORIZON]), windows[:, HORIZON:])
    optimizer.minimize(loss)
    return loss


def mackey_glass(length, delay=17):
    values = [1.2] * (delay + 1)
    while len(values) < length:
        now, past = values[-1], values[-1 - delay]
        values.append(0.9 * now + 0.2 * past / (1 + past**10))
    return np.float32((values - np.mean(values)) / np.std(values))[:, None]


def main(steps):
    signal = mackey_glass(12_000)
    seen, unseen = signal[:10_000], signal[10_000:]
    random = np.random.default_rng(0)
    for number in range(1, steps + 1):
        starts = random.integers(len(seen) - LENGTH - HORIZON, size=(BATCH, 1))
        loss = step(seen[starts + np.arange(LENGTH + HORIZON)])
        if number % 200 == 0 or number == steps:
            print(f"step {number}: loss {loss:.4f}")

    past, future = unseen[:-HORIZON], unseen[HORIZON:]
    for name, forecast in ("no change", past), ("network", model(past[None])[0]):
        print(f"{name}: mean error {np.abs(forecast - future).mean():.3f}, {HORIZON} steps ahead")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    main(parser.parse_args().steps)
