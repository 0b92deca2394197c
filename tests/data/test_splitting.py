import numpy as np
import pytest
from data_files import save_picture, save_pictures
from hypothesis import given, settings
from hypothesis import strategies as some

from striate import StriateError, data


def test_rows_sorted_by_class_are_split_by_class():
    labels = np.repeat([0, 1, 2], [500, 480, 20])
    kept, held = data.split(labels, fraction=0.1, seed=0)
    assert np.bincount(labels[held]).tolist() == [50, 48, 2]
    assert held.tolist() == data.split(labels, fraction=0.1, seed=0)[1].tolist()
    assert held.tolist() != data.split(labels, fraction=0.1, seed=1)[1].tolist()
    assert len(kept) == 900


@settings(max_examples=100)
@given(some.lists(some.tuples(some.integers(0, 3), some.integers(0, 30), some.integers(0, 60)), min_size=1))
def test_tied_samples_stay_together_and_every_class_trains(rows):
    labels, groups, fingerprints = np.array(rows).T
    kept, held = data.split(labels, fraction=0.3, seed=0, groups=groups, fingerprints=fingerprints)
    assert sorted([*kept, *held]) == list(range(len(rows)))
    assert not set(groups[kept]) & set(groups[held])
    assert not set(fingerprints[kept]) & set(fingerprints[held])
    assert set(labels[kept]) == set(labels)


@pytest.mark.parametrize("seed", range(3))
def test_groups_are_stratified_too(seed):
    groups = np.repeat(np.arange(100), 6)
    labels = groups % 5 == 0
    _, held = data.split(labels, fraction=0.2, seed=seed, groups=groups)
    assert np.bincount(labels[held]).tolist() == [96, 24]


def test_one_of_three_subjects_is_held_out():
    groups, labels = np.repeat(["a", "b", "c"], 20), np.tile([0, 1], 30)
    _, held = data.split(labels, fraction=0.1, seed=0, groups=groups)
    assert len(held) == 20


def test_duplicates_do_not_crowd_the_validation_split():
    fingerprints = np.concatenate([np.arange(100).repeat(2), np.arange(100, 900)])
    _, held = data.split(np.zeros(1000), fraction=0.1, seed=0, fingerprints=fingerprints)
    assert (len(held), (held < 200).sum()) == (100, 20)


def test_one_photo_under_two_names_is_reported_across_a_users_splits(tmp_path):
    save_pictures(tmp_path, "train/ant/1.png", "train/bee/2.png", "test/bee/3.png")
    save_picture(tmp_path / "test/ant/copy.bmp")
    splits = data.read(tmp_path).splits
    parts = {name: data.load(part, data.Preprocessing((8, 8, 3))) for name, part in splits.items()}
    assert data.duplicates(parts) == [("test", "test/ant/copy.bmp", "train", "train/ant/1.png")]


def test_a_subject_in_two_of_a_users_splits_is_reported(tmp_path):
    (tmp_path / "train.csv").write_text("subject,label,t1,t2\nann,0,1,2\nbob,1,3,4\n")
    (tmp_path / "test.csv").write_text("subject,label,t1,t2\nbob,0,5,6\ncy,1,7,8\n")
    splits = data.read(tmp_path, hints=data.Hints(group="Subject")).splits
    parts = {name: data.load(part, data.Preprocessing((2, 1), units="raw")) for name, part in splits.items()}
    assert data.shared_groups(parts) == ["bob"]


def test_classes_match_by_name():
    assert data.encode(["cow", "bee", "cow"], ["ant", "bee", "cow"]).tolist() == [2, 1, 2]
    assert data.encode(["10", "2"], [1, 2, 10]).tolist() == [2, 1]
    assert data.encode([10.0, 2.0], ["1", "10", "2"]).tolist() == [1, 2]
    assert data.encode(["1.0", "1", "01"], ["01", "1", "1.0"]).tolist() == [2, 1, 0]
    assert data.encode(["dog", "bee"], ["ant", "bee"], unknown=-1).tolist() == [-1, 1]
    with pytest.raises(StriateError, match="unknown class dog; the model's classes are ant, bee"):
        data.encode(["dog", "bee"], ["ant", "bee"])


def test_pinned_rows_and_those_tied_to_them_stay_in_training():
    labels, groups, pinned = np.arange(200) % 2, np.arange(200) // 2, np.arange(200) < 99
    _, held = data.split(labels, fraction=0.2, seed=0, groups=groups, pinned=pinned)
    assert len(held) == 40 and held.min() >= 100
    assert not len(data.split(labels, fraction=0.2, seed=0, pinned=np.ones(200, bool))[1])


@settings(max_examples=100, derandomize=True)
@given(some.lists(some.tuples(some.integers(0, 3), some.integers(0, 30), some.booleans()), max_size=60))
def test_folds_hold_out_each_free_row_once_and_never_part_a_group(rows):
    labels, groups, pinned = np.array([*rows, (0, 31, 0), (1, 32, 0), (1, 33, 0)]).T
    folds = data.folds(labels, 3, 0, groups=groups, pinned=pinned.astype(bool))
    free = np.flatnonzero(~np.isin(groups, groups[pinned == 1]))
    assert sorted(np.concatenate([held for _, held in folds])) == free.tolist()
    for kept, held in folds:
        assert len(held) and len(kept) + len(held) == len(labels)
        assert not set(groups[kept]) & set(groups[held])


@pytest.mark.parametrize("group_size", [1, 2])
def test_folds_share_out_each_class_evenly(group_size):
    labels = np.repeat([0, 1, 2], [100, 50, 10])
    for _, held in data.folds(labels, 5, 0, groups=np.arange(160) // group_size):
        assert np.bincount(labels[held]).tolist() == [20, 10, 2]


def test_too_few_groups_for_the_folds():
    with pytest.raises(StriateError, match="5 folds need 5 independent samples or groups"):
        data.folds([0, 1] * 4, 5, 0, groups=np.arange(8) // 2)
