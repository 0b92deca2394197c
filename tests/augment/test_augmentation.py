import numpy as np
import pytest
from data_files import noise

import striate as st
from striate.augment import Augmentation, Boxes, Fixed, Geometry, Image, Mask

IGNORE = 255
SPACES = [(90,), (40, 52), (20, 24, 28)]


def scenes(space, count=24):
    """Each has one bright box, and a row of padding after it."""
    random = np.random.default_rng(len(space))
    sides = (random.uniform(0.25, 0.45, (count, len(space))) * space).astype(int)
    low = random.integers(1, np.array(space) - sides)
    masks, boxes = np.zeros((count, *space), np.uint8), np.zeros((count, 2, 2 * len(space) + 1), np.float32)
    for mask, start, stop in zip(masks, low, low + sides, strict=True):
        mask[tuple(map(slice, start, stop))] = 7
    boxes[:, 0] = np.hstack([low, low + sides, np.full((count, 1), 7)])
    return np.float32(masks[..., None] > 0), masks, boxes


def moves(rank):
    return {
        "whole pixels": Augmentation(shift=0.5, flip=range(rank), crop=16, outside="zeros"),
        "zoom": Augmentation(shift=0.3, flip=(-1,), scale=(0.6, 1.7), aspect=1.5, crop=22, outside="zeros"),
        "turn": Augmentation(
            shift=0.2,
            flip=(0,),
            rotation=180 if rank > 1 else 0,
            scale=(0.7, 1.2),
            axes=range(rank),
            outside="zeros",
        ),
    }


@pytest.mark.parametrize("move", moves(1))
@pytest.mark.parametrize("space", SPACES, ids=len)
def test_masks_and_boxes_stay_on_their_objects(space, move):
    rank, (images, masks, boxes) = len(space), scenes(space)
    st.random.seed(0)
    images, masks, boxes = moves(rank)[move](images, Mask(masks, IGNORE), Boxes(boxes, least_visible=0))

    assert set(np.unique(masks)) == {0, 7, IGNORE} or (move == "zoom" and set(np.unique(masks)) == {0, 7})
    assert (masks[images[..., 0] > 0.999] == 7).all() and (masks[images[..., 0] < 0.001] != 7).all()
    assert not boxes[:, 1].any()
    for mask, (*corners, label) in zip(masks, boxes[:, 0], strict=True):
        pixels, (low, high) = np.argwhere(mask == 7) + 0.5, np.reshape(corners, (2, rank))
        assert (low >= 0).all() and (high <= mask.shape).all()
        if not len(pixels):
            assert move == "turn" or (high - low).min() < 1
            continue
        assert label == 7 and (pixels >= low - 1e-3).all() and (pixels <= high + 1e-3).all()
        is_clipped = (low == 0).any() or (high == mask.shape).any()
        if move != "turn" or not is_clipped:  # a turned box's corners are sharp, and can miss pixels' centres
            slack = {"whole pixels": 0.5, "zoom": 1.01, "turn": 3}[move]
            assert (pixels.min(0) - low).max() <= slack and (high - pixels.max(0)).max() <= slack


def test_a_box_that_mostly_leaves_becomes_zeros():
    @st.compile
    def moved(boxes):
        return Geometry.centred((10, 10), (10, 10)).shifted([[0, 5]]).boxes(boxes, least_visible=0.3)

    found = moved(np.float32([[[1, 2, 3, 6, 9], [1, 4, 3, 8, 9], [1, 6, 3, 9, 9]]]))
    np.testing.assert_array_equal(found[0], [[1, 7, 3, 10, 9], [0] * 5, [0] * 5])


def test_the_inverse_takes_a_prediction_back():
    @st.compile
    def there_and_back(x):
        geometry = Geometry.centred((6, 4), (16, 16)).shifted([[1, -1]]).scaled([[2, -2]])
        geometry = geometry.rotated([np.pi / 2], (0, 1))
        return geometry.inverse().pixels(geometry.pixels(x, "nearest"), "nearest")

    x = np.float32(noise(1, 6, 4, 2))
    np.testing.assert_array_equal(there_and_back(x), x)


def test_each_call_of_a_step_differs_and_a_seed_repeats_it():
    augment = Augmentation(shift=0.2, rotation=20, brightness=0.5, erase=0.5)
    step, x = st.compile(lambda x: augment(x)), noise(8, 12, 10, 3)
    st.random.seed(1)
    first, second = step(x), step(x)
    st.random.seed(1)
    assert (first != second).any() and first.min() >= 0 and first.max() <= 255
    np.testing.assert_array_equal(step(x), first)


def test_arrays_and_traced_values_fare_alike():
    augment, x = Augmentation(shift=0.2, scale=(0.8, 1.2), contrast=0.3), noise(8, 12, 10, 3)
    numbers = augment.draw(np.random.default_rng(0), len(x), rank=2)
    in_a_step = st.compile(lambda x, numbers: augment(x, numbers=numbers))(x, numbers)
    np.testing.assert_array_equal(augment(x, numbers=numbers), in_a_step.round())


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "uint64", "float16", "float64"])
def test_copied_pixels_keep_their_dtype_and_every_bit(dtype):
    x = (np.random.default_rng(0).random((6, 5, 1)) * 2.0 ** (4 * np.dtype(dtype).itemsize + 2)).astype(dtype)
    flipped = Augmentation(flip=(0,))(x, numbers=np.zeros((6, 2), np.float32))
    assert flipped.dtype == dtype
    np.testing.assert_array_equal(flipped, x[:, ::-1])


