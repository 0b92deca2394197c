"""Where a program's time goes, kernel by kernel, and the limit that the machine sets."""

import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from striate.codegen import Target, assembly, intermediate
from striate.cpu import settings
from striate.cpu.ir.steps import Call, Step
from striate.cpu.ir.views import Buffer, dense
from striate.cpu.kernels.contraction import Contraction
from striate.cpu.kernels.dispatch import Header
from striate.cpu.kernels.nest import Axis, Kernel
from striate.cpu.runtime.native import NativeProgram
from striate.cpu.tuning import tuning_of
from striate.graph import FLOAT

SECONDS = 0.3  # spent on repeats
PEAK_TRIALS = 40  # the quickest counts


@dataclass
class Row:
    """One kernel of one step. Seconds are summed over the threads, and then divided by their number."""

    label: str
    kernel: Kernel
    target: Target = field(repr=False)
    seconds: float = 0
    flops: int = 0
    bytes: int = 0

    @property
    def schedule(self) -> str:
        return self.kernel.describe()

    @property
    def gflops(self) -> float:
        return self.flops / self.seconds / 1e9 if self.seconds else 0

    def ir(self) -> str:
        return intermediate(self.kernel, self.target)

    def assembly(self) -> str:
        return assembly(self.kernel, self.target)


@dataclass
class Profile:
    rows: list[Row]  # in the order that they run
    seconds: float  # for one call, from Python
    memory: int  # the bytes of the arena

    def __str__(self) -> str:
        width = max((len(row.label) for row in self.rows), default=4)
        lines = [f"{'step':<{width}} {'ms':>8} {'GFLOP/s':>8} {'MB':>8}  schedule"]
        lines += [
            f"{row.label:<{width}} {row.seconds * 1e3:8.3f} {row.gflops:8.0f} {row.bytes / 1e6:8.2f}"
            f"  {row.schedule}"
            for row in self.rows
        ]
        lines.append(f"{self.seconds * 1e3:.3f} ms a call, in {self.memory / 1e6:.1f} MB of working memory")
        return "\n".join(lines)


def measure(program: NativeProgram, run: Callable[[], object]) -> Profile:
    """Ticks of the processor's counter become seconds by their share of the call, as timed on the leader."""
    image, header = program.image, program.header
    ticks = np.zeros((image.threads, len(image.calls) + 1), np.int64)
    run()
    header[Header.TICKS], header[Header.CALL_COUNT] = ticks.ctypes.data, ticks.shape[1]
    try:
        repeats, started = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < SECONDS or not repeats:
            run()
            repeats += 1
    finally:
        header[Header.TICKS] = 0
    whole_call = max(int(ticks[0, -1]), 1)  # the leader counts it in the last column
    seconds = ticks[:, :-1].mean(axis=0) / whole_call * elapsed / repeats

    rows: dict[tuple[int, Kernel], Row] = {}
    for call, spent in zip(image.summaries, seconds, strict=True):
        row = rows.setdefault((call.step, call.kernel), Row(call.label, call.kernel, program.target))
        row.seconds += spent
        row.flops += call.flops
        row.bytes += call.bytes
    return Profile(list(rows.values()), elapsed / repeats, image.arena_size)


def peak_gflops(threads: int) -> float:
    """The machine's multiply-add limit: one register tile, fed from the first cache."""
    from striate.cpu.runtime.tables import make_image  # which a warm start has no need to import

    chosen = replace(settings.current(), threads=threads)
    target = chosen.machine
    rows, columns = 6, target.lanes * tuning_of(target).panel_vectors
    depth, repeats = 64, 20_000  # the operands fit the first cache, and a trial takes about 10 ms
    outer = (
        Axis(threads, (rows * columns, 0, 0), block=1),
        Axis(rows, (columns, 1, 0), tile=rows),
        Axis(columns, (1, 0, 1), tile=columns),
    )
    inner = Axis(repeats, (0, 0, 0)), Axis(depth, (0, rows, columns))
    kernel = Contraction(
        (FLOAT,) * 3, outer, inner, lane_axis=2, accumulate=False, epilogue=(), lanes=target.lanes
    )
    sizes = threads * rows * columns, depth * rows, depth * columns
    call = Call(kernel, tuple(dense((size,), Buffer(size)) for size in sizes))
    program = NativeProgram(make_image([Step.of(call)], chosen), 0, chosen)
    quickest = min(timeit.repeat(lambda: program(()), number=1, repeat=PEAK_TRIALS))
    return kernel.flops / quickest / 1e9
