"""How busy the register tiles that NEON gets would keep an Arm core. It is MODELLED: nothing is run or timed.

Each network's training step is compiled for NEON, and `llvm-mca` simulates the inner loop of every sum of
products. Its cores never miss the cache. The tiles that x86-64's cost model would choose stand beside ours.

    python -m benchmarks.neon [NETWORK...]

`llvm-mca` must be on the PATH, and as new as llvmlite's LLVM: conda-forge's `llvm-tools` has it.
"""

import argparse
import re
import subprocess
from collections import Counter
from dataclasses import replace
from unittest import mock

from benchmarks import networks
from benchmarks.many_cores import steps_for
from striate.codegen import TARGETS, Target, assembly
from striate.cpu.kernels.contraction import Contraction
from striate.cpu.tuning import TUNINGS, Tuning

CORES = "neoverse-v1", "neoverse-v2", "oryon-1", "neoverse-n1"  # the last has two multiply-add units
ITERATIONS = 100
NEON = TARGETS["neon"]
X86_MODEL = Tuning(panel_vectors=4, int16_product=1)  # the defaults, with two multiply-adds a cycle
_LOOP = re.compile(r"^(\.?LBB\w+):((?:(?!^\.?LBB).)*?\s\1)$", re.MULTILINE | re.DOTALL)


def innermost_loops(text: str) -> list[str]:
    """Each block of assembly that ends by jumping back to its own label."""
    return [match[2] for match in _LOOP.finditer(text)]


def spills(loop: str) -> bool:
    """Whether a vector goes to or comes from the stack."""
    return bool(re.search(r"\b[qsd]\d+.*\[sp", loop))


def flops_by_loop(workload: networks.Workload, target: Target) -> Counter[str]:
    """A kernel's work is put down to the loop of its full tile, and not to those of its edges."""
    by_kernel: Counter[Contraction] = Counter()
    for step in steps_for(workload, target, training=True):
        for call in step.calls:
            if isinstance(call.kernel, Contraction):
                by_kernel[call.kernel] += step.slices * call.kernel.flops
    by_loop: Counter[str] = Counter()
    for kernel, flops in by_kernel.items():
        if loops := [loop for loop in innermost_loops(assembly(kernel, target)) if "fmla" in loop]:
            by_loop[max(loops, key=lambda loop: loop.count("fmla"))] += flops
    return by_loop


def simulated_cycles(loops: list[str], core: str) -> list[float]:
    """For one turn of each loop."""
    regions = "".join(f"# LLVM-MCA-BEGIN\n{loop}\n# LLVM-MCA-END\n" for loop in loops)
    command = [
        "llvm-mca",
        "-mtriple=aarch64",
        f"-mcpu={core}",
        f"-iterations={ITERATIONS}",
        "-skip-unsupported-instructions=lack-sched",  # Oryon's model has no prefetch
        "-all-views=false",
        "-summary-view",
    ]
    report = subprocess.run(command, input=regions, capture_output=True, text=True, check=True).stdout
    return [int(total) / ITERATIONS for total in re.findall(r"Total Cycles: +(\d+)", report)]


def multiply_adds_a_cycle(flops: Counter[str], core: str) -> float:
    """Over all the loops, each for as long as its work takes."""
    turns = [flops[loop] / loop.count("fmla") for loop in flops]
    cycles = simulated_cycles(list(flops), core)
    return flops.total() / sum(count * each for count, each in zip(turns, cycles, strict=True))


def figures(workload: networks.Workload, target: Target) -> list[str]:
    flops = flops_by_loop(workload, target)
    spilling = sum(count for loop, count in flops.items() if spills(loop)) / flops.total()
    return [*(f"{multiply_adds_a_cycle(flops, core):.2f}" for core in CORES), f"{spilling:.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=list(networks.WORKLOADS))
    print(f"| Modelled | {' | '.join(CORES)} | Work in loops that spill |")
    print("| --- " * (len(CORES) + 2) + "|")
    for name in parser.parse_args().networks:
        ours = figures(networks.find(name), NEON)
        with mock.patch.dict(TUNINGS, baseline=X86_MODEL):
            theirs = figures(networks.find(name), replace(NEON, name="baseline"))
        cells = (f"{our} ({their})" for our, their in zip(ours, theirs, strict=True))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
