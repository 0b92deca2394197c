"""Every public function and layer goes out to ONNX and comes back, at any size, and then trains."""

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import striate as st
from striate import functional, nn

BUILT, OTHER = (6, 8, 4), (10, 6, 4)


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def labels(x):
    return st.argmax(x, -1)


def matrices(x):
    return x.mean((1, 2))[:, None, :3] * np.float32([[0.3], [0.2]]) + np.eye(2, 3, dtype=np.float32)


def rows(x):
    return x.reshape(x.shape[0], -1, x.shape[-1])


def each_loss(name, targets):
    return lambda x: getattr(st, name)(x, targets(x), reduction="none")


OF_X_ALONE = (
    "ceil cos elu erf exp floor gelu global_avg_pool global_max_pool glu hard_sigmoid hard_swish "
    "instance_norm isfinite isinf isnan layer_norm leaky_relu log_sigmoid log_softmax mish normalize "
    "relu relu6 round sigmoid sign silu sin softmax softplus tanh trunc upsample "
    "all_sum"
)
ALONG_AN_AXIS = (
    "argmax argmin argsort cumsum diff expand_dims flip logsumexp max mean min norm sort std sum var"
)
WINDOW = np.linspace(-1, 1, 3 * 3 * 4 * 4, dtype=np.float32).reshape(3, 3, 4, 4)

