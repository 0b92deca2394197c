import re

import numpy as np
import pytest
from PIL import Image

import striate as st
from striate import explain, nn, zoo


def tiny_model(shape):
    net = nn.Sequential(nn.Sequential(nn.Conv(4, 3), nn.ReLU()), nn.GlobalAvgPool(), nn.Dense(2))
    return st.Model(net, shape)


def sample_of(shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.mark.parametrize("shape", [(16, 2), (8, 9, 3), (5, 6, 7, 1)])
def test_the_folder_holds_each_picture_and_a_page_that_shows_them(tmp_path, shape):
    page, *pictures = explain.write(tiny_model(shape), sample_of(shape), tmp_path / "new" / "why")
    names = [path.relative_to(page.parent).as_posix() for path in pictures]
    assert names == [
        "input.png", "saliency.png", "grad-cam.png", "filters/001-net-0-0.png",
        "maps/001-net-0-0.png", "maps/002-net-0-1.png", "maps/003-net-1.png", "maps/004-net-2.png",
    ]  # fmt: skip
    assert re.findall('src="(.*?)"', page.read_text()) == names
    assert str(tmp_path) not in page.read_text()
    assert all(np.ptp(np.asarray(Image.open(path))) > 50 for path in pictures)


@pytest.mark.parametrize("shape", [(4, 4, 1), (16,)])
def test_a_network_without_convolutions_gets_saliency_alone(tmp_path, shape):
    paths = explain.write(st.Model(zoo.mlp(shape, 2), shape), sample_of(shape), tmp_path)
    assert {path.name for path in paths if path.parent == tmp_path} == {
        "index.html",
        "input.png",
        "saliency.png",
    }


def test_maps_that_a_layer_leaves_channels_first_are_drawn_as_maps(tmp_path):
    net = nn.Sequential(nn.Conv(2, 3), lambda x: x.transpose(0, 3, 1, 2), nn.Flatten())
    explain.write(st.Model(net, (8, 9, 1)), sample_of((8, 9, 1)), tmp_path)
    before, after, _ = sorted(tmp_path.glob("maps/*"))
    assert before.read_bytes() == after.read_bytes()


def test_class_names_and_layer_paths_stay_text(tmp_path):
    model = st.Model(nn.Sequential(**{"a/../<i>": tiny_model((16, 2))}), (16, 2))
    page, *pictures = explain.write(model, sample_of((16, 2)), tmp_path, classes=["<u>é", "<u>è"], target=1)
    text = page.read_text("utf-8")
    assert "&lt;u&gt;è" in text and "<u>" not in text and "<i>" not in text
    assert set(pictures) == set(tmp_path.rglob("*.png"))


def test_an_input_is_never_replaced(tmp_path):
    (tmp_path / "input.png").write_bytes(b"mine")
    with pytest.raises(st.StriateError, match="would replace its input"):
        explain.write(tiny_model((16, 2)), sample_of((16, 2)), tmp_path, keep=[tmp_path / "input.png"])
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"mine"]


def test_an_image_is_drawn_cell_for_cell():
    image = np.array([[[255, 0, 0], [0, 0, 255]]])
    assert (np.asarray(explain.draw(image / 9 - 3, size=20)) == image.repeat(10, 0).repeat(10, 1)).all()


def test_heat_is_brightest_where_it_peaks():
    heat = np.zeros((4, 6))
    heat[1, 4] = 1e-6
    brightness = np.asarray(explain.draw_heat(np.ones((4, 6, 1)), heat, size=60)).sum(-1)[::10, ::10]
    assert np.argwhere(brightness == brightness.max()).tolist() == [[1, 4]]


def test_maps_are_red_above_zero_and_blue_below():
    picture = explain.draw_maps([[[1, -1]]], size=10)
    (red, _, blue), (other_red, _, other_blue) = picture.getpixel((5, 5)), picture.getpixel((20, 5))
    assert red > 2 * blue and other_blue > 2 * other_red


def test_a_filter_is_drawn_by_its_strongest_channel():
    weights = np.concatenate([zoo.kernel("sobel-y") / 10, zoo.kernel("vertical")], axis=2)
    assert np.asarray(explain.draw_filters(weights, size=30))[::10, ::10, 0].tolist() == [[255, 128, 0]] * 3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(1, 1), (5000, 12), (1, 1, 1), (2, 3000, 2), (1, 1, 1, 1), (40, 3, 3, 70)])
@pytest.mark.parametrize("value", [0, 7, np.nan, np.inf])
def test_any_size_and_value_can_be_drawn(shape, value):
    values = np.full(shape, value)
    for picture in (
        explain.draw(values),
        explain.draw_heat(values, values[..., 0]),
        explain.draw_maps(values),
        explain.draw_filters(values[..., None]),
    ):
        assert 8 <= min(picture.size) <= max(picture.size) <= 1000


def test_shapes_that_cannot_be_drawn_are_named():
    with pytest.raises(st.ShapeError, match="1 to 3 spatial axes"):
        explain.draw(np.zeros((1, 2, 2, 2, 1)))
    with pytest.raises(st.ShapeError, match=r"heat map of shape \(4, 4\)"):
        explain.draw_heat(np.zeros((4, 4, 1)), np.zeros((1, 4, 4)))
