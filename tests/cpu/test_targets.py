"""The code for every target, whether or not this machine can run it."""

import ctypes
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pytest
from back_ends import on_cpu
from oracle import assert_close, normal

import striate as st
from benchmarks.neon import innermost_loops, spills
from striate import nn
from striate.codegen import TARGETS, Library, assembly, object_codes, runnable_targets
from striate.codegen.symbols import unresolved_symbols
from striate.codegen.values import I64
from striate.cpu.kernels import dispatch
from striate.cpu.kernels.contraction import Contraction
from striate.cpu.kernels.nest import Axis
from striate.cpu.lower.lowering import lower
from striate.cpu.plan.plans import Methods
from striate.cpu.plan.rewrites import simplify
from striate.cpu.schedule.contraction import schedule_contraction
from striate.cpu.tuning import LATENCY
from striate.graph import Graph, Input, apply, expand, tracing

FUSED = {"avx512": "vfmadd", "avx2": "vfmadd", "neon": "fmla"}
OF_PAIRS = {"avx512vnni": "vpdpwssd", "avx512": "vpmaddwd", "avx2vnni": "vpdpwssd", "avx2": "vpmaddwd"}
HOST = TARGETS[runnable_targets()[0]]
EVERY_TARGET = [*TARGETS.values(), TARGETS["avx512"].run_by(TARGETS["neon"])]
ON_OTHER_SYSTEMS = [
    replace(TARGETS[name], system=system)
    for name, system in [("avx512", "win32"), ("neon", "win32"), ("neon", "darwin"), ("neon", "linux")]
]


def described(target):
    return f"{target.name} on {target.architecture} {target.system}"


@dataclass(frozen=True)
class LargeFrame:
    """Writes 7 at `first` in 128 KiB of stack, and copies what lies at `last` to its first argument."""

    def emit(self, k):
        room = k.array(2**14)
        room[k.first] = 7
        k.arguments[0] = room[k.last]


@dataclass(frozen=True)
class CallsOutside:
    def emit(self, k):
        k.intrinsic("no_such_function", I64)


def kernels_of_a_step(target, int16):
    body = nn.Sequential(nn.Conv(32, 3, padding=1), nn.ReLU())
    net = nn.Sequential(
        nn.Conv(6, 3), nn.Conv(32, 3, stride=2), nn.Residual(body), nn.Flatten(), nn.Dense(20)
    )
    model = st.Model(net, input_shape=(19, 19, 1), seed=0)
    with tracing():
        x = Input((16, 19, 19, 1))()
        graph = Graph((x,), tuple(st.grad((model(x) ** 2).sum(), model.parameters)))
    steps, _ = lower(simplify(expand(graph)), target, Methods(int16=int16))
    return dict.fromkeys(call.kernel for step in steps for call in step.calls)


@pytest.mark.parametrize(("name", "int16"), [*product(FUSED, ["never"]), *product(OF_PAIRS, ["always"])])
def test_inner_loops_fuse_their_multiply_adds_and_spill_nothing(name, int16):
    instruction = FUSED[name] if int16 == "never" else OF_PAIRS[name]
    kernels = kernels_of_a_step(TARGETS[name], int16)
    contractions = [kernel for kernel in kernels if isinstance(kernel, Contraction)]
    loops = [loop for kernel in contractions for loop in innermost_loops(assembly(kernel, TARGETS[name]))]
    busy = [loop for loop in loops if instruction in loop]
    assert len(busy) >= len(contractions) > 8
    on_x86_stack = re.compile(r"[xyz]mm.*\(%r[sb]p\)|\(%rsp\).*[xyz]mm")
    assert not [loop for loop in busy if on_x86_stack.search(loop) or spills(loop)]


