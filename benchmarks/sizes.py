"""Time fully convolutional models on a folder of photos, each at its own size, against PyTorch.

Each side runs in a new process, and is timed over all the photos from its first call, so the time includes
building programs (for Striate, from a warm kernel cache). The photos are decoded beforehand.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import striate as st
from benchmarks import report
from benchmarks.networks import Workload, conv_norm, unit
from benchmarks.timing import ALLOCATOR, restart_with
from striate.graph import Array

TOLERANCE = 1e-4  # of the largest output
KEPT_OUTPUTS = 2000  # of each photo, evenly spread, to compare the two sides by


def super_resolution(nn: Any) -> list[Any]:
    """Shi et al.'s ESPCN, with a transposed convolution to double the size."""
    body = [nn.Conv(64, 5, padding=2), nn.ReLU(), nn.Conv(32, 3, padding=1), nn.ReLU()]
    return [*body, nn.ConvTranspose(3, 4, stride=2, padding=1)]


def denoiser(nn: Any) -> list[Any]:
    return [nn.Residual(nn.Sequential(*unit(nn, 16), *unit(nn, 16), nn.Conv(3, 3, padding=1)))]


def strided(nn: Any) -> list[Any]:
    body = [*unit(nn, 32, stride=2), *unit(nn, 64), nn.MaxPool(2), *unit(nn, 128, stride=2)]
    return [*body, nn.GlobalAvgPool(), nn.Dense(5)]


def residual(nn: Any) -> list[Any]:
    """Its receptive field is as wide as the photos."""
    layers = [*unit(nn, 32, 7, stride=2), nn.MaxPool(3, stride=2, padding=1)]
    for filters in 64, 128, 256:
        body = nn.Sequential(*unit(nn, filters, stride=2), *conv_norm(nn, filters))
        layers += [nn.Residual(body, nn.Sequential(*conv_norm(nn, filters, 1, stride=2))), nn.ReLU()]
    return [*layers, nn.GlobalAvgPool(), nn.Dense(5)]


WORKLOADS = {
    x.__name__: Workload(x.__name__, x, (64, 64, 3), 1)
    for x in (super_resolution, denoiser, strided, residual)
}
SIDES = "Striate", "PyTorch"


def prepared(side: str, workload: Workload, threads: int) -> Callable[[Array], Array]:
    model = st.Model(st.nn.Sequential(*workload.layers(st.nn)), workload.input_shape)
    if side == "Striate":
        st.set_threads(threads)
        return model
    import torch

    from benchmarks.pytorch import channels_last, twin

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    module = twin(workload, model).to(memory_format=torch.channels_last)
    return lambda x: channels_last(module(torch.from_numpy(x).movedim(-1, 1)))


def run_side(options: argparse.Namespace) -> None:
    paths = sorted(options.photos.rglob("*.jpg"))
    photos = [np.float32(Image.open(path).convert("RGB"))[None] / 255 for path in paths]
    run = prepared(options.side, WORKLOADS[options.networks[0]], options.threads)
    seconds, kept = 0.0, []
    for photo in photos:
        start = time.perf_counter()
        y = run(photo)
        seconds += time.perf_counter() - start
        kept.append(y.flat[np.linspace(0, y.size - 1, KEPT_OUTPUTS).astype(int)])
    np.savez(options.out, seconds=seconds, outputs=kept)


def in_new_process(side: str, name: str, options: argparse.Namespace) -> tuple[float, Array]:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "result.npz")
        settings = [f"--threads={options.threads}", f"--side={side}", f"--out={out}"]
        command = [sys.executable, "-m", "benchmarks.sizes", options.photos, name, *settings]
        subprocess.run(command, check=True)
        with np.load(out) as result:
            return float(result["seconds"]), result["outputs"]


def measure(name: str, options: argparse.Namespace) -> report.Row:
    if not options.warm:
        in_new_process("Striate", name, options)
    rounds = [[in_new_process(side, name, options) for side in SIDES] for _ in range(options.rounds)]
    (_, ours), (_, theirs) = rounds[0]
    difference = float(abs(ours - theirs).max() / abs(theirs).max())
    if not difference < TOLERANCE:
        raise SystemExit(f"{name}: the outputs are {difference:.1e} from PyTorch's")
    mine, peer = (statistics.median(seconds for seconds, _ in turns) for turns in zip(*rounds, strict=True))
    return {
        "network": name,
        "Striate s": mine,
        "PyTorch s": peer,
        "speed-up": peer / mine,
        "difference": difference,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEGs at any depth")
    parser.add_argument("networks", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--warm", action="store_true", help="the kernel cache is warm already")
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    parser.add_argument("--out", help=argparse.SUPPRESS)
    options = parser.parse_args()
    restart_with(ALLOCATOR)
    if options.side:
        run_side(options)
    else:
        report.show("Photos at their own sizes", (measure(name, options) for name in options.networks))


if __name__ == "__main__":
    main()
