"""What a trace may do, and that it never goes stale in silence."""

import operator
from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import striate as st

OFFSET = 1.0


@pytest.mark.parametrize("convert", [bool, float, int, np.asarray])
def test_a_traced_value_cannot_be_converted(convert):
    with pytest.raises(st.TraceError, match="has no value until its program runs"):
        st.compile(convert)(1.0)


def test_numbers_are_run_time_inputs():
    traces = []

    def scaled(x, factor, note=traces.append):
        note(factor)
        return x * factor

    compiled = st.compile(scaled)
    assert [compiled(2.0, factor) for factor in (3.0, 4.0)] == [6, 8]
    assert len(traces) == 1


def test_rebinding_a_global_or_a_closure_name(monkeypatch):
    factor = 2.0
    affine = st.compile(lambda x: x * factor + OFFSET)
    assert affine(1.0) == 3
    factor = 5.0
    assert affine(1.0) == 6
    monkeypatch.setitem(globals(), "OFFSET", 10.0)
    assert affine(1.0) == 15


def test_variables_are_read_and_written_on_every_call():
    total = st.Variable([0.0, 10.0])

    @st.compile
    def add(x):
        before = total + 0
        total.assign(total + x)
        return {"before": before, "after": [total]}

    add(1.0)
    total.assign(total.numpy() * 2)
    result = add(1.0)
    assert_array_equal(result["before"], [2, 22])
    assert_array_equal(result["after"][0], [3, 23])
    assert_array_equal(total.numpy(), [3, 23])


def test_a_variable_gives_copies_and_keeps_its_shape():
    variable = st.Variable([1.0, 2.0])
    variable.numpy()[0] = 9
    assert_array_equal(variable.numpy(), [1, 2])
    with pytest.raises(st.ShapeError, match=r"has shape \(2,\), not \(1, 2\)"):
        variable.assign([[1.0, 2.0]])
    with pytest.raises(st.TraceError, match="would go stale"):
        st.compile(lambda x: x + variable.numpy())(1.0)


def test_lists_of_variables_can_be_searched():
    a, b = st.Variable(1.0), st.Variable(1.0)
    assert [a, b].index(b) == 1
    assert b not in [a]


def test_gradients_of_arguments_intermediates_and_unused_variables():
    unused = st.Variable(np.ones(2))

    @st.compile
    def gradients(x):
        hidden = x * 3
        return st.grad((hidden * hidden).sum(), [x, hidden, unused])

    assert_array_equal(gradients(np.float32([1, 2])), [[18, 36], [6, 12], [0, 0]])


def test_grad_names_its_mistakes():
    with pytest.raises(st.TraceError, match="inside a function"):
        st.grad(np.float32(1), [st.Variable(1.0)])
    with pytest.raises(st.ShapeError, match="needs a scalar"):
        st.compile(lambda x: st.grad(x, [x]))(np.ones(2))


def test_a_value_kept_from_another_trace_is_refused():
    kept = []
    st.compile(lambda x: kept.append(x) or x + 1)(1.0)
    with pytest.raises(st.TraceError, match="another trace"):
        st.compile(lambda x: x + kept[0])(1.0)


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "pow", "matmul", "lt", "ge", "ne"]
)
def test_an_array_may_stand_on_the_left(name):
    left, right, apply = np.float32([2, 7]), np.float32([3, 2]), getattr(operator, name)
    assert np.allclose(st.compile(lambda x: apply(left, x))(right), apply(left, right))


def test_a_variable_in_a_named_tuple_is_returned_as_its_value():
    Result, count = namedtuple("Result", "count"), st.Variable(0)

    @st.compile
    def step():
        count.assign(count + 1)
        return Result(count)

    assert [step(), step()] == [(1,), (2,)]
