"""Convolution, pooling and upsampling against JAX, over drawn geometries."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from back_ends import DEVICE, back_ends
from jax import lax
from oracle import Draw, assert_close, check, seeds

import striate as st
from striate.cpu.lower.winograd import Patches

NUMPY_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def channels_last(rank):
    space = "DHW"[-rank:]
    return f"N{space}C", f"{space}IO", f"N{space}C"


def jax_conv(x, w, stride, pairs, dilation, groups):
    layout = channels_last(x.ndim - 2)
    return lax.conv_general_dilated(x, w, stride, pairs, None, dilation, layout, groups)


def draw_geometry(draw):
    size = draw.each_axis(*[(1, 2, 3, 5, 8, 11), (1, 2, 3, 3, 4, 5), (1, 2, 3)][draw.rank - 1])
    stride, dilation = draw.each_axis(1, 1, 2, 3), draw.each_axis(1, 1, 1, 2, 3)
    span = [(taps - 1) * gap + 1 for taps, gap in zip(size, dilation, strict=True)]
    return size, stride, dilation, span


def draw_channels(draw):
    groups = draw.one(1, 1, 1, 2, 3, "depthwise")
    if groups == "depthwise":
        channels = draw.one(3, 16, 21)
        return channels, channels * draw.one(1, 1, 2), channels
    return groups * draw.one(1, 3, 6, 17), groups * draw.one(1, 5, 16, 19), groups


@pytest.mark.parametrize("seed", seeds(16))
def test_conv(seed):
    draw = Draw(seed)
    size, stride, dilation, span = draw_geometry(draw)
    channels, filters, groups = draw_channels(draw)
    space = draw.space([max(n, 3) for n in span])
    padding = draw.one("valid", "same", None, None) or draw.each_axis((0, 1), (2, 0), (1, 1), (1, 2))
    mode = draw.one("zeros", "zeros", *NUMPY_MODES)
    pairs = lax.padtype_to_pads(space, span, stride, padding.upper()) if isinstance(padding, str) else padding
    options = {"stride": stride, "dilation": dilation, "groups": groups}
    check(
        lambda x, w: st.conv(x, w, padding=padding, padding_mode=mode, **options),
        lambda x, w: jax_conv(
            jnp.pad(x, [(0, 0), *pairs, (0, 0)], NUMPY_MODES[mode]), w, pairs="VALID", **options
        ),
        draw.normal(draw.batch, *space, channels),
        draw.normal(*size, channels // groups, filters),
    )


@pytest.mark.parametrize("seed", seeds(4))
def test_conv_by_winograd(seed):
    draw = Draw(seed)
    size, pairs, ones = draw.each_axis(3, 3, 3, 5), draw.each_axis((1, 1), (0, 0), (2, 1)), (1,) * draw.rank
    x = draw.normal(draw.batch, *draw.space(size), draw.one(16, 20, 32))
    check(
        lambda x, w: st.conv(x, w, padding=pairs),
        lambda x, w: jax_conv(x, w, ones, pairs, ones, 1),
        x,
        draw.normal(*size, x.shape[-1], draw.one(16, 24, 37)),
        winograd="always",
    )


@pytest.mark.parametrize("seed", seeds(3))
def test_wide_conv_by_winograd_goes_panel_by_panel(seed, monkeypatch):
    """Many filters on few positions, as late in a ResNet. Constant weights take a path of their own."""
    divisions, divide = [], Patches.divide

    def noting(patches, slices, **options):
        divisions.append(divide(patches, slices, **options))
        return divisions[-1]

    monkeypatch.setattr(Patches, "divide", noting)
    draw = Draw(seed)
    size, pairs, ones = draw.each_axis(3), draw.each_axis((1, 1), (2, 1)), (1,) * draw.rank
    x = draw.normal(draw.one(1, 2, 3), *draw.each_axis(2, 3, 5), draw.one(128, 133))
    w = draw.normal(*size, x.shape[-1], draw.one(128, 150, 270))
    theirs = partial(jax_conv, stride=ones, pairs=pairs, dilation=ones, groups=1)
    check(lambda x, w: st.conv(x, w, padding=pairs), theirs, x, w, winograd="always")
    for name, selected in back_ends("always").items():
        with selected():
            actual = st.compile(lambda x: st.relu(st.conv(x, w, padding=pairs)))(x)
        assert_close(actual, np.maximum(theirs(x, w), 0), name)
    # The forward pass twice and the weight gradient; an input gradient may scatter, which takes no panels.
    by_panel = [division for division in divisions if division.by_panel and len(division.panels) > 1]
    assert DEVICE != "cpu" or len(by_panel) >= 3 * (len(back_ends()) - 1)


@pytest.mark.parametrize("seed", seeds(4))
def test_causal_conv(seed):
    draw = Draw(seed)
    size, stride, dilation, span = draw_geometry(draw)
    space, mode = draw.space(), ("zeros", "replicate")[seed % 2]
    pairs = [(span[0] - 1, 0), *lax.padtype_to_pads(space, span, stride, "SAME")[1:]]
    options = {"stride": stride, "dilation": dilation, "groups": 1}

    def theirs(x, w):
        return jax_conv(jnp.pad(x, [(0, 0), *pairs, (0, 0)], NUMPY_MODES[mode]), w, pairs="VALID", **options)

    x, w = draw.normal(draw.batch, *space, 5), draw.normal(*size, 5, 19)
    check(lambda x, w: st.conv(x, w, padding="causal", padding_mode=mode, **options), theirs, x, w)


@pytest.mark.parametrize("seed", seeds(6))
def test_conv_transpose(seed):
    draw = Draw(seed)
    size, stride, dilation, span = draw_geometry(draw)
    channels, filters, groups = draw_channels(draw)
    pairs, extra = draw.each_axis((0, 0), (1, 0), (1, 1)), draw.each_axis(0, 0, 1, 3)

    def theirs(x, w):
        """Spread the input out, and convolve with the window mirrored and each group's channels swapped."""
        swapped = w.reshape(*size, filters // groups, groups, channels // groups).swapaxes(-1, -3)
        mirrored = jnp.flip(swapped.reshape(*size, channels // groups, filters), range(draw.rank))
        edges = [(n - 1 - a, n - 1 - b + more) for n, (a, b), more in zip(span, pairs, extra, strict=True)]
        layout = channels_last(draw.rank)
        return lax.conv_general_dilated(
            x, mirrored, (1,) * draw.rank, edges, stride, dilation, layout, groups
        )

    options = {"stride": stride, "padding": pairs, "output_padding": extra, "dilation": dilation}
    check(
        lambda x, w: st.conv_transpose(x, w, groups=groups, **options),
        theirs,
        draw.normal(draw.batch, *(n // 2 for n in draw.space(6)), channels),
        draw.normal(*size, filters // groups, channels),
    )


def test_same_padding_makes_conv_transpose_the_transpose_of_conv():
    draw, options = Draw(1), {"stride": (2, 3), "padding": "same"}

    def theirs(y, w):
        _, pull_back = jax.vjp(lambda x: jax_conv(x, w, (2, 3), "SAME", (1, 1), 1), jnp.zeros((3, 8, 15, 2)))
        return pull_back(y)[0]

    check(
        lambda y, w: st.conv_transpose(y, w, **options),
        theirs,
        draw.normal(3, 4, 5, 6),
        draw.normal(5, 2, 2, 6),
    )


def draw_pool(draw):
    """An input, the options, and a function that stacks the taps of every window as PyTorch lays them out."""
    size, stride = draw.each_axis(1, 2, 2, 3, 3, 4), draw.each_axis(1, 2, 2, 3)
    padding, ceil_mode = [draw.one(0, n // 2) for n in size], draw.one(False, True)
    x = draw.samples(size)
    outputs = []
    for n, taps, step, margin in zip(x.shape[1:-1], size, stride, padding, strict=True):
        count = (math.ceil if ceil_mode else math.floor)((n + 2 * margin - taps) / step) + 1
        outputs.append(count - ((count - 1) * step >= n + margin))

    def windows(x, fill, beyond):
        x = jnp.pad(x, [(0, 0), *((n, n) for n in padding), (0, 0)], constant_values=fill)
        x = jnp.pad(x, [(0, 0), *((0, n) for n in stride), (0, 0)], constant_values=beyond)
        cells = np.indices(size).reshape(draw.rank, -1, *(1,) * draw.rank)
        cells = (
            cells
            + np.stack([at * step for at, step in zip(np.indices(outputs), stride, strict=True)])[:, None]
        )
        return x[:, *cells]

    return x, {"size": size, "stride": stride, "padding": padding, "ceil_mode": ceil_mode}, windows


@pytest.mark.parametrize("seed", seeds(6))
def test_max_pool(seed):
    x, options, windows = draw_pool(Draw(seed))

    def theirs(x):
        taps = windows(x, -np.inf, -np.inf)
        return jnp.take_along_axis(taps, taps.argmax(1, keepdims=True), 1)[:, 0]

    check(lambda x: st.max_pool(x, **options), theirs, x.round(1))  # rounded, so that there are ties


@pytest.mark.parametrize("seed", seeds(4))
def test_avg_pool(seed):
    draw = Draw(seed)
    (x, options, windows), counted = draw_pool(draw), draw.one(False, True)
    check(
        lambda x: st.avg_pool(x, count_include_pad=counted, **options),
        lambda x: windows(x, 0, 0).sum(1) / windows(jnp.ones_like(x), float(counted), 0).sum(1),
        x,
    )


@pytest.mark.parametrize("seed", seeds(3))
def test_global_pools(seed):
    x = Draw(seed).samples()
    space = tuple(range(1, x.ndim - 1))
    check(
        lambda x: st.concatenate([st.global_avg_pool(x), st.global_max_pool(x)], -1),
        lambda x: jnp.concatenate([x.mean(space), x.max(space)], -1),
        x,
    )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("seed", seeds(3))
def test_upsample(seed, mode):
    draw = Draw(seed)
    x, scale = draw.samples(), draw.each_axis(1, 2, 2, 3, 4)
    shape = np.multiply(x.shape, (1, *scale, 1)).tolist()
    check(lambda x: st.upsample(x, scale, mode=mode), lambda x: jax.image.resize(x, shape, mode), x)


@pytest.mark.parametrize("seed", seeds(4))
def test_pad(seed):
    draw = Draw(seed)
    x, mode = draw.samples(3), list(NUMPY_MODES.values())[(seed // 4 + seed) % 4]
    widths = [(0, 0), *draw.each_axis((0, 2), (2, 1), (1, 0)), (0, 1) if x.shape[-1] > 1 else (0, 0)]
    options = {"constant_values": 2.5} if mode == "constant" else {}
    check(lambda x: st.pad(x, widths, mode, **options), lambda x: jnp.pad(x, widths, mode, **options), x)