def test_a_crop_takes_every_window():
    x = np.tile(np.arange(7, dtype=np.uint8)[:, None], (200, 1, 1))
    assert {tuple(row) for row in Augmentation(crop=4)(x)[..., 0]} == {
        tuple(range(n, n + 4)) for n in range(4)
    }


def test_a_clip_turns_all_its_frames_alike_and_blends_none():
    clip = np.float32(noise(4, 1, 9, 9, 1)) + 1000 * np.arange(5).reshape(-1, 1, 1, 1)
    moved = Augmentation(rotation=40, scale=(0.7, 1.4), crop=(3, 8, 8))(clip)
    np.testing.assert_allclose(np.diff(moved, axis=1), 1000, atol=0.01)
    np.testing.assert_array_equal(moved.min((2, 3, 4)) // 1000, moved.max((2, 3, 4)) // 1000)


def test_colours_change_as_their_names_say():
    x = np.float32(noise(4, 6, 5, 3))
    mean, grey = x.mean((1, 2), keepdims=True), x @ np.float32([[0.299], [0.587], [0.114]])
    expected = {
        Augmentation(brightness=0.5): x / 2,
        Augmentation(contrast=0.5): (x + mean) / 2,
        Augmentation(saturation=0.5): (x + grey) / 2,
        Augmentation(hue=1 / 3): np.roll(x, -1, axis=-1),
    }
    for augment, darkest in expected.items():
        changed, target = augment(x, Image(x), numbers=np.zeros((4, 3), np.float32))
        np.testing.assert_allclose(changed, darkest, atol=1e-3)
        if augment.saturation:  # the two greys may be summed by different kernels, and so in different orders
            np.testing.assert_array_max_ulp(changed, target, maxulp=1)
        else:
            np.testing.assert_array_equal(changed, target)


@pytest.mark.parametrize("space", SPACES, ids=len)
def test_erasing_blanks_one_box_of_the_input_alone(space):
    x = np.random.default_rng(0).random((60, *space, 2), np.float32)
    st.random.seed(0)
    erased, target = Augmentation(erase=0.5)(x, x)
    np.testing.assert_array_equal(target, x)
    changes = [np.argwhere(change) for change in (erased != x).any(-1) if change.any()]
    assert 18 < len(changes) < 42
    for pixels in changes:
        assert len(pixels) == np.prod(np.ptp(pixels, axis=0) + 1) < 0.4 * np.prod(space)


def test_mixup_blends_labels_as_it_blends_images_and_joins_boxes():
    count = 2000
    x, boxes = (
        np.random.default_rng(0).random((count, 3, 3, 1), np.float32),
        np.tile([[0, 1, 2, 3]], (count, 1, 1)),
    )
    ones = np.float32(np.arange(count) % 2)
    st.random.seed(0)
    mixed, labels, joined, rows = Augmentation(mixup=1)(x, ones, Boxes(boxes), Fixed(np.arange(count)))
    shares = np.where(ones, labels, 1 - labels).reshape(-1, 1, 1, 1)
    np.testing.assert_allclose(mixed, shares * x + (1 - shares) * np.roll(x, 1, axis=0), atol=1e-6)
    np.testing.assert_allclose(np.quantile(shares, [0, 0.5, 1]), [0.5, 0.75, 1], atol=0.02)
    assert joined.shape == (count, 2, 4) and rows.tolist() == list(range(count))


IMAGES = np.zeros((2, 8, 8, 3), np.uint8)


@pytest.mark.parametrize(
    ("settings", "arrays", "message"),
    [
        ({"shift": 0.6}, (), "shift must be a number from 0 to 0.5"),
        ({"rotation": float("nan")}, (), "rotation must be"),
        ({"flip": True}, (), "flip must be a tuple"),
        ({"scale": 0.2}, (), "scale must be a range"),
        ({"outside": "mirror"}, (), "outside must be"),
        ({"crop": (4, 4, 4)}, (IMAGES,), "does not fit"),
        ({"rotation": 5}, (IMAGES[:, 0],), "does not fit"),
        ({"mixup": 1}, (IMAGES, [0, 1]), "st.one_hot"),
        ({"shift": 0.2}, (IMAGES, Mask(IMAGES[..., 0], ignore=-1)), "cannot hold"),
        ({"shift": 0.2}, (IMAGES, Mask(IMAGES[:, 1:])), "whole multiple"),
        ({"shift": 0.2}, (IMAGES, Boxes(np.zeros((2, 4)))), "Boxes must be"),
        ({"shift": 0.2}, (IMAGES, [0, 1, 2]), "number of samples"),
        ({"crop": 5}, (IMAGES, Image(IMAGES[:, :4, :4])), "multiple of"),
    ],
)
def test_mistakes_are_named(settings, arrays, message):
    with pytest.raises(st.StriateError, match=message):
        Augmentation(**settings)(*arrays)
