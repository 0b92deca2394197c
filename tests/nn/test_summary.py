import json

import numpy as np
import pytest
from back_ends import back_ends
from oracle import Draw, seeds

import striate as st
from striate import nn
from striate.program import compiled


@pytest.fixture
def lenet(monkeypatch):
    monkeypatch.setattr(compiled, "Program", None)  # a summary compiles nothing
    features = nn.Conv(6, 5), nn.MaxPool(2), nn.Conv(16, 5), nn.MaxPool(2), nn.Flatten()
    return st.Model(
        nn.Sequential(*features, nn.Dense(120), nn.Dense(84), nn.Dense(10)), (32, 32, 1)
    ).summary()


def test_the_lenet_walk_through(lenet):
    rows = json.loads(json.dumps(lenet.to_dict()))["layers"]
    shapes = [[28, 28, 6], [14, 14, 6], [10, 10, 16], [5, 5, 16], [400], [120], [84], [10]]
    assert [row["shape"] for row in rows] == shapes
    assert [row["weights"] for row in rows] == [150, 0, 2400, 0, 0, 48000, 10080, 840]
    assert [row["biases"] for row in rows] == [6, 0, 16, 0, 0, 120, 84, 10]
    assert [row["receptive_field"] for row in rows] == [[n, n] for n in (5, 6, 14, 16, 32, 32, 32, 32)]
    assert [row["stride"] for row in rows[:5]] == [[1, 1], [2, 2], [2, 2], [4, 4], None]
    assert (rows[0]["dense_weights"], rows[0]["activations"]) == (4_816_896, 4704)
    assert (lenet.parameters, lenet.multiply_adds) == (61_706, 416_520)
    assert lenet.shares["convolutional"] == {"parameters": 2572 / 61_706, "multiply_adds": 357_600 / 416_520}


def test_rendering(lenet):
    assert str(lenet).splitlines()[2].split() == [
        "net[0]", "Conv", "28x28x6", "4,704", "150", "6", "117,600", "5x5", "1x1", "4,816,896"
    ]  # fmt: skip
    page = st.Model(nn.Sequential(**{"<b>": nn.Dense(1)}), (1,)).summary()._repr_html_()
    assert "net.&lt;b&gt;" in page


@pytest.mark.parametrize("size", [8, 200])
def test_a_convolutions_parameters_ignore_the_image_size(size):
    assert st.Model(nn.Conv(7, 5), (size, size, 3)).summary().parameters == (5 * 5 * 3 + 1) * 7


def test_stacked_convolutions():
    rows = (
        st.Model(nn.Sequential(*(nn.Conv(1, 3, padding=1) for _ in range(128))), (8, 8, 1)).summary().layers
    )
    assert [row.receptive_field[0] for row in rows] == [2 * k + 1 for k in range(1, 129)]


def test_frozen_and_shared_weights_count_once_and_statistics_do_not():
    conv = nn.Conv(2, 1)
    model = st.Model(nn.Sequential(conv, conv, nn.BatchNorm()), (3, 2))
    model.until("net[0]").freeze()
    summary = model.summary()
    assert [(row.weights, row.biases) for row in summary.layers] == [(4, 2), (0, 0), (2, 2)]
    assert (summary.parameters, summary.trainable) == (10, 4)


def test_a_gate_from_a_global_pool_sees_everything_and_keeps_its_stride():
    net = nn.Sequential(nn.MaxPool(2), lambda x: x * st.global_avg_pool(x, keepdims=True), nn.Conv(1, 3))
    row = st.Model(net, (20, 30, 1)).summary().layers[-1]
    assert (row.receptive_field, row.stride) == ((20, 30), (2, 2))


def drawn_layer(draw):
    """Its weights are all positive, so that no two paths cancel."""

    def conv(**options):
        return nn.Conv(1, draw.each_axis(1, 2, 3, 4), dilation=draw.each_axis(1, 2), init=1, **options)

    def shifted():
        return conv(padding="same")

    return draw.one(
        conv(stride=draw.each_axis(1, 2)),
        nn.AvgPool(draw.each_axis(2, 3), stride=draw.each_axis(1, 2), padding=1),
        nn.Residual(nn.Sequential(shifted(), nn.BatchNorm(), shifted())),
        nn.Sequential(
            nn.Branches(shifted(), nn.Sequential(lambda x: x[:, 2:], nn.Pad([(0, 2), 0]))),
            nn.Dense(1, init=1),
        ),
        nn.Residual(nn.Sequential(nn.Upsample(2, mode="linear"), shifted(), nn.AvgPool(2))),
        nn.Upsample(draw.each_axis(2, 3)),
        nn.ConvTranspose(1, draw.each_axis(3, 4), stride=2, init=1),
    )


@pytest.mark.parametrize("seed", seeds(4))
def test_receptive_fields_are_where_the_input_gradient_is_not_zero(seed):
    draw = Draw(3 * seed + 1)
    model = st.Model(nn.Sequential(*(drawn_layer(draw) for _ in range(3))), (120, 124, 1))
    row, cells = model.summary().layers[-1], 27  # one sample for each of a diagonal of outputs
    first = [int(n // 2 - min(cells, 1 / step) // 2) for n, step in zip(row.shape, row.stride, strict=False)]
    count = min(cells, max(2, *(int(4 / step) for step in row.stride)))
    picks = np.zeros((count, *row.shape), np.float32)
    picks[range(count), first[0] + np.arange(count), first[1] + np.arange(count)] = 1
    with next(iter(back_ends(winograd="never").values()))():
        gradient = st.compile(lambda x, picks: st.grad((model(x) * picks).sum(), [x])[0])
        seen = gradient(np.ones((count, *model.input_shape)), picks)
    corners = np.array([[cells.min(0), cells.max(0)] for cells in map(np.argwhere, seen[..., 0])])
    assert tuple((corners[:, 1] - corners[:, 0] + 1).max(0)) == row.receptive_field
    for axis, step in enumerate(row.stride):
        if step >= 1 and step == int(step):
            assert abs(corners[0, 0, axis] - row.start[axis] - first[axis] * step) < step
