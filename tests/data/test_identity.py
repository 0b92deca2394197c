import io

import numpy as np
import pytest
from data_files import noise
from hypothesis import given, settings
from hypothesis import strategies as some
from PIL import Image, ImageEnhance, ImageOps

from striate import StriateError, data
from striate.data.identity import connected


def picture(seed, side=48):
    return Image.fromarray(noise(6, 6, 3, seed=seed)).resize((side, side), Image.Resampling.BICUBIC)


def recompressed(picture):
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=60)
    return Image.open(file)


def dimmed(picture):
    return ImageEnhance.Brightness(picture).enhance(0.6)


EDITS = [
    ImageOps.mirror,
    dimmed,
    recompressed,
    ImageOps.grayscale,
    lambda picture: picture.rotate(90),
    lambda picture: picture.resize((37, 41)),
    lambda picture: recompressed(dimmed(ImageOps.flip(picture)).resize((70, 70))),
]


def load(items, labels=None, groups=None, shape=None):
    samples = data.Samples(items, None if labels is None else np.asarray(labels), groups=groups)
    return data.load(
        samples, data.Preprocessing(shape) if shape else data.Preprocessing.choose(data.survey(samples))
    )


@pytest.mark.parametrize("shape", [(32, 32, 3), (40, 100, 3), (28, 28, 1)])
def test_edited_pictures_are_copies_and_others_are_not(shape):
    originals, labels = [picture(seed) for seed in range(30)], np.arange(30) % 2
    parts = [
        load([edit(each) for each in originals], labels, shape=shape) for edit in [Image.Image.copy, *EDITS]
    ]
    for clusters in data.copies(parts):
        assert clusters.tolist() == list(range(30))


@pytest.mark.parametrize("shape", [(100, 3), (5000, 1), (12, 14, 20, 1)])
def test_signals_and_volumes_have_copies_too(shape):
    random = np.random.default_rng(0)
    values = random.normal(size=(30, *shape)).cumsum(1)
    forms = [values, 3 * values + 1000, values[:, ::-1], values.round(2)]
    for clusters in data.copies([load(form) for form in forms]):
        assert clusters.tolist() == list(range(30))


def test_a_mirror_image_with_another_label_is_no_copy():
    left = np.stack([picture(seed) for seed in range(20)])
    (clusters,) = data.copies([load(np.concatenate([left, left[:, :, ::-1]]), [0] * 20 + [1] * 20)])
    assert len(set(clusters)) == 40


@pytest.mark.parametrize("counts", [(3, 3), (10, 10), (100, 5), (700, 700)])
def test_a_class_whose_samples_all_look_alike_is_not_one_sample(counts):
    labels = np.repeat([0, 1], counts)
    images = np.stack([picture(0), picture(1)])[labels] // 2 + noise(len(labels), 48, 48, 3) // 32
    (clusters,) = data.copies([load(images, labels)])
    assert len(set(clusters)) == len(labels)


def test_distinct_garments_are_not_chained():
    splits = data.read(data.SAMPLE_FOLDER).splits
    clusters = np.concatenate(data.copies([load(part.items, part.labels) for part in splits.values()]))
    assert len(set(clusters)) >= 3990 and np.bincount(clusters).max() <= 2


def test_flat_samples_are_copies_only_if_equal():
    images = np.broadcast_to(np.array([0, 0, 9, 200, 255], np.uint8)[:, None, None, None], (5, 20, 20, 1))
    assert data.copies([load(images)])[0].tolist() == [0, 0, 2, 3, 4]


def test_a_model_knows_the_samples_copies_and_groups_that_it_has_met():
    pictures, labels = [picture(seed) for seed in range(40)], np.arange(40) % 2
    known = load(pictures, labels, groups=np.arange(40), shape=(32, 32, 3))
    seen = data.Seen.of(known, np.arange(10)) | data.Seen.of(known, np.arange(5, 20))
    seen = data.Seen.from_arrays(seen.to_arrays())
    assert len(seen) == 20
    expected = [True] * 20 + [False] * 20
    for edit in [Image.Image.copy, *EDITS]:
        edited = load([edit(each) for each in pictures], labels.astype(str), shape=(32, 32, 3))
        assert seen.includes(edited).tolist() == expected
    strangers = load(noise(40, 32, 32, 3), groups=np.arange(40).astype(str))
    assert seen.includes(strangers).tolist() == expected
    assert not data.Seen.empty().includes(known).any()


@pytest.mark.parametrize("name", ["exact", "rough", "labels"])
def test_a_damaged_record_is_refused(name):
    arrays = data.Seen.of(load(noise(4, 9, 9, 1))).to_arrays()
    for damaged in arrays[name][:2], arrays[name].astype(float), arrays[name][None]:
        with pytest.raises(StriateError, match="damaged"):
            data.Seen.from_arrays(arrays | {name: damaged})


@settings(max_examples=100, derandomize=True)
@given(some.lists(some.tuples(some.integers(0, 19), some.integers(0, 19))))
def test_chains_of_pairs_lead_to_their_lowest_row(pairs):
    expected = np.arange(20)
    for one, other in pairs:
        low, high = sorted([expected[one], expected[other]])
        expected[expected == high] = low
    assert connected(20, [np.array(pairs, int).reshape(-1, 2).T]).tolist() == expected.tolist()


@pytest.mark.parametrize("length", [2, 4, 8, 16])
def test_short_signals_do_not_match_by_chance(length):
    (clusters,) = data.copies([load(np.random.default_rng(0).normal(size=(3000, length, 1)))])
    assert len(set(clusters)) == 3000


def test_one_scene_with_fresh_noise_is_no_copy():
    scenes = np.stack([picture(seed) for seed in range(30)])[..., :1] // 2
    parts = [load(scenes + noise(30, 48, 48, 1, seed=seed) // 4) for seed in (1, 2)]
    assert len(set(np.concatenate(data.copies(parts)))) == 60


def test_only_the_hash_of_a_small_sample_is_kept():
    signals = load(np.random.default_rng(0).normal(size=(9, 24, 1)))
    seen = data.Seen.of(signals)
    assert not seen.rough.any() and seen.includes(signals).all()


def test_threads_change_neither_the_copies_nor_the_scaling():
    originals = np.random.default_rng(0).integers(0, 256, (21_000, 16, 16, 1), np.uint8)
    samples = data.read(np.concatenate([originals, originals[:500, :, ::-1]])).splits["train"]
    preprocessing, results = data.Preprocessing((16, 16, 1)), []
    for threads in 1, 3:
        loaded = data.load(samples, preprocessing, threads=threads)
        (clusters,) = data.copies([loaded])
        assert clusters.tolist() == [*range(21_000), *range(500)]
        results.append(preprocessing.fitted(loaded.array, threads=threads))
    assert results[0] == results[1]
