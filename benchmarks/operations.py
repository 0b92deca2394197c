"""Warps, norms, resizing and embeddings against PyTorch, each with its gradient for the input.

python -m benchmarks.operations [--seconds 0.4] [--threads 2] [--only NAME] [--profile]
"""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.timing import ALLOCATOR, interleave, restart_with


class Case(NamedTuple):
    shape: tuple[int, ...]
    ours: Callable[[Any], Any]
    theirs: Callable[[Any], Any]  # with the channels first
    with_gradient: bool = True


def cases() -> dict[str, Case]:
    import torch
    import torch.nn.functional as F

    import striate as st

    random = np.random.default_rng(0)
    words = random.integers(5_000, size=(1, 8192))
    turns = np.float32(np.eye(2, 3) + random.normal(0, 0.2, (128, 2, 3)) * [1, 1, 16])
    shifts = np.float32(np.eye(2, 3) + random.integers(-2, 3, (64, 2, 3)) * [0, 0, 1])

    def warp(x: Any, matrix: Any, mode: str, outside: str) -> Any:
        # PyTorch puts the column first, and measures in halves of the side.
        theta = torch.from_numpy(np.float32(matrix[:, ::-1][..., [1, 0, 2]] / [1, 1, x.shape[-1] / 2]))
        return F.grid_sample(x, F.affine_grid(theta, x.shape, False), mode, outside, False)

    def resizing(shape: tuple[int, ...], size: int, mode: str, antialias: bool = False) -> Case:
        theirs = "nearest-exact" if mode == "nearest" else f"bi{mode}"
        return Case(
            shape,
            lambda x: st.resize(x, size, mode, antialias=antialias),
            lambda x: F.interpolate(x, size, mode=theirs, antialias=antialias),
        )

    maps = (32, 32, 32, 64)
    return {
        "warp, forward": Case(
            (128, 32, 32, 3),
            lambda x: st.warp(x, turns),
            lambda x: warp(x, turns, "bilinear", "zeros"),
            False,
        ),
        "shift, forward": Case(
            (64, 32, 32, 1),
            lambda x: st.warp(x, shifts, mode="nearest", outside="edge"),
            lambda x: warp(x, shifts, "nearest", "border"),
            False,
        ),
        "warp": Case(
            (128, 32, 32, 3), lambda x: st.warp(x, turns), lambda x: warp(x, turns, "bilinear", "zeros")
        ),
        "layer norm": Case(
            maps, st.layer_norm, lambda x: F.layer_norm(x.movedim(1, -1), [64]).movedim(-1, 1)
        ),
        "group norm": Case(maps, lambda x: st.group_norm(x, 8), lambda x: F.group_norm(x, 8)),
        "instance norm": Case(maps, st.instance_norm, F.instance_norm),
        "linear to 50": resizing(maps, 50, "linear"),
        "nearest to 50": resizing(maps, 50, "nearest"),
        "cubic to 200": resizing((8, 96, 96, 3), 200, "cubic"),
        "antialiased to 100": resizing((4, 400, 400, 3), 100, "linear", antialias=True),
        "linear upsampling": Case(
            maps, lambda x: st.upsample(x, mode="linear"), lambda x: F.interpolate(x, 64, mode="bilinear")
        ),
        "linear to 64": resizing(maps, 64, "linear"),
        "adaptive mean": Case(
            maps, lambda x: st.adaptive_avg_pool(x, 7), lambda x: F.adaptive_avg_pool2d(x, 7)
        ),
        "adaptive max": Case(
            maps, lambda x: st.adaptive_max_pool(x, 7), lambda x: F.adaptive_max_pool2d(x, 7)
        ),
        "pixel shuffle": Case(maps, lambda x: st.pixel_shuffle(x, 2), lambda x: F.pixel_shuffle(x, 2)),
        "embedding": Case(
            (5_000, 128),
            lambda table: table[words],
            lambda table: F.embedding(torch.from_numpy(words), table).movedim(-1, 1),
        ),
        "top 5": Case((256, 1000), lambda x: st.top_k(x, 5)[0], lambda x: x.topk(5).values),
        "cumsum": Case((256, 1000), lambda x: st.cumsum(x, 1), lambda x: x.cumsum(1)),
    }


def compare(name: str, case: Case, options: argparse.Namespace) -> None:
    import torch

    import striate as st

    random = np.random.default_rng(0)
    x = random.standard_normal(case.shape, np.float32)
    upstream = random.standard_normal(st.compile(case.ours)(x).shape, np.float32)

    @st.compile
    def ours(x, upstream):
        y = case.ours(x)
        return (y, *st.grad((y * upstream).sum(), [x])) if case.with_gradient else (y,)

    def theirs(x, upstream):
        y = case.theirs(x)
        return (y, *torch.autograd.grad(y, x, upstream)) if case.with_gradient else (y,)

    runs = {"striate": lambda: ours(x, upstream)}
    last = [torch.from_numpy(array).movedim(-1, 1) for array in (x, upstream)]
    for layout, (given, weight) in {"last": last, "first": [each.contiguous() for each in last]}.items():
        given.requires_grad_(case.with_gradient)
        runs[layout] = lambda given=given, weight=weight: theirs(given, weight)
    for mine, other in zip(runs["striate"](), runs["first"](), strict=True):
        np.testing.assert_allclose(mine, other.detach().movedim(1, -1), atol=2e-4)

    times = interleave(runs, options.seconds)
    mine, other = times.pop("striate"), min(times.values())
    print(f"| {name} | {'x'.join(map(str, case.shape))} | {mine:.3f} | {other:.3f} | {other / mine:.1f} |")
    if options.profile:
        print(st.profile(ours, x, upstream))


def set_up(description: str) -> argparse.Namespace:
    """Read the options, and give both libraries their best settings."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seconds", type=float, default=0.4)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", default="", help="a part of the names of the cases to run")
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    restart_with(ALLOCATOR)

    import torch

    import striate as st

    torch.set_flush_denormal(True)
    torch.set_num_threads(options.threads)
    st.set_threads(options.threads)
    return options


def main() -> None:
    options = set_up(__doc__)
    print("| Operation | Input | Striate, ms | PyTorch, ms | Ratio |\n| --- | --- | --- | --- | --- |")
    for name, case in cases().items():
        if options.only in name:
            compare(name, case, options)


if __name__ == "__main__":
    main()
