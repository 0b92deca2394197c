import json

import numpy as np
import pytest
from data_files import loaded, noise, save_picture, train_split
from PIL import Image

from striate import StriateError, data
from striate.data import Preprocessing


def through(preprocessing, source):
    return data.load(train_split(source, expected=preprocessing.expected_shape), preprocessing).array


def trained_on(source, **options):
    preprocessing = Preprocessing.choose(data.survey(train_split(source)), **options)
    return preprocessing.fitted(through(preprocessing, source))


@pytest.mark.parametrize(
    ("shape", "reading"),
    [
        ((8, 150), "signals of 150 steps with 1 channel"),
        ((8, 100, 6), "signals of 100 steps with 6 channels"),
        ((8, 3, 100), "signals of 100 steps with 3 channels"),
        ((8, 28, 28), "images of 28x28 with 1 channel"),
        ((8, 28, 28, 3), "images of 28x28 with 3 channels"),
        ((8, 3, 28, 28), "images of 28x28 with 3 channels"),
        ((8, 28, 28, 28), "volumes of 28x28x28 with 1 channel"),
        ((8, 3, 10, 12, 14), "volumes of 10x12x14 with 3 channels"),
    ],
)
def test_the_reading_is_printed(shape, reading):
    dataset = data.read(np.zeros(shape), np.zeros((8, 1), int))
    assert dataset.describe()[0] == f"train: 8 {reading} (float64)"
    assert dataset.splits["train"].labels.shape == (8,)


@pytest.mark.parametrize("shape", [(8, 6, 100), (8, 16, 32, 32), (8, 32, 32, 10), (8, 3, 28, 3)])
def test_an_ambiguous_array_is_refused_with_the_option_that_settles_it(shape):
    array = noise(*shape).astype(float)
    with pytest.raises(StriateError, match=r"ambiguous.*--layout"):
        data.read(array)
    np.testing.assert_array_equal(
        train_split(array, layout="channels-first").items, np.moveaxis(array, 1, -1)
    )
    assert train_split(array, expected=(*shape[1:], 1)).items.shape == (*shape, 1)


@pytest.mark.parametrize("shape", [(28, 28), (28, 28, 1), (28, 28, 3), (2, 28, 28, 28, 1), (0, 28, 28)])
def test_an_array_that_is_no_batch_of_images_is_refused(shape):
    with pytest.raises(StriateError, match="shape"):
        through(Preprocessing((28, 28, 1)), noise(*shape))


def test_a_signal_of_another_length_is_refused():
    with pytest.raises(StriateError, match="signals of 20x1, but got signals of 21x1"):
        through(trained_on(noise(4, 20)), noise(4, 21))


@pytest.mark.parametrize(
    ("labels", "message"),
    [([0, 1], "3 labels"), ([0, np.nan, 1], "sample 2"), ([[1, 2], [3, np.nan], [5, 6]], "sample 2")],
)
def test_bad_labels(labels, message):
    with pytest.raises(StriateError, match=message):
        data.read(np.zeros((3, 9)), labels)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e300])
def test_a_value_that_is_not_finite_names_its_sample(bad):
    signals = np.ones((5, 9))
    signals[3, 2] = bad
    with pytest.raises(StriateError, match=r"sample 4 .*NaN"):
        loaded(signals)
    assert loaded(signals, skip=True).kept.tolist() == [0, 1, 2, 4]


def test_scaling_comes_from_the_training_rows_and_a_constant_channel_scales_to_zero():
    signals = np.random.default_rng(0).normal(1e4, 2, (40, 50, 2)).astype(np.float32)
    signals[:30, :, 1], signals[30:] = 0.1, 1e9
    preprocessing = Preprocessing((50, 2), units="raw").fitted(signals, np.arange(30))
    scaled = preprocessing.scale(signals)
    assert scaled.dtype == np.float32
    np.testing.assert_allclose([scaled[:30, :, 0].mean(), scaled[:30, :, 0].std()], [0, 1], atol=1e-3)
    assert not scaled[..., 1].any()


@pytest.mark.parametrize(
    "training", [noise(4, 10, 12, 3), noise(4, 10, 12, 3) / 255], ids=["uint8", "floats"]
)
def test_one_picture_gives_one_answer_in_every_form(tmp_path, training):
    preprocessing, pixels = trained_on(training), noise(10, 12, 3, seed=1)
    path = save_picture(tmp_path / "a.png", pixels)
    forms = [path, str(path), Image.fromarray(pixels), pixels, pixels / 255, pixels.astype(np.float32)]
    expected = (pixels - noise(4, 10, 12, 3).mean((0, 1, 2))) / noise(4, 10, 12, 3).std((0, 1, 2))
    for source in [*([form] for form in forms), forms[:5]]:
        for scaled in preprocessing.scale(through(preprocessing, source)):
            np.testing.assert_allclose(scaled, expected, atol=1e-5)
    with pytest.raises(StriateError, match="range from"):
        through(preprocessing, [expected])


