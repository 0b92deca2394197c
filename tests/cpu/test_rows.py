"""Large inputs that go to a convolution in bands of rows. A tiny cache makes any input large."""

from dataclasses import replace

import numpy as np
import pytest
from back_ends import TARGETS, on_cpu
from oracle import Draw, assert_close, seeds

import striate as st
from striate import codegen, nn
from striate.cpu.compiler import steps_of
from striate.cpu.plan.plans import Methods
from striate.cpu.plan.rewrites import simplify
from striate.cpu.runtime.tables import Tables
from striate.graph import expand
from striate.program import program


def with_tiny_cache(name):
    host = codegen.TARGETS[codegen.runnable_targets()[0]]
    return replace(codegen.TARGETS[name].run_by(host), l2=256)


@pytest.mark.parametrize("seed", seeds(8))
def test_bands_give_what_a_whole_copy_gives(seed):
    draw = Draw(seed)
    size, groups = draw.each_axis(1, 2, 3), draw.one(1, 3)
    options = {"stride": draw.each_axis(1, 2, 3), "dilation": draw.each_axis(1, 2), "groups": groups}
    options["padding"] = list(zip(draw.each_axis(0, 1, 9), draw.each_axis(0, 2, 9), strict=True))
    x = draw.normal(draw.one(1, 2, 3), 41, *(6, 5)[: draw.rank - 1], 3)
    w = draw.normal(*size, 3 // groups, draw.one(3, 18))
    precision, tolerance = ("int16", 2e-3) if seed % 4 == 3 else ("float32", 2e-5)

    def with_gradient(x, w):
        y = st.relu(st.conv(st.tanh(x) if seed % 2 else x, w, **options) + 1)
        return y, *st.grad((y * y).sum(), [w])

    with on_cpu(winograd="never"):
        expected = st.compile(with_gradient)(x, w)
    target = with_tiny_cache(TARGETS[seed // 3 % len(TARGETS)])
    with on_cpu(target, "never", guard=seed % 2 == 0, int16="always"):
        found = st.compile(with_gradient, precision=precision)(x, w)
    for in_bands, whole in zip(found, expected, strict=True):
        assert_close(in_bands, whole, tolerance=tolerance)


@pytest.mark.parametrize("target", ["avx2", "avx512"])
def test_a_large_picture_is_never_copied_whole(target, monkeypatch):
    monkeypatch.setattr(program, "build", lambda graph, precision: None)
    model = st.Model(nn.Conv(8, 3, stride=3, padding=1), (512, 512, 13))
    x = np.zeros((2, 512, 512, 13), np.float32)
    graph = simplify(expand(st.compile(lambda x: model(x)).prepare(x)[0].graph))
    _, steps = steps_of(graph, codegen.TARGETS[target], Methods(), in_place=True)
    assert Tables(steps, 2, codegen.TARGETS[target]).arena.size < x.nbytes / 10
