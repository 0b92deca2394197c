"""Small ONNX files, written by hand."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper


def node(kind, inputs, outputs, **attributes):
    return helper.make_node(kind, inputs.split(" "), outputs.split(), **attributes)


def network(nodes, shape, /, opset=19, outputs="y", **constants):
    """A graph from x to the outputs. A tuple among the constants is the shape of random weights."""
    random = np.random.default_rng(0)
    arrays = {
        name: random.uniform(0.1, 0.5, value).astype(np.float32)
        if isinstance(value, tuple)
        else np.array(value)
        for name, value in constants.items()
    }
    graph = helper.make_graph(
        nodes,
        "network",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs.split()],
        [numpy_helper.from_array(array, name) for name, array in arrays.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def classifier(batch="batch"):
    """Convolution, batch norm, a gate, a residual, a join, padding, pooling and a computed flatten."""
    nodes = [
        node("Sub", "x centre", "centred"),
        node("Conv", "centred w b", "conv", pads=[1, 1, 1, 1], name="stem"),
        node("BatchNormalization", "conv scale shift mean variance", "norm", name="norm"),
        node("HardSwish", "norm", "active"),
        node("GlobalAveragePool", "active", "means"),
        node("Conv", "means gate_w", "gate", name="gate"),
        node("Sigmoid", "gate", "share"),
        node("Mul", "active share", "gated"),
        node("Add", "gated norm", "sum"),
        node("Concat", "sum conv", "joined", axis=1),
        node("Pad", "joined pads", "padded", mode="reflect"),
        node("Slice", "padded one five one", "part"),
        node("MaxPool", "part", "pooled", kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1),
        node("ReduceMean", "pooled space", "features"),
        node("Shape", "features", "shape"),
        node("Gather", "shape zero", "count"),
        node("Concat", "count rest", "target", axis=0),
        node("Reshape", "features target", "flat"),
        node("Dropout", "flat", "kept"),
        node("MatMul", "kept dense", "product", name="head"),
        node("Add", "product dense_bias", "y", name="head_bias"),
    ]
    return network(
        nodes, [batch, 3, 7, 6], centre=(3, 1, 1), w=(5, 3, 3, 3), b=(5,), scale=(5,), shift=(5,), mean=(5,),
        variance=(5,), gate_w=(5, 5, 1, 1), pads=[0, 0, 1, 0, 0, 0, 2, 1], zero=[0], one=[1], five=[5],
        space=[2, 3], rest=[-1], dense=(4, 2), dense_bias=(2,),
    )  # fmt: skip


def decoder():
    """The operators that enlarge, and those that take their sizes from constants."""
    nodes = [
        node("ConvTranspose", "x w", "wide", strides=[2, 1], output_padding=[1, 0], group=2),
        node("Resize", "wide  scales", "resized", mode="linear"),
        node("AveragePool", "resized", "pooled", kernel_shape=[2, 3], auto_pad="SAME_LOWER"),
        node("InstanceNormalization", "pooled scale shift", "norm"),
        node("DepthToSpace", "norm", "fine", blocksize=2),
        node("Tile", "fine repeats", "tiled"),
        node("Split", "tiled", "left right", axis=1, num_outputs=2),
        node("ConstantOfShape", "shape", "zeros"),
        node("Expand", "zeros shape", "more"),
        node("Max", "left right more", "largest"),
        node("Softmax", "largest", "y", axis=2),
    ]
    scales = np.array([1, 1, 1.5, 2], np.float32)
    return network(
        nodes,
        [1, 2, 3, 4],
        w=(2, 2, 3, 2),
        scales=scales,
        scale=(4,),
        shift=(4,),
        repeats=[1, 2, 1, 1],
        shape=[1, 1],
    )


def run(source, x):
    """ONNX Runtime's first output, for a path or a model."""
    content = source.SerializeToString() if hasattr(source, "SerializeToString") else source
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def transformer():
    """A spatial transformer, group and layer norm, attention, and picking by computed indices."""
    nodes = [
        node("ReduceMean", "x space", "means", keepdims=0),
        node("Einsum", "means maps", "theta", equation="bc,cij->bij"),
        node("Shape", "x", "size"),
        node("AffineGrid", "theta size", "grid"),
        node("GridSample", "x grid", "moved"),
        node("GroupNormalization", "moved v v", "normal", num_groups=2),
        node("Attention", "normal normal normal", "mixed", is_causal=1),
        node("LayerNormalization", "mixed v", "even"),
        node("Trilu", "even", "upper"),
        node("CumSum", "upper last", "sums"),
        node("TopK", "sums two", "best at"),
        node("GatherElements", "even at", "picked", axis=-1),
        node("ScatterElements", "even at best", "written", axis=-1),
        node("MatMul", "written picked", "y"),
    ]
    constants = {"space": [2, 3], "maps": (4, 2, 3), "v": (4,), "last": -1, "two": [2]}
    return network(nodes, ["batch", 4, 4, 4], opset=23, **constants)
