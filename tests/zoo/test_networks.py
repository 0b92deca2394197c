import numpy as np
import pytest

import striate as st
from striate import zoo

ONE_RANK = "neocognitron airbench airbench-wide conv3d derivatives waveform filterbank logmel"
ANY_RANK = sorted(set(zoo.NETWORKS) - set(ONE_RANK.split()))


def model_of(name, shape, classes=10):
    return st.Model(zoo.network(name, shape, classes), shape)


def parameter_count(model):
    return sum(variable.size for variable in model.parameters)


def test_lenet5_is_the_textbook_network():
    summary = model_of("lenet5", (32, 32, 1)).summary()
    rows = [row for row in summary.layers if row.kind != "ReLU"]
    shapes = [(28, 28, 6), (14, 14, 6), (10, 10, 16), (5, 5, 16), (400,), (120,), (84,), (10,)]
    assert [row.shape for row in rows] == shapes
    assert [row.weights for row in rows if row.weights] == [150, 2_400, 48_000, 10_080, 840]
    assert [row.receptive_field for row in rows[:4]] == [(5, 5), (6, 6), (14, 14), (16, 16)]
    assert summary.parameters == 61_706
    assert rows[0].dense_weights == 1_024 * 4_704 == 4_816_896


@pytest.mark.parametrize(
    ("name", "shape", "classes", "count"),
    [
        ("lenet5", (28, 28, 1), 10, 61_706),
        ("lenet5", (32, 32, 3), 10, 62_006),
        ("lenet5-classic", (32, 32, 1), 10, 61_706),
        ("resnet20", (32, 32, 3), 10, 272_474),
        ("resnet18", (224, 224, 3), 1000, 11_689_512),
        ("resnet50", (224, 224, 3), 1000, 25_557_032),
    ],
)
def test_parameter_counts(name, shape, classes, count):
    assert parameter_count(model_of(name, shape, classes)) == count


def test_lenet5_pads_a_small_image_with_zeros():
    images = np.random.default_rng(0).normal(size=(2, 28, 27, 1))
    padded = np.pad(images, [(0, 0), (2, 2), (2, 3), (0, 0)])
    expected = model_of("lenet5", (32, 32, 1))(padded)
    np.testing.assert_allclose(model_of("lenet5", (28, 27, 1))(images), expected, atol=1e-5)


def test_classic_lenet5_has_tanh_and_average_pooling():
    kinds = {row.kind for row in model_of("lenet5-classic", (32, 32, 1)).summary().layers}
    assert kinds == {"Conv", "Tanh", "AvgPool", "Flatten", "Dense"}


@pytest.mark.parametrize("name", sorted(set(ANY_RANK) - {"resnet18", "resnet50"}))
@pytest.mark.parametrize("shape", [(1, 1), (427, 6), (1, 1, 1), (5, 61, 3), (3, 33, 20, 2)])
def test_networks_take_any_size_rank_and_channels(name, shape):
    assert model_of(name, shape, 7).output_shape == (7,)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("resnet18", (24, 2)),
        ("resnet50", (5, 61, 1)),
        ("neocognitron", (1, 1, 1)),
        ("neocognitron", (45, 130, 3)),
        ("conv3d", (1, 1, 1, 1)),
        ("conv3d", (4, 48, 64, 3)),
    ],
)
def test_the_other_networks_take_odd_inputs(name, shape):
    assert model_of(name, shape, 7).output_shape == (7,)


@pytest.mark.parametrize("name", ["convnet", "inception", "neocognitron"])
def test_a_large_image_does_not_swell_the_weights(name):
    assert parameter_count(model_of(name, (512, 512, 3))) < 3_000_000


def test_only_the_read_out_of_the_neocognitron_learns():
    model = model_of("neocognitron", (28, 28, 1))
    assert [variable.ndim for variable in model.parameters] == [2, 1]
    assert len(model.weights) == 4


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("mlp", (8, 8, 1)),
        ("neocognitron", (8, 8, 1)),
        ("convnet", (8, 8, 1)),
        ("inception", (8, 1)),
        ("conv3d", (8, 4, 4, 1)),
    ],
)
def test_networks_learn(name, shape):
    random, labels = np.random.default_rng(0), np.arange(16) % 2
    samples = random.normal(size=(16, *shape))
    samples[labels == 1, ::2] += 2
    model = model_of(name, shape, 2)
    optimizer = st.Adam(model.parameters, 3e-3)

    @st.compile
    def step(x, y):
        loss = st.cross_entropy(model(x, training=True), y)
        optimizer.minimize(loss)
        return loss

    losses = [step(samples, labels) for _ in range(40)]
    assert losses[-1] < losses[0] / 4


def test_every_network_has_a_usual_input():
    assert {len(zoo.usual_input(name)) for name in ("fcn", "lenet5", "conv3d")} == {2, 3, 4}
    assert all(zoo.network(name, zoo.usual_input(name), 10) for name in zoo.NETWORKS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("lenet", (32, 32, 1), 10), "no network named 'lenet'.*lenet5"),
        (("conv3d", (32, 32, 1), 10), r"conv3d takes .* not \(32, 32, 1\)"),
        (("neocognitron", (32, 1), 10), "neocognitron takes .*height, width"),
        (("convnet", (784,), 10), "1 to 3 axes of space"),
        (("convnet", (0, 8, 1), 10), "1 to 3 axes of space"),
        (("convnet", (8, 8, 1), 0), "at least one class"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(st.StriateError, match=message):
        zoo.network(*arguments)


@pytest.mark.parametrize("name", ["derivatives", "waveform"])
@pytest.mark.parametrize("shape", [(1, 1), (7, 3), (160_001, 2)])
def test_signal_networks_take_any_length(name, shape):
    assert st.Model(zoo.network(name, shape, 2), shape).output_shape == (2,)


def test_a_backbone_can_be_cut_after_each_stage():
    model = st.Model(zoo.network("resnet18", (64, 64, 3), 2), (64, 64, 3))
    shapes = [model.until(path).output_shape for path in zoo.stages(model)]
    assert shapes == [(32, 32, 64), (16, 16, 64), (8, 8, 128), (4, 4, 256), (2, 2, 512)]
