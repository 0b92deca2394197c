"""Dense layers on values with space, which run as 1x1 convolutions."""

import jax
import pytest
from oracle import check, normal

import striate as st
from striate.cpu.plan.rewrites import simplify
from striate.graph import Reshape, expand
from striate.program import program


def along_last_axis(gelu):
    return lambda x, w, b: gelu(x @ w + b)


def on_rows(gelu):
    """As PyTorch writes it: the bias is added while all positions lie along one axis."""
    return lambda x, w, b: gelu((x.reshape(-1, x.shape[-1]) @ w + b).reshape(*x.shape[:-1], -1))


@pytest.mark.parametrize(
    ("layer", "positions"),
    [(along_last_axis, (16, 3, 5)), (on_rows, (3, 7)), (on_rows, (2, 1, 3, 2, 2))],
)
def test_values_and_gradients(layer, positions):
    theirs = layer(lambda x: jax.nn.gelu(x, approximate=False))
    check(layer(st.gelu), theirs, normal(*positions, 6), normal(6, 19), normal(19))


@pytest.mark.parametrize("layer", [along_last_axis, on_rows])
def test_samples_are_never_mixed_into_rows(layer, monkeypatch):
    monkeypatch.setattr(program, "build", lambda graph, precision: None)

    def gradients(*arrays):
        return st.grad(layer(st.gelu)(*arrays).sum(), list(arrays))

    traced, _ = st.compile(gradients).prepare(normal(4, 3, 5, 6), normal(6, 19), normal(19))
    reshapes = [node for node in simplify(expand(traced.graph)).nodes if isinstance(node.op, Reshape)]
    assert reshapes
    assert all(node.size <= 6 * 19 for node in reshapes)
