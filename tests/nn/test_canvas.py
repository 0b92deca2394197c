"""Pictures of many sizes share a few programs, and get the answers that programs of their own would give."""

import random

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import normal
from sized_networks import FOLLOWED

import striate as st
from striate import nn
from striate.nn.canvas import choice
from striate.program import compiled


@pytest.fixture
def programs(monkeypatch):
    """The input shape of each program that is built."""
    shapes, build = [], compiled.Program

    def noting(function, structure, arrays, **options):
        shapes.append(arrays[0].shape[1:])
        return build(function, structure, arrays, **options)

    monkeypatch.setattr(compiled, "Program", noting)
    return shapes


def with_biases(net, shape):
    """A bias makes the cells outside the picture differ from its padding."""
    model = st.Model(net, shape)
    for path, variable in model.variables.items():
        if path.endswith(("bias", "shift")):
            variable.assign(normal(*variable.shape))
    return model


def require_exact(model, *inputs):
    ours, theirs = model(*inputs), model.resized([x.shape[1:] for x in inputs])(*inputs)
    for y, expected in zip(*(x if isinstance(x, tuple) else [x] for x in (ours, theirs)), strict=True):
        assert_allclose(y, expected, atol=2e-5 * max(1, abs(expected).max()))


def draw_layer(draw):
    size, stride = draw.choice([1, 2, 3, 4]), draw.choice([1, 1, 2, 3])
    padding = draw.choice(["same", "same", "valid", size // 2])
    body = nn.Sequential(nn.Conv(4, 3, stride=2, padding=1), nn.ReLU(), nn.Conv(4, 3, padding="same"))
    return draw.choice(
        [
            nn.Conv(3, size, stride=stride, padding=padding, dilation=draw.choice([1, 2])),
            nn.Conv(3, 3, padding=1, padding_mode=draw.choice(["reflect", "replicate"])),
            nn.ConvTranspose(2, size, stride=min(stride, 2), padding=draw.choice(["same", 0])),
            nn.MaxPool(3, stride=2, padding=draw.choice([0, 1, "same"]), ceil_mode=draw.random() < 0.5),
            nn.Sequential(nn.AvgPool(2), nn.BatchNorm(), nn.Sigmoid()),
            nn.Upsample(2, mode=draw.choice(["nearest", "linear"])),
            nn.Residual(body, nn.Conv(4, 1, stride=2)),
            nn.Residual(nn.Conv(2, 3), lambda x: x[:, 1:-1, 1:-1, :1] * np.ones(2)),
            nn.Sequential(nn.Pad([(2, 0), (1, 3)]), nn.Dense(3), nn.LayerNorm()),
            FOLLOWED["reshaped by lengths"],
        ]
    )


@pytest.mark.parametrize("seed", range(8))
def test_drawn_networks_are_exact_in_tiles(seed, monkeypatch, programs):
    draw = random.Random(seed)
    layers = nn.Sequential(nn.Conv(2, 3, padding=1), *(draw_layer(draw) for _ in range(3)))
    ends = nn.Branches(nn.GlobalAvgPool(), nn.GlobalMaxPool())
    model = with_biases(lambda x: ((y := layers(x)), ends(y)), (96, 96, 2))
    monkeypatch.setattr(choice, "TILE_BYTES", 1)
    monkeypatch.setattr(choice, "_LARGEST_OVERLAP", 50)
    monkeypatch.setattr(choice, "_CALL", 0)
    x = normal(2, draw.randrange(150, 200), draw.randrange(90, 130), 2)
    require_exact(model, x)
    assert programs[0][0] < 150


@pytest.mark.parametrize("name", ["padded to a skip", "cropped skip", "counted pooling", "pixel shuffles"])
def test_networks_with_skips_or_counts_are_exact(name):
    require_exact(with_biases(FOLLOWED[name], (8, 6, 2)), normal(1, 37, 21, 2))


def test_many_sizes_share_one_program(programs):
    halve = [nn.Conv(3, 3, stride=2, padding="same") for _ in range(2)]
    model = with_biases(
        nn.Sequential(halve[0], nn.ReLU(), halve[1], nn.GlobalAvgPool(), nn.Dense(2)), (8, 8, 2)
    )
    w = {path: variable.numpy() for path, variable in model.variables.items()}

    def conv(x, path):
        layout = ("NHWC", "HWIO", "NHWC")
        return (
            jax.lax.conv_general_dilated(x, w[f"{path}.weight"], (2, 2), "SAME", dimension_numbers=layout)
            + w[f"{path}.bias"]
        )

    for height, width in (45, 50), (46, 47), (3, 48), (47, 1), (120, 73):
        x = normal(1, height, width, 2)
        features = conv(np.maximum(conv(x, "net[0]"), 0), "net[2]").mean((1, 2))
        assert_allclose(model(x), features @ w["net[4].weight"] + w["net[4].bias"], atol=1e-5)
    assert len(programs) == 1


def test_a_gate_on_a_global_mean_is_never_cut_into_tiles(monkeypatch, programs):
    def gated(x, extras):
        return x * st.sigmoid(x.mean((1, 2), keepdims=True) + extras[:, None, None])

    monkeypatch.setattr(choice, "TILE_BYTES", 1)
    model = with_biases(nn.Sequential(gated, nn.Conv(2, 3, padding=1)), [(8, 8, 2), (2,)])
    require_exact(model, normal(3, 70, 75, 2), normal(3, 2))
    assert programs[0] == (80, 80, 2)


def test_signals_and_pixels_are_exact():
    model = with_biases(nn.Sequential(nn.Conv(2, 5, padding="same"), nn.Conv(2, 3, dilation=4)), (16, 1))
    require_exact(model, np.arange(201, dtype=np.uint8).reshape(1, -1, 1))
    assert model(np.zeros((0, 50, 1))).shape == (0, 42, 2)


def test_a_size_that_keeps_coming_gets_a_program_of_its_own(programs):
    model, x = st.Model(nn.Conv(1, 3), (8, 8, 1)), normal(1, 50, 41, 1)
    for _ in range(10):
        model(x)
    assert programs == [(56, 48, 1), (50, 41, 1)]


def test_a_huge_picture_takes_no_more_memory_than_a_tile(monkeypatch, programs):
    monkeypatch.setattr(choice, "TILE_BYTES", 2**22)
    model = st.Model(nn.Sequential(nn.Conv(4, 3, padding=1, init=1), nn.GlobalMaxPool()), (8, 8, 1))
    x = np.zeros((1, 1500, 2100, 1), np.float32)
    x[0, 1023:1026, 2097:] = 1
    assert_allclose(model(x), 9)
    assert programs == [(512, 512, 1)]
