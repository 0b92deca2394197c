"""What works in PyTorch, Keras or NumPy and not here is answered with the remedy."""

import operator

import numpy as np
import pytest

import striate as st

W = st.Variable([1.0, 2.0])
OPTIMIZER = st.SGD([W], 0.1)
REMEDIES = {
    'f"{x.sum():.3f}"': "st.print",
    "x.sum().item()": "st.print",
    "x.numpy()": "st.print",
    "round(x.sum())": "st.print",
    "np.exp(x)": "st.exp",
    "np.maximum(0, x)": "st.maximum",
    "np.mean(x)": "call the method",
    "np.concatenate([x, x])": "functions of st",
    "operator.iadd(np.ones(2), x)": r"without \+=",
    "x.sum().backward()": "optimizer.minimize",
    "x.view(-1)": "reshape",
    "x.permute(0)": "transpose",
    "x.size(0)": r"x.shape\[0\]",
    "x.sum(dim=0)": "axis=",
    "x.mean(0, keepdim=True)": "keepdims=",
    "st.softmax(x, dim=0)": "axis=",
    "x.detach()": "st.stop_gradient",
    "x.cuda()": "st.set_device",
    "operator.setitem(x, 0, 1)": "st.where",
    "operator.isub(W, x)": "assign",
    "setattr(W, 'requires_grad', False)": "trainable",
    "W.grad": "st.grad",
    "OPTIMIZER.zero_grad()": "optimizer.minimize",
    "OPTIMIZER.step()": "optimizer.minimize",
    "setattr(OPTIMIZER, 'lr', 0.5)": "optimizer.rate",
    "st.SGD([W], lr=0.1)": "rate=",
    "st.AdamW([W], learning_rate=0.1)": "rate=",
    "st.randn(3)": "st.random.normal",
    "st.random.randn(3)": "st.random.normal",
    "st.abs(x)": r"abs\(x\)",
    "st.cat([x, x])": "st.concatenate",
}


@pytest.mark.parametrize("habit", REMEDIES)
def test_the_remedy_is_given(habit):
    with pytest.raises(st.TraceError, match=REMEDIES[habit]):
        st.compile(lambda x: eval(habit, globals(), {"x": x, "operator": operator}))(np.ones(2))
