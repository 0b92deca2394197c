import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import striate as st
from striate import explain, nn, zoo

SHAPES = [(23, 2), (11, 14, 3), (6, 9, 7, 2)]


def small_model(shape):
    net = nn.Sequential(
        nn.Conv(5, 3, stride=2, padding=1), nn.Tanh(), nn.Conv(6, 2), nn.ReLU(),
        nn.Dropout(0.5), nn.Flatten(), nn.Dense(7), nn.Tanh(), nn.Dense(4),
    )  # fmt: skip
    return st.Model(net, shape, seed=3)


def jax_stages(model):
    """`small_model` in three parts: to net[1], to net[3] and to the logits."""
    w = [jnp.asarray(variable.numpy(), jnp.float64) for variable in model.parameters]
    rank = w[0].ndim - 2
    axes = "DHW"[-rank:]

    def conv(x, weights, stride, padding):
        layout = f"N{axes}C", f"{axes}IO", f"N{axes}C"
        return jax.lax.conv_general_dilated(x, weights, (stride,) * rank, padding, dimension_numbers=layout)

    return (
        lambda x: jnp.tanh(conv(x, w[0], 2, [(1, 1)] * rank) + w[1]),
        lambda x: jax.nn.relu(conv(x, w[2], 1, "VALID") + w[3]),
        lambda x: jnp.tanh(x.reshape(len(x), -1) @ w[4] + w[5]) @ w[6] + w[7],
    )


def jax_gradient(logits_of, x, targets):
    return np.asarray(jax.jit(jax.grad(lambda x: logits_of(x)[np.arange(len(x)), targets].sum()))(x))


def cam(maps, gradient):
    importance = gradient.mean(tuple(range(1, gradient.ndim - 1)), keepdims=True)
    return np.maximum((np.asarray(maps) * importance).sum(-1), 0)


def assert_close(actual, expected):
    assert expected.max() > 0
    np.testing.assert_allclose(actual, expected, atol=2e-5 * expected.max())


@pytest.mark.parametrize("shape", SHAPES)
def test_saliency_and_grad_cam_match_jax(shape):
    model, random = small_model(shape), np.random.default_rng(0)
    x, targets = np.float64(random.normal(size=(11, *shape)).astype(np.float32)), random.integers(4, size=11)
    with jax.enable_x64(True):
        first, second, head = jax_stages(model)
        early = first(x)
        late = second(early)
        predicted = np.asarray(head(late)).argmax(-1)
        for target, classes in (None, predicted), (targets, targets):
            gradient = jax_gradient(lambda x: head(second(first(x))), x, classes)
            assert_close(explain.saliency(model, x, target=target), np.abs(gradient).max(-1))
        expected = cam(late, jax_gradient(head, late, targets))
        assert_close(explain.grad_cam(model, x, target=targets, resize=False), expected)
        expected = cam(early, jax_gradient(lambda x: head(second(x)), early, np.full(11, 2)))
        assert_close(explain.grad_cam(model, x, target=2, layer="net[1]", resize=False), expected)


def planted(random, shape, count, side):
    """Noise, and in every second sample a bright patch; and where the patches are."""
    samples, inside = random.normal(0, 0.1, (count, *shape)), np.zeros((count, *shape[:-1]), bool)
    for mask in inside[1::2]:
        mask[tuple(slice(at, at + side) for at in random.integers(np.subtract(mask.shape, side - 1)))] = True
    return samples + inside[..., None], np.arange(count) % 2, inside


@pytest.mark.parametrize(("shape", "side"), [((64, 2), 6), ((18, 22, 1), 5), ((10, 12, 14, 1), 4)])
def test_both_find_a_planted_patch(shape, side):
    random = np.random.default_rng(0)
    net = nn.Sequential(nn.Conv(8, 3), nn.ReLU(), nn.GlobalAvgPool(), nn.Dense(2))
    model = st.Model(net, shape)
    model.parameters[1].assign(np.full(8, -0.5))  # so that the noise alone excites little
    optimizer = st.Adam(model.parameters, 0.03)

    @st.compile
    def step(x, y):
        optimizer.minimize(st.cross_entropy(model(x), y))

    for _ in range(100):
        step(*planted(random, shape, 16, side)[:2])
    samples, _, inside = (array[1::2] for array in planted(random, shape, 16, side))
    for method in explain.saliency, explain.grad_cam:
        heat = method(model, samples)
        assert heat.shape == inside.shape
        assert inside.reshape(8, -1)[np.arange(8), heat.reshape(8, -1).argmax(-1)].all()


class Gate(nn.Layer):
    def forward(self, x):
        return st.sigmoid(x.mean((1, 2), keepdims=True)) * x


class ChannelsLast(nn.Layer):
    def forward(self, x):
        return x.transpose(0, 2, 3, 1)


def blur(size, **options):
    return zoo.FixedConv(zoo.gaussian(size), **options)


