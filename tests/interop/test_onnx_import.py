import numpy as np
import onnx
import pytest
from onnx_graphs import classifier, decoder, network, node, run

import striate as st
from striate.graph import Transpose


@pytest.fixture
def load(tmp_path):
    def load(proto, **options):
        onnx.save(proto, tmp_path / "network.onnx")
        return st.from_onnx(tmp_path / "network.onnx", **options)

    return load


def noise(*shape):
    return np.random.default_rng(1).standard_normal(shape, np.float32)


def assert_close(ours, theirs):
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("batch", ["batch", 1, 2])
def test_any_batch_size_runs_whatever_the_file_declares(load, batch):
    x = noise(3, 3, 7, 6)
    assert_close(load(classifier(batch))(x), run(classifier(), x))


def test_the_operators_that_enlarge(load):
    x = noise(2, 2, 3, 4)
    assert_close(load(decoder())(x), np.concatenate([run(decoder(), sample[None]) for sample in x]))


def test_only_the_input_is_transposed(load):
    graph = load(classifier()).graph
    moved = [x.inputs[0] for x in graph.nodes if isinstance(x.op, Transpose)]
    assert [x.shape[1:] for x in moved] == [(3, 7, 6)]


def test_a_batch_size_written_into_a_reshape_opens(load):
    model = load(network([node("Reshape", "x target", "y")], [1, 2, 3], target=[1, -1]))
    x = noise(4, 2, 3)
    assert_close(model(x), x.reshape(4, 6))


def test_a_network_that_mixes_samples_keeps_its_batch_size(load):
    model = load(network([node("Softmax", "x", "y", axis=0)], [1, 3]))
    assert_close(model(noise(1, 3)), np.ones((1, 3)))
    with pytest.raises(st.ShapeError, match=r"takes \(1, 3\)"):
        model(noise(2, 3))


def test_a_network_that_tests_its_batch_size_keeps_it(load):
    nodes = [
        node("Shape", "x", "count", end=1),
        node("Equal", "count one", "alone"),
        node("Where", "alone x z", "y"),
    ]
    x = noise(1, 3)
    assert_close(load(network(nodes, [1, 3], one=[1], z=(3,)))(x), x)
    with pytest.raises(st.StriateError, match="batch size, which is open"):
        load(network(nodes, ["batch", 3], one=[1], z=(3,)))


def test_summary(load):
    rows = {row.name: row for row in load(classifier()).summary().layers}
    stem = rows["stem"]
    assert (stem.kind, stem.shape, stem.weights, stem.biases) == ("Conv", (7, 6, 5), 135, 5)
    assert stem.receptive_field == (3, 3)
    assert (rows["head"].kind, rows["head"].weights, rows["head_bias"].biases) == ("MatMul", 8, 2)


def test_it_trains_and_then_saves_and_exports(load, tmp_path):
    model = load(classifier())
    assert [variable.name for variable in model.parameters] == [
        "stem.weight", "stem.bias", "norm.scale", "norm.shift", "gate.weight", "head.weight",
        "head_bias.bias",
    ]  # fmt: skip
    labels = np.arange(8) % 2
    x = noise(8, 3, 7, 6) + 2 * labels[:, None, None, None].astype(np.float32)
    optimizer = st.Adam(model.parameters, 0.05)

    @st.compile
    def step(x, labels):
        optimizer.minimize(st.cross_entropy(model(x, training=True), labels))

    mean = model.variables["norm.mean"].numpy()
    for _ in range(80):
        step(x, labels)
    assert model(x).argmax(1).tolist() == labels.tolist()
    assert not np.allclose(model.variables["norm.mean"].numpy(), mean)
    model.save(tmp_path / "model.safetensors")
    st.interop.to_onnx(st.Model.load(tmp_path / "model.safetensors"), tmp_path / "again.onnx")
    assert_close(run(tmp_path / "again.onnx", x), model(x))


def test_a_shared_filter_is_one_variable_but_equal_statistics_are_not(load):
    nodes = [
        node("Conv", "x w", "a"),
        node("BatchNormalization", "a v v v v", "b"),
        node("Conv", "b w", "c"),
        node("BatchNormalization", "c v v v v", "y"),
    ]
    model = load(network(nodes, [1, 2, 5], w=(2, 2, 1), v=(2,)))
    assert (len(model.parameters), len(model.variables)) == (5, 9)


