"""Each example's own step against the same step in PyTorch, in its faster layout. The losses must agree.

python -m benchmarks.examples [NAME ...] [--seconds 1] [--threads 2] [--profile]
"""

import argparse
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

import striate as st
from benchmarks.report import Row, show
from benchmarks.timing import ALLOCATOR, interleave, restart_with

NAMES = ["gan", "vae", "super_resolution", "style_transfer", "siamese", "diffusion", "causal"]
CHECKED_STEPS = 3  # so that the updates are checked too


class Case(NamedTuple):
    step: Callable[..., Any]
    arguments: tuple[Any, ...]
    draws: Callable[[], tuple[Any, ...]] = tuple  # the random numbers that the step takes, in its order
    setting: tuple[Any, ...] = ()  # what else PyTorch's side needs


def case(name: str, example: ModuleType) -> Case:
    if name == "style_transfer":
        # Noise, since in a flat picture rounding decides the ties of max pooling, and so the gradient.
        content = np.random.default_rng(0).random((1, example.SIZE, example.SIZE, 3), np.float32)
        style = example.as_batch(example.swirls(), example.SIZE)
        model = st.Model(example.net, content.shape[1:])
        return Case(example.make_step(model, content, style)[1], (), setting=(model, content, style))
    if name == "causal":
        windows = example.mackey_glass(example.BATCH * (example.LENGTH + example.HORIZON))
        return Case(example.step, (windows.reshape(example.BATCH, -1, 1),))
    samples, batch = st.data.read(st.data.SAMPLE_FOLDER).splits["train"], example.BATCH
    if name == "siamese":
        return Case(example.step, example.pairs(samples, batch, np.random.default_rng(0)))
    images = samples.items[:batch].reshape(batch, 28, 28, 1)
    draws = {
        "gan": lambda: (st.random.normal((batch, example.NOISE)),),
        "vae": lambda: (st.random.normal((batch, example.LATENT)),),
        "diffusion": lambda: (st.random.normal(images.shape), st.random.uniform(batch, high=np.pi / 2)),
    }
    return Case(example.step, (images,), st.compile(draws[name]) if name in draws else tuple)


def compare(name: str, options: argparse.Namespace) -> Row:
    import torch

    from benchmarks import examples_in_pytorch

    def tensors(arrays: tuple[Any, ...], layout: torch.memory_format) -> list[torch.Tensor]:
        found = [torch.from_numpy(np.array(x)) for x in arrays]
        return [x.movedim(-1, 1).clone(memory_format=layout) if x.ndim > 2 else x for x in found]

    example = import_module(f"examples.{name}")
    step, arguments, draws, setting = case(name, example)
    layouts = (
        [torch.contiguous_format] if name == "causal" else [torch.contiguous_format, torch.channels_last]
    )
    peers = {
        layout: partial(
            getattr(examples_in_pytorch, name)(example, layout, *setting), *tensors(arguments, layout)
        )
        for layout in layouts
    }
    for seed in range(CHECKED_STEPS):
        st.random.seed(seed)
        ours = np.ravel(step(*arguments))
        st.random.seed(seed)
        numbers = draws()
        for layout, peer in peers.items():
            theirs = [loss.item() for loss in peer(*tensors(numbers, layout))]
            np.testing.assert_allclose(ours, theirs, rtol=5e-3, atol=1e-6)

    runs = {str(layout): peer for layout, peer in peers.items()}
    times = interleave({"striate": partial(step, *arguments), **runs}, options.seconds)
    if options.profile:
        print(st.profile(step, *arguments))
    mine, best = times.pop("striate"), min(times.values())
    return {"example": name.ljust(16), "Striate ms": mine, "PyTorch ms": best, "speed-up": best / mine}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, metavar="NAME")
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    restart_with(ALLOCATOR)

    import torch

    torch.set_flush_denormal(True)
    torch.set_num_threads(options.threads)
    st.set_threads(options.threads)
    show("A step of each example", (compare(name, options) for name in options.names))


if __name__ == "__main__":
    main()