@pytest.mark.parametrize(
    "layers",
    [
        [blur(9), blur(3, stride=2)],
        [blur(3, padding=((0, 2), (2, 0)), padding_mode="reflect"), nn.AvgPool(3, stride=2), blur(3)],
        [blur(5, stride=2), Gate(), nn.Residual(blur(3, padding=1))],
        [nn.AvgPool(3, stride=2), nn.Upsample(2, mode="linear"), blur(3)],
    ],
)
def test_grad_cam_is_centred_on_its_cause(layers):
    image = np.zeros((1, 30, 37, 1))
    image[0, 13, 21] = 1
    (heat,) = explain.grad_cam(st.Model(nn.Sequential(*layers, nn.GlobalAvgPool()), (30, 37, 1)), image)
    centre = [(heat * position).sum() / heat.sum() for position in np.indices(heat.shape)]
    assert centre == pytest.approx([13, 21], abs=0.05)


def test_grad_cam_of_a_padded_network_is_resized_bilinearly():
    net = nn.Sequential(blur(3, stride=2, padding=1), blur(3, stride=2, padding=1), nn.GlobalAvgPool())
    model, x = st.Model(net, (12, 20, 1)), np.random.default_rng(0).random((1, 12, 20, 1))
    expected = jax.image.resize(explain.grad_cam(model, x, resize=False), (1, 12, 20), "linear")
    assert_close(explain.grad_cam(model, x), np.asarray(expected))


def test_a_model_that_takes_channels_first_is_explained_alike():
    model = small_model((11, 14, 3))
    wrapped = st.Model(nn.Sequential(ChannelsLast(), model), (3, 11, 14))
    x = np.random.default_rng(0).normal(size=(1, 11, 14, 3))
    for method in explain.saliency, explain.grad_cam:
        assert_close(method(wrapped, x.transpose(0, 3, 1, 2)), method(model, x))


def test_the_default_layer_comes_before_the_last_pool_and_the_flatten():
    net = nn.Sequential(nn.Conv(4, 1), nn.ReLU(), nn.MaxPool(2), nn.Flatten(channels_first=True), nn.Dense(2))
    model, x = st.Model(net, (4, 4, 1)), np.random.default_rng(0).normal(size=(1, 4, 4, 1))
    assert_close(explain.grad_cam(model, x), explain.grad_cam(model, x, layer="net[1]"))


def test_an_output_with_space_is_summed_over_it():
    model = st.Model(nn.Conv(2, 1, bias=False, init=[[[3, -5]]]), (6, 1))
    assert explain.saliency(model, np.ones((1, 6, 1)), target=1).tolist() == [[5] * 6]


def test_explaining_follows_the_weights_changes_none_and_holds_no_model():
    net = nn.Sequential(nn.Conv(1, 1, init=2), nn.BatchNorm(eps=1e-12), nn.GlobalAvgPool())
    model, x = st.Model(net, (4, 1)), np.arange(4).reshape(1, 4, 1)
    before = {path: variable.numpy() for path, variable in model.variables.items()}
    assert explain.saliency(model, x) == pytest.approx(2 / 4)
    assert all((model.variables[path].numpy() == value).all() for path, value in before.items())
    model.parameters[0].assign([[[8]]])
    assert explain.saliency(model, x) == pytest.approx(8 / 4)
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


class Doubled(nn.Layer):
    def forward(self, x):
        return st.conv(x, 2 * self.parameter("half", (3, 1, 4)))


def test_filters_are_the_weights_that_each_convolution_uses():
    model = st.Model(nn.Sequential(Doubled(), nn.Conv(2, 2), nn.Flatten(), nn.Dense(2)), (8, 1))
    found = explain.filters(model)
    assert list(found) == ["net[0]", "net[1]"]
    assert (found["net[0]"] == 2 * model.parameters[0].numpy()).all()
    assert (found["net[1]"] == model.parameters[1].numpy()).all()


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [
        (2, {"target": 4}, "target 4 is out of range.*0 to 3"),
        (2, {"target": [0, -1]}, "target -1 is out of range"),
        (2, {"target": "cat"}, "must be a class number"),
        (2, {"target": [0, 1, 2]}, "each of the 2 samples"),
        (2, {"layer": "net[99]"}, "no layer 'net.99.'"),
        (2, {"layer": "net[6]"}, r"needs feature maps.*\(batch, 7\)"),
        (0, {}, "no samples"),
    ],
)
def test_mistakes_are_named(count, options, message):
    with pytest.raises(st.StriateError, match=message):
        explain.grad_cam(small_model((23, 2)), np.zeros((count, 23, 2)), **options)


def test_a_wrong_shape_and_a_network_without_maps_are_named():
    model = st.Model(zoo.mlp((8, 1), 2), (8, 1))
    with pytest.raises(st.ShapeError, match=r"pass x\[None\]"):
        explain.saliency(model, np.zeros((8, 1)))
    with pytest.raises(st.StriateError, match="needs a convolution"):
        explain.grad_cam(model, np.zeros((1, 8, 1)))
