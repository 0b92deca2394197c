"""An optimiser moves what its loss reaches, and nothing else."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import striate as st
from striate import nn


def test_an_optimizer_of_a_model_that_was_nested_is_an_error():
    inner = st.Model(nn.Dense(3), (3,))
    outer, optimizer = st.Model(nn.Sequential(inner, nn.Dense(1)), (3,)), st.Adam(inner.parameters)
    with pytest.raises(st.TraceError, match="none of the optimiser's parameters"):
        st.compile(lambda x: optimizer.minimize(outer(x).sum()))(np.ones((2, 3)))


WAYS = {
    "grad": lambda gradients: gradients,
    "average": lambda gradients: st.cluster.average(gradients, weight=4),
    "all_sum": lambda gradients: [st.all_sum(x * 4) / 4 for x in gradients],
    "scaled and clipped": lambda gradients: [st.clip(x * 0.5 + x, -9, 9) for x in gradients],
}


@pytest.mark.parametrize("way", WAYS)
def test_a_head_outside_the_loss_is_left_alone(way):
    used, head = st.Variable(1.0), st.Variable(1.0)
    optimizer = st.AdamW([used, head], 0.1, weight_decay=0.5)
    st.compile(lambda: optimizer.update(WAYS[way](st.grad(used * 2, [used, head]))))()
    assert head.numpy() == 1 and used.numpy() == pytest.approx(0.85)


def test_heads_that_take_turns_each_count_their_own_steps():
    body, *heads = (st.Variable(0.0) for _ in range(3))
    optimizer = st.Adam([body, *heads], 0.1)
    steps = [st.compile(lambda head=head: optimizer.minimize(body + head)) for head in heads]
    for turn in [0, 0, 1, 0, 1, 1, 1, 0, 1]:
        steps[turn]()
    assert_allclose([w.numpy() for w in optimizer.parameters], [-0.9, -0.4, -0.5], rtol=1e-5)
