"""Time three of timm's networks, as PyTorch exports them, in Striate, ONNX Runtime and OpenVINO.

It needs timm, and downloads the weights. With --photos, a second table sets int16 beside the peers' int8, and
shows how well each agrees with float32. The photos that calibrate int8 are not among those compared.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch

import striate as st
from benchmarks import datasets, report
from benchmarks.compare import TOLERANCES, in_int16, relative_error
from benchmarks.runtimes import RUNTIMES, export, quantized
from benchmarks.timing import interleave
from striate.graph import Array

NETWORKS = "resnet50.a1_in1k", "mobilenetv3_small_100.lamb_in1k", "efficientnet_b0.ra_in1k"
CALIBRATING, COMPARED = 32, 96  # photos


def exported(name: str, x: Array) -> tuple[bytes, Any]:
    """The ONNX file for this input's shape, and our model of it."""
    network = export(timm.create_model(f"hf-hub:timm/{name}", pretrained=True), torch.from_numpy(x))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "network.onnx")).write_bytes(network)
        return network, st.from_onnx(path)


def measure(name: str, batch: int, options: argparse.Namespace) -> report.Row:
    x = np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)
    network, model = exported(name, x)
    ours = {"float32": partial(model, x), "int16": partial(in_int16(model), x)}
    peers = {peer: runtime(network, x, options.threads) for peer, runtime in RUNTIMES.items()}
    for peer, theirs in peers.items():
        for precision, own in ours.items():
            if not (error := relative_error(own(), theirs())) < TOLERANCES[precision]:
                raise SystemExit(f"{name} at batch {batch}: {precision} is {error:.1e} from {peer}")
    times = interleave(ours | peers, options.seconds)
    fastest = min(times[peer] for peer in peers)
    return {
        "network": name.partition(".")[0].ljust(21),
        "batch": batch,
        **{f"{side} ms": ms for side, ms in times.items()},
        **{f"{precision} speed-up": fastest / times[precision] for precision in ours},
    }


def beside_int8(name: str, photos: Array, options: argparse.Namespace) -> Iterator[report.Row]:
    """One photo a call."""
    x = photos[:1].copy()  # every side reads this array
    network, model = exported(name, x)
    in_int8 = quantized(network, photos[:CALIBRATING, None])
    sides = {"Striate int16": partial(in_int16(model), x)}
    sides |= {f"{peer} int8": runtime(in_int8, x, options.threads) for peer, runtime in RUNTIMES.items()}

    def logits(run: Callable[[], Array]) -> Array:
        rows = []
        for photo in photos[CALIBRATING:]:
            x[0] = photo
            rows.append(run().copy())
        return np.concatenate(rows)

    truth, found = logits(partial(model, x)), {side: logits(run) for side, run in sides.items()}
    for side, ms in interleave(sides, options.seconds).items():
        yield {
            "network": name.partition(".")[0].ljust(21),
            "runtime": side.ljust(17),
            "ms": ms,
            "same class as float32": f"{(found[side].argmax(1) == truth.argmax(1)).mean():.0%}",
            "error of the logits": float(np.linalg.norm(found[side] - truth) / np.linalg.norm(truth)),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=NETWORKS)
    parser.add_argument("--batches", type=int, nargs="*", default=[1, 16])
    parser.add_argument("--photos", type=Path, metavar="FOLDER", help=f"{CALIBRATING + COMPARED} JPEG files")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each side of each row")
    options = parser.parse_args()
    st.set_threads(options.threads)
    rows = (measure(name, batch, options) for name in options.networks for batch in options.batches)
    report.show("Imported networks at 224x224, against the faster peer in float32", rows)
    if options.photos:
        photos = datasets.photos(options.photos, CALIBRATING + COMPARED)
        rows = (row for name in options.networks for row in beside_int8(name, photos, options))
        report.show("One photo in int16, beside the peers' int8", rows)


if __name__ == "__main__":
    main()
