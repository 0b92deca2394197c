"""Time three of timm's networks, exported from PyTorch, through st.from_onnx and in ONNX Runtime.

It needs timm, and downloads the weights.
"""

import argparse
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch

import striate as st
from benchmarks import report
from benchmarks.runtimes import export, onnx_runtime
from benchmarks.timing import interleave

NETWORKS = "resnet50.a1_in1k", "mobilenetv3_small_100.lamb_in1k", "efficientnet_b0.ra_in1k"


def measure(name: str, options: argparse.Namespace) -> Iterator[report.Row]:
    module = timm.create_model(f"hf-hub:timm/{name}", pretrained=True)
    for batch in options.batches:
        x = np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)
        network = export(module, torch.from_numpy(x))
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "network.onnx")).write_bytes(network)
            ours = partial(st.from_onnx(path), x)
        theirs = onnx_runtime(network, x, options.threads)
        difference = float(abs(ours() - theirs()).max())
        if not difference < 1e-3:
            raise SystemExit(f"{name} at batch {batch}: the logits are {difference:.1e} from ONNX Runtime's")
        times = interleave({"Striate": ours, "ONNX Runtime": theirs}, options.seconds)
        yield {
            "network": name.partition(".")[0],
            "batch": batch,
            **{f"{side} ms": ms for side, ms in times.items()},
            "speed-up": times["ONNX Runtime"] / times["Striate"],
            "difference": difference,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=NETWORKS)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 16])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each side of each row")
    options = parser.parse_args()
    st.set_threads(options.threads)
    rows = (row for name in options.networks for row in measure(name, options))
    report.show("Imported networks at 224x224, against ONNX Runtime", rows)


if __name__ == "__main__":
    main()
