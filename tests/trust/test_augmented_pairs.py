"""What goes with an image moves with it."""

import numpy as np
import pytest
from data_files import noise

import striate as st

MOVES = st.data.Augmentation(shift=0.25, flip=(-1,))


def epoch(*arrays, augment=MOVES):
    batches = st.batches(*arrays, size=16, seed=0, augment=augment)
    return [np.concatenate(column) for column in zip(*batches, strict=True)]


@pytest.mark.parametrize("space", [(30,), (9, 12), (4, 6, 8)], ids=len)
def test_masks_and_second_images_follow_and_labels_stay(space):
    x, rows = noise(40, *space, 2), np.arange(40)
    vectors = np.float32(noise(40, 5))
    moved, flat, deep, clean, order, kept = epoch(x, x[..., 0] % 5, x[..., :1] > 99, x / 7, rows, vectors)
    assert (moved != x[order]).any()
    np.testing.assert_array_equal(flat, moved[..., 0] % 5, strict=True)
    np.testing.assert_array_equal(deep, moved[..., :1] > 99, strict=True)
    np.testing.assert_array_equal(clean, moved / 7, strict=True)
    np.testing.assert_array_equal(kept, vectors[order])


@pytest.mark.parametrize("factor", [2, 3])
def test_a_target_at_a_multiple_of_the_size_follows_in_either_order(factor):
    small = noise(40, 7, 10, 3)

    def enlarged(x):
        return x.repeat(factor, 1).repeat(factor, 2)

    for moved, large in epoch(small, enlarged(small)), epoch(enlarged(small), small)[::-1]:
        np.testing.assert_array_equal(large, enlarged(moved))


@pytest.mark.parametrize("other", [(8, 3, 4), (8, 4, 4), (8, 11, 12), (8, 13, 13, 1)], ids=str)
def test_an_array_that_may_be_boxes_or_a_mask_of_another_size_is_refused(other):
    with pytest.raises(st.StriateError, match="Image, Mask, Boxes or Fixed"):
        epoch(noise(8, 12, 12, 1), noise(*other))


def test_bytes_that_may_be_a_picture_or_a_mask_are_refused_where_that_matters():
    x, turns = noise(8, 12, 12, 1), st.data.Augmentation(shift=0.1)
    moved, other = epoch(x, x, augment=turns)
    np.testing.assert_array_equal(moved, other)
    turns = st.data.Augmentation(rotation=30)
    with pytest.raises(st.StriateError, match="cannot tell"):
        epoch(x, x, augment=turns)
    moved, other, mask = epoch(x, st.augment.Image(x), st.augment.Mask(x // 128 * 9), augment=turns)
    np.testing.assert_array_equal(moved, other)
    assert set(np.unique(mask)) == {0, 9}
