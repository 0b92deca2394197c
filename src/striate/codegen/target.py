"""The processors that code is generated for."""

import sys
from dataclasses import dataclass, replace
from functools import cache

import llvmlite.binding as llvm

from striate.errors import StriateError


@dataclass(frozen=True)
class Target:
    """All that schedules know of a processor. Cache sizes are its family's, so that results repeat."""

    name: str
    architecture: str
    cpu: str
    needs: str  # features that the host must report
    lanes: int  # float32 values in a vector
    registers: int
    l1: int
    l2: int
    extension: str = ""  # a feature beyond those of `cpu` that the code may use
    system: str = sys.platform

    @property
    def triple(self) -> str:
        """Windows gets code as for Linux, which `Builder` fits with its calling convention and stack probes.

        With Windows' own triple, LLVM writes COFF, which its linker here cannot load, and calls the C
        runtime's `__chkstk` for each stack frame of over 4 KiB.
        """
        system = "apple-darwin" if self.system == "darwin" else "unknown-linux-gnu"
        return f"{self.architecture}-{system}"

    @property
    def calling_convention(self) -> str:
        """C's. Of the systems and processors here, only Windows on x86-64 has one of its own."""
        return "win64cc" if (self.system, self.architecture) == ("win32", "x86_64") else "ccc"

    def run_by(self, host: "Target") -> "Target":
        """This target's schedules and vectors in the instructions of another, which LLVM splits them for."""
        instructions = {name: getattr(host, name) for name in ("architecture", "cpu", "needs", "extension")}
        return replace(self, **instructions)

    def with_vnni(self, feature: str) -> "Target":
        """With the instruction that multiplies pairs of 16-bit integers and adds them to a sum."""
        return replace(self, name=f"{self.name}vnni", needs=f"{self.needs} {feature}", extension=feature)


_V3 = "avx avx2 bmi bmi2 f16c fma lzcnt movbe"
_V4 = f"{_V3} avx512f avx512bw avx512cd avx512dq avx512vl"
_AVX512 = Target("avx512", "x86_64", "x86-64-v4", _V4, lanes=16, registers=32, l1=32 << 10, l2=1 << 20)
_AVX2 = Target("avx2", "x86_64", "x86-64-v3", _V3, lanes=8, registers=16, l1=32 << 10, l2=512 << 10)
TARGETS = {
    target.name: target
    for target in (
        _AVX512.with_vnni("avx512vnni"),
        _AVX512,
        _AVX2.with_vnni("avxvnni"),
        _AVX2,
        Target("sse", "x86_64", "x86-64-v2", "", lanes=4, registers=16, l1=32 << 10, l2=256 << 10),
        Target("neon", "aarch64", "generic", "", lanes=4, registers=32, l1=64 << 10, l2=1 << 20),
    )
}


@cache
def runnable_targets() -> tuple[str, ...]:
    """The names of the targets that this machine can run, widest first."""
    architecture = llvm.get_process_triple().partition("-")[0].replace("arm64", "aarch64")
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot read them on every system
        features = {}
    names = tuple(
        name
        for name, target in TARGETS.items()
        if target.architecture == architecture and all(map(features.get, target.needs.split()))
    )
    if not names:
        raise StriateError(
            f"Striate generates code for x86-64 and AArch64, but this machine is {architecture}"
        )
    return names
