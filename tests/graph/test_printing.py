import numpy as np
import pytest
from back_ends import on_device

import striate as st
from striate import nn


@pytest.mark.parametrize("device", ["cpu", "xla"])
def test_every_call_prints_its_own_values_in_order(device, capsys):
    def shown(x):
        st.print("in a layer", x.max())
        return x

    model, total = st.Model(nn.Sequential(shown), (2,)), st.Variable(0)

    @st.compile
    def step(x):
        st.print("start {}")
        model(x)
        total.assign(total + 1)
        st.print("x", x[0], {"total": total, "of": 2}, sep=": ")
        return x.sum()

    with on_device(device):
        assert [step(np.float32([[0, n]])) for n in (1, 2)] == [1, 2]
    assert capsys.readouterr().out == "".join(
        f"start {{}}\nin a layer {n}.0\nx: [0. {n}.]: {{'total': {n}, 'of': 2}}\n" for n in (1, 2)
    )


def test_outside_a_compiled_function_it_is_print(capsys):
    st.print("x", np.arange(2))
    assert capsys.readouterr().out == "x [0 1]\n"
