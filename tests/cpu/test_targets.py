"""The code for every target, whether or not this machine can run it."""

import re
from itertools import product

import numpy as np
import pytest
from back_ends import on_cpu
from oracle import assert_close, normal

import striate as st
from striate import nn
from striate.codegen import TARGETS, assembly, runnable_targets
from striate.cpu.kernels import dispatch
from striate.cpu.kernels.contraction import Contraction
from striate.cpu.lower.lowering import lower
from striate.cpu.plan.plans import Methods
from striate.cpu.plan.rewrites import simplify
from striate.graph import Graph, Input, apply, expand, tracing

FUSED = {"avx512": "vfmadd", "avx2": "vfmadd", "neon": "fmla"}
OF_PAIRS = {"avx512vnni": "vpdpwssd", "avx512": "vpmaddwd", "avx2vnni": "vpdpwssd", "avx2": "vpmaddwd"}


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


def innermost_loops(text):
    """Each block that ends by jumping back to its own label."""
    return [match[2] for match in re.finditer(r"^(\.?LBB\w+):((?:(?!^\.?LBB).)*?)\s\1$", text, re.M | re.S)]


@pytest.mark.parametrize(("name", "int16"), [*product(FUSED, ["never"]), *product(OF_PAIRS, ["always"])])
def test_inner_loops_fuse_their_multiply_adds_and_spill_nothing(name, int16):
    instruction = FUSED[name] if int16 == "never" else OF_PAIRS[name]
    kernels = kernels_of_a_step(TARGETS[name], int16)
    contractions = [kernel for kernel in kernels if isinstance(kernel, Contraction)]
    loops = [loop for kernel in contractions for loop in innermost_loops(assembly(kernel, TARGETS[name]))]
    busy = [loop for loop in loops if instruction in loop]
    assert len(busy) >= len(contractions) > 8
    assert not [
        loop
        for loop in busy
        if re.search(r"[xyz]mm.*\(%r[sb]p\)|\(%rsp\).*[xyz]mm|\b[qsd]\d+.*\[(sp|x29)", loop)
    ]


def kernels_of_arithmetic(target):
    with tracing():
        x, n = Input((37,))(), Input((37,), "int64")()
        series = [apply(name, x) for name in ("exp", "log", "erf", "sqrt", "floor", "round", "tan")]
        graph = Graph((x, n), (*series, x % 3, x**x, n**n, n // n, n >> n, x.astype(int) * 1.0))
    steps, _ = lower(simplify(expand(graph)), target, Methods())
    return [call.kernel for step in steps for call in step.calls]


@pytest.mark.parametrize(
    "target", [*TARGETS.values(), TARGETS["avx512"].run_by(TARGETS["neon"])], ids=[*TARGETS, "avx512 on neon"]
)
def test_generated_code_needs_no_library(target):
    for source in dispatch.Leader(), dispatch.Worker(), *kernels_of_arithmetic(target):
        text = assembly(source, target)
        assert not re.search(r"\t(bl|callq)\s+[_a-z]|__aarch64|movabsq\s+\$[_a-z]|:abs_g0_nc:[_a-z]", text)


def test_a_processor_runs_vectors_that_are_wider_than_its_own():
    x, w = normal(16, 9, 5), normal(3, 5, 19)
    expected = np.cos(st.conv(x, w))
    with on_cpu(TARGETS["avx512"].run_by(TARGETS[runnable_targets()[-1]])):
        assert_close(st.cos(st.conv(x, w)), expected)