def test_an_open_size_is_settled_by_input_shape(load):
    proto = network([node("Conv", "x w", "y")], ["batch", 2, "length"], w=(3, 2, 4))
    assert load(proto).input_shape == (2, 256)
    with pytest.raises(st.StriateError, match=r"open shape \(\?, 9\); settle it with input_shape="):
        load(network([node("Conv", "x w", "y")], ["batch", "channels", 9], w=(3, 2, 4)))
    with pytest.raises(st.StriateError, match=r"not input_shape=\(9, 2\)"):
        load(proto, input_shape=(9, 2))
    assert load(proto, input_shape=(2, 9)).output_shape == (3, 6)


def test_all_unsupported_operators_are_named_at_once(load):
    nodes = [node("Det", "x", "a"), node("Relu", "a", "b"), node("Relu", "b", "c", domain="org.example")]
    with pytest.raises(st.StriateError, match=r"not supported: Det, LSTM, org\.example\.Relu$"):
        load(network([*nodes, node("LSTM", "c", "y")], [1, 2]))


def test_a_fault_names_its_operator_and_cannot_write_to_the_terminal(load):
    with pytest.raises(
        st.StriateError, match=r"first \[2J \(Conv\): .* take 4 channels, but the input has 2"
    ):
        load(network([node("Conv", "x w", "y", name="first\x1b[2J")], [1, 2, 5], w=(3, 4, 1)))


@pytest.mark.parametrize(
    "operator, constants",
    [
        (node("ConstantOfShape", "shape", "y"), {"shape": [2**20, 2**20]}),
        (node("Expand", "x shape", "y"), {"shape": [2**20, 2**20, 4]}),
        (node("Tile", "x repeats", "y"), {"repeats": [1, 2**20, 2**20]}),
        (node("Pad", "x pads", "y"), {"pads": [0, 0, 2**40, 0, 0, 0]}),
        (node("Range", "a b c", "y"), {"a": 0, "b": 2**40, "c": 1}),
        (node("Resize", "x  scales", "y"), {"scales": np.array([1, 1, 1e9], np.float32)}),
        (node("MaxPool", "x", "y", kernel_shape=[2**30], auto_pad="SAME_UPPER"), {}),
    ],
    ids=lambda value: getattr(value, "op_type", ""),
)
def test_a_small_file_cannot_ask_for_much(load, operator, constants):
    with pytest.raises(st.StriateError, match="the limit is"):
        load(network([operator], [1, 1, 4], **constants))


@pytest.mark.parametrize("content", [b"", b"\x80\x04N.", classifier().SerializeToString()[:500]], ids=len)
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "network.onnx").write_bytes(content)
    with pytest.raises(st.StriateError, match="not an ONNX"):
        st.from_onnx(tmp_path / "network.onnx")
    with pytest.raises(st.StriateError, match="No such file"):
        st.from_onnx(tmp_path / "other.onnx")


def test_external_data_must_lie_in_the_files_folder(tmp_path):
    proto = network([node("Mul", "x w", "y")], [1, 4], w=(4,))
    (folder := tmp_path / "model").mkdir()
    weights = np.arange(4, dtype=np.float32)
    for place in folder, tmp_path:
        (place / "w.bin").write_bytes(weights.tobytes())
    (folder / "link.bin").symlink_to(tmp_path / "w.bin")
    (folder / "up").symlink_to(tmp_path)

    def load(location):
        (tensor,) = proto.graph.initializer
        tensor.CopyFrom(
            onnx.TensorProto(name="w", dims=[4], data_type=tensor.FLOAT, data_location=tensor.EXTERNAL)
        )
        tensor.external_data.add(key="location", value=location)
        (folder / "network.onnx").write_bytes(proto.SerializeToString())
        return st.from_onnx(folder / "network.onnx")

    assert_close(load("w.bin")(np.ones((1, 4))), weights[None])
    for location in "../w.bin", str(tmp_path / "w.bin"), "link.bin", "up/w.bin", "missing.bin":
        with pytest.raises(st.StriateError, match="cannot read the tensor 'w'"):
            load(location)
