"""ONNX's own backend tests: every case of an operator that Striate imports, in a type that it has."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

import striate as st
from striate.interop.onnx_import import RULES

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"

# What docs/onnx.md lists as left out, with words from the message that refuses it.
LEFT_OUT = {
    "maxpool_with_argmax|dropout.*mask": "pooling's indices and dropout's mask",
    "attention.*(softcap|qk_matmul)": "softcap and the output of scores",
    "constantofshape": "shape must be a constant",
    "scatter.*_(min|max|multiply|mul)": "reduction='m..' is not supported",
}
# Random results, inputs that are a single number or empty, and types that Striate does not have.
NOT_COMPARABLE = "bernoulli|random|training_dropout|range_|_cast|_expanded"
NOT_COMPARABLE += "|empty_set|allowzero|zero_size|tri[ul]_zero|slice_start_out"
# ONNX Runtime puts the last output on the last input cell, as Striate does; these expect it short of that.
NOT_COMPARABLE += "|resize_downsample_scales_(cubic|linear)_align_corners"
TYPES = TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL


def tensors(case, pattern):
    files = sorted((case / "test_data_set_0").glob(pattern), key=lambda path: (len(path.name), path.name))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in files]


def is_comparable(case):
    graph = onnx.load(case / "model.onnx").graph
    return (
        all(node.op_type in RULES for node in graph.node)
        and any(x.type.tensor_type.elem_type in TYPES for x in graph.input[:1])
        and len(graph.input[0].type.tensor_type.shape.dim) > 0
    )


CASES = [
    case
    for case in sorted([*DATA.glob("node/*"), *DATA.glob("pytorch-converted/*")])
    if not re.search(NOT_COMPARABLE, case.name) and is_comparable(case)
]


def test_the_cases_are_installed():
    assert len(CASES) > 700


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name.removeprefix("test_"))
def test_case(case, tmp_path):
    proto = onnx.load(case / "model.onnx")
    x, *others = tensors(case, "input_*")
    for declared, value in zip(proto.graph.input[1:], others, strict=False):
        proto.graph.initializer.append(numpy_helper.from_array(value, declared.name))
    onnx.save(proto, tmp_path / "case.onnx")

    for pattern, message in LEFT_OUT.items():
        if re.search(pattern, case.name):
            with pytest.raises(st.StriateError, match=message):
                st.from_onnx(tmp_path / "case.onnx")
            return
    results = st.from_onnx(tmp_path / "case.onnx")(x)
    results = results if isinstance(results, tuple) else [results]
    for result, expected in zip(results, tensors(case, "output_*"), strict=True):
        assert result.shape == expected.shape
        np.testing.assert_allclose(result, expected, rtol=1e-3, atol=1e-7)  # the suite's own tolerances
