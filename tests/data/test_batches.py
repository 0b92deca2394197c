import numpy as np
import pytest
from data_files import noise

import striate as st
from striate.data import Augmentation


def epoch(*arrays, **options):
    return np.concatenate(list(st.batches(*arrays, **options)))


def test_every_row_comes_once_with_its_label():
    x, y = noise(33, 5, 4, 1), np.arange(33)
    found = list(st.batches(x, y, size=32, seed=0))
    assert [len(labels) for _, labels in found] == [32, 1]
    assert sorted(np.concatenate([labels for _, labels in found])) == list(y)
    for images, labels in found:
        assert images.dtype == np.uint8
        np.testing.assert_array_equal(images, x[labels])


def test_the_seed_alone_decides_the_order():
    rows = np.arange(100)
    assert epoch(rows, size=7).tolist() == rows.tolist()
    assert epoch(rows, size=7, seed=(1, 2)).tolist() == epoch(rows, size=50, seed=(1, 2)).tolist()
    assert epoch(rows, size=7, seed=(1, 2)).tolist() != epoch(rows, size=7, seed=(2, 1)).tolist()


def test_subsets_and_dropping_the_last_batch():
    assert sorted(epoch(np.arange(9) * 10, size=2, seed=0, rows=[1, 4, 8])) == [10, 40, 80]
    assert len(epoch(np.arange(9), size=4, drop_last=True)) == 8
    assert list(st.batches(np.arange(9), size=4, rows=[])) == []


def test_batches_are_contiguous_copies_whatever_the_input():
    x = np.asfortranarray(noise(20, 6, 5, 2))
    x.flags.writeable = False
    for batch in st.batches(x, size=8, seed=0, augment=Augmentation(shift=0.2)):
        assert batch.flags.c_contiguous and not np.shares_memory(batch, x)


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ((np.zeros(3), np.zeros(4)), {"size": 2}, "equal length"),
        ((np.zeros(3),), {"size": 2, "augment": True}, "must be an Augmentation"),
        ((np.zeros(3),), {"size": 0}, "at least 1"),
        ((np.zeros((3, 4, 1)),), {"size": 2, "augment": Augmentation(shift=0.1)}, "needs a seed"),
        ((np.zeros((3, 4, 1)),), {"size": 2, "seed": 0, "augment": Augmentation(flip=(1,))}, "does not fit"),
    ],
)
def test_mistakes_are_reported_before_the_first_batch(arrays, options, message):
    with pytest.raises(st.StriateError, match=message):
        st.batches(*arrays, **options)


@pytest.mark.parametrize("shape", [(50, 2), (9, 13, 3), (5, 9, 4, 1)])
def test_augmentation_shifts_with_repeated_edges_and_flips_only_where_asked(shape):
    sample = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    reach = [round(0.25 * length) for length in shape[:-1]]
    padded = np.pad(sample, [(r, r) for r in reach] + [(0, 0)], "edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, shape).reshape(-1, *shape)
    shifted = {window.tobytes() for window in windows}
    flipped = {np.flip(window, -2).tobytes() for window in windows}
    copies = np.broadcast_to(sample, (1500, *shape))
    for flip, expected in (((), shifted), ((-1,), shifted | flipped)):
        found = epoch(copies, size=64, seed=0, augment=Augmentation(shift=0.25, flip=flip))
        assert {one.tobytes() for one in found} == expected


def test_a_seed_gives_the_shifts_and_flips_that_release_0_1_gave():
    x = np.tile(np.arange(5, dtype=np.uint8)[:, None], (4, 1, 1))
    found = epoch(x, size=3, seed=(0, 1), augment=Augmentation(shift=0.4, flip=(0,)))
    assert found[..., 0].tolist() == [[0, 0, 0, 1, 2], [2, 1, 0, 0, 0], [2, 3, 4, 4, 4], [1, 2, 3, 4, 4]]


def test_augmentation_does_not_depend_on_the_batch_size():
    x, augment = noise(1500, 32, 32, 1), Augmentation(shift=0.1, flip=(1,))
    one, other = (epoch(x, size=size, seed=(3, 4), augment=augment) for size in (7, 256))
    np.testing.assert_array_equal(one, other)