def kernels_of_arithmetic(target):
    with tracing():
        x, n = Input((37,))(), Input((37,), "int64")()
        series = [apply(name, x) for name in ("exp", "log", "erf", "sqrt", "floor", "round", "tan")]
        graph = Graph((x, n), (*series, x % 3, x**x, n**n, n // n, n >> n, x.astype(int) * 1.0))
    steps, _ = lower(simplify(expand(graph)), target, Methods())
    return [call.kernel for step in steps for call in step.calls]


@pytest.mark.parametrize("target", [*EVERY_TARGET, *ON_OTHER_SYSTEMS], ids=described)
def test_generated_code_needs_no_library(target):
    sources = [dispatch.Leader(), dispatch.Worker(), dispatch.Guest(), LargeFrame()]
    codes = object_codes([*sources, *kernels_of_arithmetic(target)], target)
    assert not [symbol for code in codes for symbol in unresolved_symbols(code.content)]
    assert len(set(Library(codes, target).addresses)) == len(codes)  # linking runs nothing


@pytest.mark.parametrize("target", [TARGETS["avx512"], *ON_OTHER_SYSTEMS], ids=described)
def test_an_unresolved_symbol_is_a_python_error(target):
    with pytest.raises(RuntimeError, match=r"unresolved symbols: _?no_such_function$"):
        object_codes([CallsOutside()], target)


def test_a_routine_that_its_object_lacks_is_a_python_error():
    (code,) = object_codes([LargeFrame()], HOST)
    with pytest.raises(RuntimeError, match="elsewhere is not in its object file"):
        Library([replace(code, symbol="elsewhere")], HOST)


@pytest.mark.parametrize(("name", "probe"), [("avx512", r"movq\t\$0, \(%rsp\)"), ("neon", r"xzr, \[sp\]")])
def test_on_windows_a_large_frame_touches_its_pages(name, probe):
    assert re.search(probe, assembly(LargeFrame(), replace(TARGETS[name], system="win32")))


def test_a_large_frame_runs_on_the_untouched_stack_of_a_new_thread():
    library, words = Library(object_codes([LargeFrame()], HOST), HOST), np.zeros(1, np.int64)
    run = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)(library.addresses[0])
    with ThreadPoolExecutor(1) as pool:
        pool.submit(run, words.ctypes.data, 0, 0).result()
    assert words[0] == 7


@pytest.mark.parametrize("system", ["linux", "darwin", "win32"])
def test_arm_code_keeps_to_the_registers_that_every_system_allows(system):
    """The cycle counter traps outside the kernel, and x18 belongs to the system."""
    text = assembly(dispatch.Leader(), replace(TARGETS["neon"], system=system))
    assert "CNTVCT_EL0" in text
    assert not re.search(r"PMCCNTR|\b[xw]18\b", text)


@pytest.mark.skipif(HOST.name != "neon", reason="only on Arm do all three systems call functions alike")
@pytest.mark.parametrize("system", ["linux", "darwin", "win32"])
def test_an_arm_processor_runs_the_code_of_every_system(system):
    def gradient(x, w):
        return st.grad(st.gelu(st.conv(x, w)).sum(), [w])[0]

    x, w = normal(3, 9, 9, 5), normal(3, 3, 5, 19)
    expected = st.compile(gradient)(x, w)
    with on_cpu(replace(HOST, system=system), guard=False):
        assert np.array_equal(st.compile(gradient)(x, w), expected)


@pytest.mark.parametrize(("rows", "columns"), [(64, 64), (100, 24), (7, 256), (256, 10), (28, 8)])
def test_neon_tiles_hold_sums_enough_for_four_multiply_adds_a_cycle(rows, columns):
    nest = Axis(rows, (columns, 200, 0)), Axis(columns, (1, 0, 1)), Axis(200, (0, 1, columns))
    kernel = schedule_contraction(nest, ("float32",) * 3, False, (), TARGETS["neon"])
    loops = innermost_loops(assembly(kernel, TARGETS["neon"]))
    assert max(loop.count("fmla") for loop in loops) >= 4 * LATENCY
    assert not any(map(spills, loops))


def test_a_processor_runs_vectors_that_are_wider_than_its_own():
    x, w = normal(16, 9, 5), normal(3, 5, 19)
    expected = np.cos(st.conv(x, w))
    with on_cpu(TARGETS["avx512"].run_by(TARGETS[runnable_targets()[-1]])):
        assert_close(st.cos(st.conv(x, w)), expected)