FUNCTIONS = {
    **{name: getattr(st, name) for name in OF_X_ALONE.split()},
    **{name: lambda x, name=name: getattr(st, name)(x, axis=1) for name in ALONG_AN_AXIS.split()},
    **{name: lambda x, name=name: getattr(st, name)(x * x + 1) for name in ("log", "log1p", "sqrt")},
    **{name: each_loss(name, labels) for name in ("cross_entropy", "focal_loss")},
    **{name: each_loss(name, st.sigmoid) for name in ("binary_cross_entropy", "binary_focal_loss")},
    **{name: each_loss(name, st.sin) for name in ("huber_loss", "mean_absolute_error", "mean_squared_error")},
    "adaptive_avg_pool": lambda x: st.adaptive_avg_pool(x, (4, 1)),
    "adaptive_max_pool": lambda x: st.adaptive_max_pool(x, (4, 3)),
    "all": lambda x: st.all(x > -1, 1),
    "any": lambda x: st.any(x > 1, 2),
    "arange": lambda x: x * st.arange(1, x.shape[2] + 1)[:, None],
    "attention": lambda x: st.attention(x, x * 2, x, x[..., :1] > 0, causal=True),
    "avg_pool": lambda x: st.avg_pool(x, 2),
    "binary_dice_loss": lambda x: st.binary_dice_loss(x, st.sigmoid(x)),
    "broadcast_to": lambda x: st.broadcast_to(x[:, :1], x.shape),
    "clip": lambda x: st.clip(x, -0.5, 0.5),
    "concatenate": lambda x: st.concatenate([x, -x], 2),
    "conv": lambda x: st.conv(x, WINDOW, padding="same", stride=2),
    "conv_transpose": lambda x: st.conv_transpose(x, WINDOW, stride=2),
    "custom_gradient": st.custom_gradient(lambda upstream, result, x: upstream * 2)(lambda x: x * 2),
    "dice_loss": lambda x: st.dice_loss(x, labels(x)),
    "dynamic_slice": lambda x: st.dynamic_slice(x, labels(x[:, 0, 0]), 2, 1),
    "einsum": lambda x: st.einsum("bhwc,bhwd->bcd", x, x),
    "full": lambda x: st.full(x.shape[:-1], 2.0) + x[..., 0],
    "full_like": lambda x: st.full_like(x, 3) * x,
    "group_norm": lambda x: st.group_norm(x, 2),
    "matmul": lambda x: st.matmul(x, st.swapaxes(x, 2, 3)),
    "max_pool": lambda x: st.max_pool(x, 2),
    "maximum": lambda x: st.maximum(x, x[:, ::-1]),
    "minimum": lambda x: st.minimum(x, 0),
    "moveaxis": lambda x: st.moveaxis(x, 1, -1),
    "multi_head_attention": lambda x: st.multi_head_attention(x, x, x, 2),
    "one_hot": lambda x: st.one_hot(labels(x), 4),
    "ones": lambda x: st.ones(x.shape) + x,
    "ones_like": lambda x: st.ones_like(x) + x,
    "pad": lambda x: st.pad(x, [(0, 0), (1, 2), (0, 1), (0, 0)], "reflect"),
    "pixel_shuffle": lambda x: st.pixel_shuffle(x, 2),
    "pixel_unshuffle": lambda x: st.pixel_unshuffle(x, 2),
    "repeat": lambda x: st.repeat(x, 2, 1),
    "reshape": lambda x: st.reshape(x, (x.shape[0], -1, 2)),
    "resize": lambda x: st.resize(x, (5, 7), "cubic", antialias=True),
    "roll": lambda x: st.roll(x, (1, -2), (1, 2)),
    "sample_at": lambda x: st.sample_at(x, x[..., :2] * 3 + 2, outside="edge"),
    "spectrogram": lambda x: st.spectrogram(rows(x), 8),
    "split": lambda x: st.split(x, 2, 1)[1],
    "squeeze": lambda x: st.squeeze(x[:, :1], 1),
    "stack": lambda x: st.stack([x, -x], 1),
    "stop_gradient": lambda x: x * st.stop_gradient(st.sign(x)),  # ONNX has no way to stop one
    "swapaxes": lambda x: st.swapaxes(x, 1, 2),
    "take": lambda x: st.take(x, np.array([[2, -1], [0, 0]]), 2),
    "take_along_axis": lambda x: st.take_along_axis(x, labels(x)[..., None], -1),
    "tan": lambda x: st.tan(st.tanh(x)),
    "tile": lambda x: st.tile(x, (2, 1, 3)),
    "top_k": lambda x: sum(st.top_k(x, 3, 2)),
    "transpose": lambda x: st.transpose(x, (0, 3, 1, 2)),
    "tril": lambda x: st.tril(x, -1),
    "triu": lambda x: st.triu(x, 1),
    "warp": lambda x: st.warp(x, matrices(x)),
    "where": lambda x: st.where(x > 0, x, 0.1),
    "zeros": lambda x: st.concatenate([st.zeros(x.shape), x], -1),
    "zeros_like": lambda x: st.zeros_like(x) - x,
}
OF_NO_OPTIONS = (
    "BatchNorm Dropout ELU Flatten GELU GlobalAvgPool GlobalMaxPool HardSigmoid HardSwish InstanceNorm "
    "LayerNorm LeakyReLU Mish ReLU ReLU6 SiLU Sigmoid Softmax Softplus Tanh"
)
OF_ONE_NUMBER = (
    "AdaptiveAvgPool AdaptiveMaxPool Attention AvgPool Dense GroupNorm MaxPool Pad PixelShuffle "
    "PixelUnshuffle Resize"
)
LAYERS = {
    **{name: getattr(nn, name)() for name in OF_NO_OPTIONS.split()},
    **{name: getattr(nn, name)(2) for name in OF_ONE_NUMBER.split()},
    "Branches": nn.Branches(nn.ReLU(), nn.Dense(1)),
    "Conv": nn.Conv(2, 3, padding="causal"),
    "ConvTranspose": nn.ConvTranspose(2, 3, stride=2),
    "Embedding": nn.Sequential(labels, nn.Embedding(4, 3)),
    "Lambda": nn.Lambda(abs),
    "Reshape": nn.Reshape((-1, 2)),
    "Residual": nn.Residual(nn.Dense(4)),
    "Sequential": nn.Sequential(nn.Dense(2), nn.Tanh()),
    "Spectrogram": nn.Sequential(rows, nn.Spectrogram(8)),
    "Upsample": nn.Upsample(3, mode="linear"),
}
OTHERS = {
    "operators": lambda x: x // 0.3 + x % 0.3 + abs(x) ** x,
    "bits": lambda x: ((labels(x) - 2 << 3) >> 1 ^ ~labels(x) | 8) & 13,
    "index by two arrays": lambda x: x[:, np.array([0, -1, 2]), np.array([[1], [-2]])],
    "nearest": lambda x: st.resize(labels(x)[..., None], (4, 4), "nearest"),
    "warp a mask": lambda x: st.warp(x, np.float32([[1, 0, 0.5], [0, 1, -1.5]]), mode="nearest"),
    "warp a signal": lambda x: st.warp(rows(x), np.float32([[0.7, 2]])),
    "warp a volume": lambda x: st.warp(x[..., None], np.eye(3, 4, dtype=np.float32) * 0.9),
    "print": lambda x: (st.print("peak", x.max()), x)[1],
}
DRAWS = {
    "bernoulli": (lambda x: st.random.bernoulli(0.2, x.shape), 0.2, 0.4),
    "integers": (lambda x: st.random.integers(2, 4, (x.shape[0], 500)), 2.5, 0.5),
    "normal": (lambda x: st.random.normal(x.shape, mean=1, std=2), 1, 2),
    "permutation": (lambda x: x[:, :1, 0, 0] * 0 + (st.random.permutation(500) < 250), 0.5, 0.5),
    "uniform": (lambda x: st.random.uniform(x.shape, low=-1, high=2), 0.5, 0.75**0.5),
}


