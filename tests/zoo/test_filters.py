import numpy as np
import pytest

import striate as st
from striate import nn, zoo

HALVES = np.repeat([[10, 10, 10, 0, 0, 0]], 6, axis=0)


def respond(image, weights):
    return st.conv(np.float32(image)[None, ..., None], weights)[0]


def test_gabor_takes_its_phases_as_an_array():
    assert np.array_equal(zoo.gabor(phases=np.array([0, np.pi / 2])), zoo.gabor())


def test_the_vertical_detector_finds_the_textbook_edge():
    assert zoo.kernel("vertical")[..., 0, 0].tolist() == [[1, 0, -1]] * 3
    assert respond(HALVES, zoo.kernel("vertical"))[..., 0].tolist() == [[0, 30, 30, 0]] * 4


def test_the_horizontal_detector_finds_the_textbook_edge():
    image = np.vstack([HALVES[:3], HALVES[3:, ::-1]])
    edge = [30, 10, -10, -30]
    assert respond(image, zoo.kernel("horizontal"))[..., 0].tolist() == [[0] * 4, edge, edge, [0] * 4]


def test_one_filter_over_three_channels_gives_one_map():
    assert st.conv(np.ones((1, 6, 6, 3)), np.tile(zoo.kernel("vertical"), (3, 1))).shape == (1, 4, 4, 1)


@pytest.mark.parametrize(("name", "gain"), [("sobel", 8), ("scharr", 32), ("prewitt", 6)])
def test_derivative_filters_measure_slope(name, gain):
    rows, columns = np.indices((6, 6))
    ramp = 3 * columns - 5 * rows
    assert (respond(ramp, zoo.kernel(f"{name}-x")) == 3 * gain).all()
    assert (respond(ramp, zoo.kernel(f"{name}-y")) == -5 * gain).all()


def test_the_laplacian_measures_curvature():
    rows, columns = np.indices((6, 6))
    assert (respond(rows**2 + 2 * columns**2, zoo.kernel("laplacian")) == 6).all()


def test_the_gaussian_has_unit_sum_and_the_given_spread():
    weights = zoo.gaussian(15, sigma=1.5)[..., 0, 0]
    assert weights.sum() == pytest.approx(1)
    assert weights.sum(0) @ np.arange(-7, 8) ** 2 == pytest.approx(1.5**2, rel=1e-3)


def test_each_gabor_filter_prefers_its_own_orientation_and_phase():
    bank = zoo.gabor(11, orientations=4, wavelength=6)[:, :, 0]
    np.testing.assert_allclose(bank.sum((0, 1)), 0, atol=1e-6)
    np.testing.assert_allclose(np.linalg.norm(bank, axis=(0, 1)), 1, rtol=1e-6)
    rows, columns = np.indices((11, 11)) - 5
    across = [columns, (columns + rows) / 2**0.5, rows, (rows - columns) / 2**0.5]
    gratings = [wave(distance * 2 * np.pi / 6) for wave in (np.cos, np.sin) for distance in across]
    assert np.einsum("ghw,hwf->gf", gratings, bank).argmax(1).tolist() == list(range(8))


def test_a_kernel_is_the_callers_own_copy():
    zoo.kernel("sobel-x")[...] = 0
    assert zoo.kernel("sobel-x").any()


def test_the_layer_filters_each_channel_on_its_own():
    images = np.random.default_rng(0).normal(size=(1, 9, 7, 2))
    bank, options = zoo.gabor(3), {"stride": 2, "padding": "same", "padding_mode": "reflect"}
    expected = np.concatenate([st.conv(images[..., [c]], bank, **options) for c in range(2)], axis=-1)
    np.testing.assert_allclose(
        st.Model(zoo.FixedConv(bank, **options), (9, 7, 2))(images), expected, atol=1e-5
    )


def test_the_layer_stays_frozen_through_saving(tmp_path):
    st.Model(nn.Sequential(zoo.FixedConv("sobel-x"), nn.Conv(1, 1)), (6, 6, 1)).save(
        tmp_path / "m.safetensors"
    )
    model = st.Model.load(tmp_path / "m.safetensors")
    assert [variable.name for variable in model.parameters] == ["net[1].weight", "net[1].bias"]
    assert (model.variables["net[0].weight"].numpy() == zoo.kernel("sobel-x")).all()


def test_a_filtered_image_draws_zero_as_mid_grey():
    colour = np.dstack([HALVES] * 3).astype(np.uint8)
    assert np.asarray(zoo.filter_image(colour, "vertical")).tolist() == [[128, 255, 255, 128]] * 4
    assert np.asarray(zoo.filter_image(HALVES, "sobel-x")).tolist() == [[128, 1, 1, 128]] * 4
    assert (np.asarray(zoo.filter_image(HALVES, "sobel-y")) == 128).all()


def test_a_blur_keeps_colour_and_shows_its_padding():
    flat = np.full((6, 9, 3), (200, 100, 50), np.uint8)
    mirrored = zoo.filter_image(flat, "gaussian", stride=2, padding="same", padding_mode="reflect")
    assert (np.asarray(mirrored) == flat[::2, ::2]).all()
    assert zoo.filter_image(flat, "gaussian", padding="same").getpixel((0, 0))[0] < 110


def test_a_bank_draws_its_strongest_response():
    image = np.zeros((11, 40))
    image[:, 25] = 200
    (row,) = np.asarray(zoo.filter_image(image, "gabor"))
    assert row.argmax() == 25 - 5 and not row[:15].any()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: zoo.kernel("sobel"), "no kernel named 'sobel'.*sobel-x"),
        (lambda: zoo.gaussian(5, sigma=0), "must be positive"),
        (lambda: zoo.gabor(2), "size of 3 or more"),
        (lambda: zoo.FixedConv(np.ones((3, 3))), r"must be \(\*window, 1, filters\)"),
        (lambda: zoo.filter_image(np.ones((6, 6, 5)), "sobel-x"), "grey or RGB"),
        (lambda: zoo.filter_image(np.ones((2, 2)), "sobel-x"), "does not fit"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(st.StriateError, match=message):
        mistake()
