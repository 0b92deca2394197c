"""What a call costs around its kernels, and st.random against NumPy: `python benchmarks/calls.py`."""

import timeit
from collections.abc import Callable
from functools import partial

import numpy as np

import striate as st
from striate import nn

DRAWN = (256, 64, 64)
LARGE_FLOATS = 47_000_000  # 188 MB


def microseconds(call: Callable[[], object], calls: int) -> float:
    call()
    return min(timeit.repeat(call, number=calls, repeat=7)) / calls * 1e6


def main() -> None:
    st.set_threads(1)
    model = st.Model(nn.Dense(3), (4,))
    optimizer = st.Adam(model.parameters)
    x, labels = np.ones((2, 4), np.float32), np.zeros(2, np.int64)
    step = st.compile(lambda x, labels: optimizer.minimize(st.cross_entropy(model(x), labels)))
    print(f"a tiny training step: {microseconds(partial(step, x, labels), 2000):.1f} us")

    data = np.zeros(LARGE_FLOATS, np.float32)
    scaled = st.compile(lambda x: x / len(data))
    print(f"x / len(data), with 188 MB of data: {microseconds(partial(scaled, x), 2000):.1f} us")

    numpys = np.random.default_rng(0)
    for ours, theirs in (st.random.uniform, numpys.random), (st.random.normal, numpys.standard_normal):
        our_time = microseconds(st.compile(partial(ours, DRAWN)), 5)
        their_time = microseconds(partial(theirs, DRAWN, np.float32), 5)
        print(f"a million from {ours.__name__}: {our_time:.0f} us, {their_time / our_time:.1f}x NumPy")


if __name__ == "__main__":
    main()
