"""Each rule against eager PyTorch, in values and in gradients, and what the translation must refuse."""

import numpy as np
import pytest

import striate as st

torch = pytest.importorskip("torch", reason='PyTorch is not installed; pip install ".[torch]"')
F = torch.nn.functional


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def written_through_views(x):
    y = x * 2
    earlier = y[:, 1:]
    y[:, 2] = x[:, 0].sin()
    y.permute(0, 2, 3, 1)[..., ::2].mul_(3)
    y.view(len(y), -1).add_(1)
    return y, earlier.clone()


def partly_without_gradients(x):
    with torch.no_grad():
        scale = x.abs().amax((2, 3), keepdim=True)
    doubled = x.detach().clone()
    doubled.data.mul_(2)
    return x / scale, x * x.data, x * doubled


def constant(*shape):
    return torch.from_numpy(np.random.default_rng(2).normal(size=shape).astype(np.float32))


FILTERS, TALL, TRANSPOSED, MATRIX = (
    constant(6, 2, 3, 2),
    constant(3, 4, 4, 3),
    constant(4, 3, 3, 2),
    constant(5, 7),
)


def whole(x):
    """Whole numbers, so that many are equal, with the gradient of `x`."""
    return x.detach().round() + (x - x.detach())


CASES = {
    "activations": lambda x: [
        *(f(4 * x) for f in (F.relu6, F.hardswish, F.hardsigmoid, F.mish, F.selu, F.logsigmoid, F.silu)),
        *(F.elu(x, 0.7), F.celu(x, 0.7), F.softplus(x, 2, 1), F.gelu(x, approximate="tanh"), F.glu(x, 1)),
        *(F.threshold(x, 0.2, 3), F.leaky_relu(x, 0.3), x.softmax(1), x.log_softmax(-1)),
    ],
    "ties": lambda x: [
        x.relu().clamp(min=0) + 0,
        (x - x.detach()).clamp(0, 1),
        F.hardtanh(x - x.detach(), 0, 1),
        *(whole(x).clamp_min(0), whole(x).clamp_max(1), whole(x).clip(1, 0)),
        *(whole(x).clamp_min(whole(x.flip(1))), whole(x).clamp(max=whole(x.flip(1)))),
        # Where the limits are equal, PyTorch 2.13 drops the lower one's gradient.
        whole(x).clamp(whole(x.flip(1)).detach(), whole(x.flip(2))),
    ],
    "arithmetic": lambda x: [
        *(torch.add(x, x.cos(), alpha=3), 2 - x, 2 / (x * x + 1), (x * x + 1).rsqrt(), 2**x, x.sign()),
        *(x.masked_fill(x > 0, 2), torch.where(x < 0, x, 1.0), torch.lerp(x, x * x, 0.3), (x > 0).float()),
    ],
    "reductions": lambda x: [
        *(x.sum((1, 3)), x.mean(-1, keepdim=True), x.var(1), x.std((2, 3), unbiased=False), x.amin(2)),
        *(x.max(1).values, x.norm(dim=1), F.normalize(x), x.cumsum(2), *torch.var_mean(x, 1), x - x.mean(0)),
    ],
    "arrangement": lambda x: [
        *(x.flatten(1), x.view(x.size(0) * 2, -1).sum(1).view(-1, 2), *x.chunk(3, 3), *x.split([1, 3], 1)),
        *(x[:, -1, 1::2, None], x.roll(2, 3).flip(1), x.repeat(1, 2, 1, 1), torch.stack(x.unbind(1), -1)),
        *(x[:, [2, 0]], x.narrow(3, -3, 3), F.channel_shuffle(x, 2), x[:, :1].expand_as(x), x.tril()),
    ],
    "padding": lambda x: [
        F.pad(x, (1, -2, 0, 3), value=0.5),
        *(F.pad(x, (1, 2, 3, 0), mode) for mode in ("reflect", "replicate", "circular")),
    ],
    "convolution": lambda x: [
        F.conv2d(x, FILTERS, None, (2, 1), (1, 2), (1, 2), 2),
        F.conv2d(x, TALL, padding="same"),
        F.conv_transpose2d(x, TRANSPOSED, None, (2, 3), (1, 0), (1, 2), 2, (2, 1)),
    ],
    "pooling": lambda x: [
        *(F.max_pool2d(x, 3, 2, 1, ceil_mode=True), F.avg_pool2d(x, (3, 2), 2, 1, True, False)),
        *(F.adaptive_avg_pool2d(x, (4, 3)), F.adaptive_max_pool2d(x, 2), F.avg_pool1d(x[:, 0], 2)),
        F.pixel_shuffle(x, 2),
    ],
    "resizing": lambda x: [
        *(F.interpolate(x, scale_factor=1.7, mode=mode) for mode in ("nearest", "nearest-exact", "bilinear")),
        *(
            F.interpolate(x, (9, 4), mode="bicubic"),
            F.interpolate(x, (4, 3), mode="bilinear", antialias=True),
        ),
        *(
            F.interpolate(x, scale_factor=1.5, mode="bilinear", align_corners=True),
            F.interpolate(x, (14, 23)),
        ),
        F.grid_sample(x, F.affine_grid(x[:, 0, :2, :3], x.shape, False), align_corners=False),
    ],
    "norms": lambda x: [
        *(F.layer_norm(x, (6, 7)), F.group_norm(x, 2), F.instance_norm(x), F.rms_norm(x, (7,))),
        *(F.batch_norm(x, None, None, training=True), F.local_response_norm(x, 3, alpha=1)),
    ],
    "products": lambda x: [
        *(F.linear(x, MATRIX), x @ x.mT, torch.einsum("bchw,bdhw->bcd", x, x)),
        F.scaled_dot_product_attention(x, x.sin(), x.cos(), is_causal=True, scale=0.3),
    ],
    "in place": written_through_views,
    "no_grad": partly_without_gradients,
}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", CASES)
def test_operators_agree_with_pytorch(name):
    x = constant(5, 4, 6, 7).requires_grad_()
    wanted = CASES[name](x)
    upstreams = [constant(*y.shape) for y in wanted]
    sum((y * upstream).sum() for y, upstream in zip(wanted, upstreams, strict=True)).backward()
    model = st.from_torch(Function(CASES[name]), x[:2])

    @st.compile
    def passes(inputs, weights):
        outputs = model(inputs)
        return outputs, st.grad(sum((y * w).sum() for y, w in zip(outputs, weights, strict=True)), [inputs])

    found, (gradient,) = passes(x.detach().numpy(), [upstream.numpy() for upstream in upstreams])
    for number, (ours, theirs) in enumerate(zip(found, wanted, strict=True)):
        np.testing.assert_allclose(ours, theirs.detach(), rtol=1e-4, atol=1e-4, err_msg=f"output {number}")
    np.testing.assert_allclose(gradient, x.grad, rtol=1e-4, atol=1e-4 * float(x.grad.abs().max()))


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 1

    @staticmethod
    def backward(context, upstream):
        return -upstream


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: torch.fft.rfft(x).abs(), "fft_rfft.default in net: Striate does not have this operator"),
        (lambda x: F.avg_pool2d(x, 2, divisor_override=3), "divisor_override"),
        (lambda x: F.max_pool2d(x, 2, return_indices=True)[1], "no indices"),
        (lambda x: x.double().sin(), "not in torch.float64"),
        (lambda x: x if x.sum() > 0 else -x, "reads the values in a tensor"),
        (lambda x: x[x > 0], "depends on a tensor's values"),
        (lambda x: x / len(x) ** 0.5, "computes with the batch size"),
        (lambda x: setattr(x, "data", x * 2), "assigns to a tensor's .data"),
        (lambda x: x.data.clamp_(0, 1), "cannot write in place through this view"),
        (Reversal.apply, "Reversal: Striate cannot follow the backward pass"),
        (lambda x: x.view(-1, 5), r"Function fails on \(batch, 4, 6, 7\)"),
    ],
)
def test_what_cannot_be_followed_exactly_is_refused(function, message):
    with pytest.raises(st.StriateError, match=message):
        st.from_torch(Function(function), constant(2, 4, 6, 7))
