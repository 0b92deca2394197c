"""Test the GPU path, then time the seven networks beside PyTorch with cuDNN. Neither side may use TF32.

It needs the gpu and dev extras, and a CUDA build of PyTorch. `--device xla` rehearses it on the CPU.
"""

import argparse
import os
import subprocess
import sys

import torch

import striate as st
from benchmarks import compare, report
from benchmarks.networks import WORKLOADS
from benchmarks.speed import ROOT

TESTS = ["tests/functional", "tests/xla"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--device", choices=["gpu", "xla"], default="gpu")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), metavar="NAME")
    parser.add_argument("--seconds", type=float, default=2.0, help="the time that each side runs for")
    parser.add_argument("--no-tests", dest="tests", action="store_false")
    options = parser.parse_args()

    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or JAX leaves PyTorch a quarter of the memory
    try:
        st.set_device(options.device)
    except st.StriateError as error:
        sys.exit(str(error))
    device = "cuda" if options.device == "gpu" else "cpu"
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("this build of PyTorch has no CUDA")
    if options.tests:
        environment = os.environ | {"STRIATE_DEVICE": options.device}
        if status := subprocess.call([sys.executable, "-m", "pytest", *TESTS], cwd=ROOT, env=environment):
            sys.exit(status)

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    name = torch.cuda.get_device_name() if device == "cuda" else "XLA's CPU target"
    rows = (compare.training(WORKLOADS[network], options.seconds, device=device) for network in options.only)
    report.show(f"A training step with Adam on {name}, batch copied from the host", rows)


if __name__ == "__main__":
    main()