def test_nothing_public_is_left_out():
    layers = {
        name
        for name in nn.__all__
        if isinstance(kind := getattr(nn, name), type) and issubclass(kind, nn.Layer)
    }
    assert set(FUNCTIONS) == set(functional.__all__)
    assert set(LAYERS) == layers - {"Layer", "Model"}
    assert set(DRAWS) == set(st.random.__all__) - {"Generator", "seed"}


def exported(net, path):
    model = st.Model(nn.Sequential(nn.Dense(4), net, lambda y: y.astype(float)), BUILT)
    st.interop.to_onnx(model, path)
    onnx.checker.check_model(path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return model, lambda x: session.run(None, {"samples": x})[0]


def output_and_gradients(model, x):
    def run(x):
        y = model(x, training=False)
        return y, st.grad(st.sin(y).sum() + 0 * model.parameters[0].sum(), model.parameters)

    y, gradients = st.compile(run)(x)
    return y, np.sort(np.concatenate([gradient.ravel() for gradient in gradients]))  # layouts may differ


@pytest.mark.parametrize("name", [*FUNCTIONS, *LAYERS, *OTHERS])
def test_both_ways_at_another_size(name, tmp_path):
    model, run = exported((FUNCTIONS | LAYERS | OTHERS)[name], tmp_path / "model.onnx")
    x = normal(2, *OTHER)
    expected, gradients = output_and_gradients(model, x)
    assert_allclose(run(x), expected, rtol=1e-4, atol=1e-4)
    result, imported_gradients = output_and_gradients(st.from_onnx(tmp_path / "model.onnx"), x)
    assert_allclose(result, expected, rtol=1e-4, atol=1e-4)
    assert_allclose(imported_gradients, gradients, rtol=1e-3, atol=1e-3 * max(1, abs(gradients).max()))


@pytest.mark.parametrize("name", DRAWS)
def test_draws_stay_random_both_ways(name, tmp_path):
    draw, mean, deviation = DRAWS[name]
    _, run = exported(draw, tmp_path / "model.onnx")
    for sample in run, st.from_onnx(tmp_path / "model.onnx"):
        first, second = sample(normal(16, *OTHER)), sample(normal(16, *OTHER))
        assert not np.array_equal(first, second)
        assert_allclose([first.mean(), first.std()], [mean, deviation], atol=0.1 * deviation)


@pytest.mark.parametrize(
    ("name", "operator"),
    [
        ("Attention", "Softmax"), ("Embedding", "Gather"), ("GroupNorm", "InstanceNormalization"),
        ("LayerNorm", "LayerNormalization"), ("Upsample", "Resize"), ("cumsum", "CumSum"),
        ("resize", "Resize"), ("take_along_axis", "GatherElements"), ("top_k", "TopK"), ("tril", "Trilu"),
        ("warp", "GridSample"),
    ],
)  # fmt: skip
def test_a_model_of_one_size_has_the_usual_operators_too(name, operator, tmp_path):
    model = st.Model(nn.Sequential((FUNCTIONS | LAYERS)[name], nn.Flatten(), nn.Dense(1)), BUILT)
    st.interop.to_onnx(
        model, tmp_path / "model.onnx", preprocessing=st.data.Preprocessing(BUILT, units="raw")
    )
    assert operator in {node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node[-12:]}