def test_counts_and_masks_are_not_taken_for_pixels():
    masks = (noise(4, 9, 9, 1) % 4).astype(float)
    assert through(trained_on(masks), masks % 2).max() == 1
    counts = noise(4, 9, 9, 1).astype(int)
    np.testing.assert_array_equal(through(trained_on(counts * 9), counts), counts)
    with pytest.raises(StriateError, match="range from"):
        through(trained_on(counts), counts + 20)


def test_pixels_are_refused_by_a_model_trained_on_another_range():
    with pytest.raises(StriateError, match="another range"):
        through(trained_on(noise(4, 9, 9, 1) / 127.5 - 1), noise(4, 9, 9, 1))


@pytest.mark.parametrize("resize", ["stretch", "crop", "pad"])
@pytest.mark.parametrize(("given", "wanted"), [(3, 3), (3, 1), (1, 3), (4, 3)])
def test_an_array_is_resized_exactly_as_its_file(tmp_path, resize, given, wanted):
    pixels = noise(31, 50, given)
    path = save_picture(tmp_path / "a.png", pixels.squeeze())
    from_file, *others = through(Preprocessing((16, 20, wanted), resize), [path, pixels, pixels / 255])
    np.testing.assert_array_equal(others, [from_file] * 2)


def test_small_images_get_a_margin_and_so_do_the_photos_that_follow():
    images = noise(3, 28, 28)
    preprocessing = trained_on(images, space=(32, 32))
    np.testing.assert_array_equal(
        through(preprocessing, images)[..., 0], np.pad(images, [(0, 0), (2, 2), (2, 2)])
    )
    assert (through(preprocessing, [Image.new("L", (90, 70), 9)]) == 9).sum() == 28 * 28


def test_the_left_edge_of_a_wide_image_is_kept_by_default():
    images = np.zeros((2, 40, 400, 3), np.uint8)
    images[:, :, :20] = 255
    assert through(trained_on(images, space=(32, 32)), images)[:, :, 0].min() > 200
    assert trained_on(images).shape == (8, 64, 3)


def test_cropping_is_a_resize_and_then_a_centre_crop():
    picture = Image.fromarray(noise(75, 113, 3))
    expected = np.asarray(picture.resize((54, 36), Image.Resampling.BICUBIC))[2:34, 11:43]
    found = through(Preprocessing((32, 32, 3), "crop", "bicubic", crop_fraction=0.875), [picture])[0]
    np.testing.assert_array_equal(found, expected)


def test_cropping_a_thin_strip_does_not_enlarge_all_of_it():
    strip = np.zeros((1, 1, 3_000_000, 1), np.uint8)
    strip[:, :, 1_499_990:1_500_010] = 9
    samples = data.Samples(strip)
    assert (data.load(samples, Preprocessing((224, 224, 1), "crop")).array == 9).all()


def test_padding_keeps_proportions():
    found = through(Preprocessing((4, 4, 1), "pad"), np.full((1, 10, 20, 1), 7, np.uint8))
    assert found[0, :, 0, 0].tolist() == [0, 7, 7, 0]


@pytest.mark.parametrize("axis", range(3))
def test_volumes_are_resampled_along_each_axis(axis):
    ramps = np.indices((8, 12, 16), np.float32)[axis][None, ..., None] - 1
    found = through(Preprocessing((4, 6, 8, 1), units="raw"), ramps)[0, 1:-1, 1:-1, 1:-1, 0]
    np.testing.assert_allclose(found, 2 * np.indices((4, 6, 8))[axis][1:-1, 1:-1, 1:-1] - 0.5, atol=1e-5)


def test_lists_of_unequal_arrays_and_of_plain_numbers():
    assert loaded([noise(20, 30, 3), noise(4, 4, 3), noise(10, 12, 3)]).array.shape == (3, 10, 12, 3)
    assert loaded([[1, 2, 3], [4, 5, 6]]).array.tolist() == [[[1], [2], [3]], [[4], [5], [6]]]


def test_ready_arrays_are_not_copied():
    images = noise(5, 9, 9, 1)
    assert np.shares_memory(loaded(images).array, images)


def test_the_record_survives_json():
    for preprocessing in trained_on(noise(3, 28, 28), space=(32, 32)), trained_on(noise(20, 50)):
        assert Preprocessing.from_json(json.loads(json.dumps(preprocessing.to_json()))) == preprocessing


@pytest.mark.parametrize(
    "change",
    [{"shape": [4]}, {"shape": [4.5, 1]}, {"shape": [1 << 20] * 3}, {"margin": 9}, {"margin": "1"}, {"x": 1},
     {"mean": [0, 0]}, {"std": None}, {"resize": "fold"}, {"crop_fraction": 0}, {"resize": "repeat"},
     {"version": 3}, {"bounds": 1}, {"bounds": {"lengths": [1]}}, {"bounds": {"most_reach": [1, 2]}}],
)  # fmt: skip
def test_a_damaged_record_is_refused(change):
    with pytest.raises(StriateError):
        Preprocessing.from_json(Preprocessing((8, 8, 3)).to_json() | change)
