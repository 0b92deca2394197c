"""The geometry of segmentation: objects, tiles and patches."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from scipy import ndimage
from toy_masks import blobs, touching

import striate as st
from striate import data
from striate.augment import Augmentation, Mask
from striate.data.masks import Mask as LoadedMask
from striate.inference import SceneInference
from striate.tasks import Labels, Segment
from striate.tasks.design import Places, TrainingSetup
from striate.tasks.segment import objects, runs, tiles
from striate.tasks.segment.depths import contacts, depths
from striate.tasks.segment.legend import IGNORED
from striate.tasks.segment.patches import Patches
from striate.tasks.segment.runs import Runs
from striate.zoo import unets

FIRST_STEP = Places(0, list(range(8)), 8, 100)
SHAPES = some.lists(some.integers(1, 9), min_size=1, max_size=3).map(tuple)


@given(SHAPES, some.integers(0, 99))
def test_components_are_scipys(shape, seed):
    classes = np.random.default_rng(seed).integers(0, 3, shape).astype(np.uint8)
    found = Runs.of(classes).components()
    numbers = found.painted()
    np.testing.assert_array_equal(found.at(np.arange(classes.size)), numbers.ravel())
    kinds, sizes, centres = objects.measured(found, classes)
    assert len(sizes) == sum(ndimage.label(classes == kind)[1] for kind in (1, 2))
    for number, (kind, size, centre) in enumerate(zip(kinds, sizes, centres, strict=True), 1):
        own = numbers == number
        assert (classes[own] == kind).all() and own.sum() == size and ndimage.label(own)[1] == 1
        np.testing.assert_allclose(centre, ndimage.center_of_mass(own))


def test_true_depths_part_touching_objects_in_slabs_of_any_size(monkeypatch):
    numbers = touching((72, 48), seed=3)[1].astype(np.int32)
    batch = np.float32([numbers, numbers > 0])[..., None]
    depth, contact = st.compile(lambda x: (depths(x), contacts(x)))(batch)
    is_rim = depth[0, ..., 0] < 0.4
    assert contact[0].any() and not contact[1].any()
    assert (
        ndimage.maximum(depth[0, ..., 0], numbers, range(numbers.max() + 1)).tolist()
        == [0] + [1] * numbers.max()
    )
    classes = np.uint8(numbers > 0)
    whole = objects.separated(classes, classes * ~is_rim, 10, objects.RIM_REACH)
    assert objects.matches(whole, numbers.__getitem__, runs.slabs(numbers)) == (numbers.max(), 0, 0)
    monkeypatch.setattr(runs, "SLAB_PIXELS", 5 * 48)
    np.testing.assert_array_equal(
        objects.separated(classes, classes * ~is_rim, 10, objects.RIM_REACH).painted(), whole.painted()
    )


def test_an_object_is_found_only_above_half_overlap_and_ignored_pixels_do_not_count():
    truth = np.array([1, 1, 1, 1, 0, 2, 2, 2, 0, -1, -1, 0, 3])
    found = np.array([1, 1, 0, 0, 0, 0, 2, 2, 0, 3, 3, 0, 0])
    assert objects.matches(Runs.of(found), truth.__getitem__, [slice(None)]) == (1, 1, 2)


@given(some.integers(1, 900), some.integers(40, 300), some.sampled_from([1, 2, 8]), some.integers(0, 12))
def test_tiles_cover_an_axis_once_and_see_all_that_matters(length, side, stride, reach):
    spans = tiles.spans(length, side, stride, reach)
    assert [pixel for span in spans for pixel in span.kept] == list(range(length))
    for start, size, kept in spans:
        assert start % stride == size % stride == 0 and size == spans[0].length
        assert start == 0 or kept.start - start > reach
        assert start + size >= length or start + size - kept.stop > reach


@pytest.mark.parametrize(
    ("shape", "zoom"), [((3001,), 1), ((150, 131), 1), ((251, 290), 0.6), ((9, 99, 83), 1)]
)
def test_tiled_and_whole_prediction_agree(monkeypatch, shape, zoom):
    rank = len(shape)
    levels = [unets.Level((size,) * rank, (3,) * rank, 8) for size in (1, 2)]
    model = st.Model(unets.UNet(levels, 2), (*[16] * rank, 1), seed=0)
    tiling = data.Tiling(model.input_shape, units="raw", zoom=zoom)
    pixels = np.random.default_rng(0).normal(size=(*shape, 1)).astype(np.float32)
    (view,) = SceneInference(model, tiling)(data.load(data.Samples([pixels]), tiling).array)

    def logits():
        result, blocks = np.full((*shape, 2), np.nan), list(tiles.logits_of(view))
        for place, block in blocks:
            result[place] = block
        return result, len(blocks)

    whole, count = logits()
    monkeypatch.setitem(tiles.TILE_PIXELS, rank, {1: 500, 2: 64**2, 3: 10 * 48**2}[rank])
    tiled, tile_count = logits()
    assert count == 1 and tile_count > 3
    np.testing.assert_allclose(tiled, whole, atol=1e-4 * abs(whole).max(), equal_nan=False)


@pytest.mark.parametrize(
    ("shape", "zoom"), [((200,), 1), ((50, 23), 1), ((90, 77), 0.5), ((20, 24, 30), 1.3)]
)
def test_masks_stay_on_their_objects_in_every_patch(shape, zoom):
    """The sample shows its own classes, so a patch's pixels must say what its mask says."""
    rank = len(shape)
    classes = blobs(shape, count=5, radius=min(*shape, 36) / 3)[1]
    tiling = data.Tiling((*[16] * rank, 1), units="raw", zoom=zoom)
    scenes = data.load(data.Samples([np.float32(classes[..., None] > 0)]), tiling).array
    masks = data.objects([LoadedMask(classes)])
    task, model = Segment.of(Labels(masks)), st.Model(st.nn.Conv(3, 1), tiling.shape)
    changes = Augmentation(flip=range(rank), rotation=40 if rank > 1 else 0, scale=(0.7, 1.4), shift=0.1)
    samples = {"samples": scenes, "targets": task.encode(masks), "rows": None, "weights": None}
    others = {"preprocessing": tiling, "augmentation": changes, "seed": 0, "precision": "float32"}
    feed = Patches(TrainingSetup(task=task, model=model, **samples, **others))

    @settings(max_examples=15)
    @given(some.integers(0, 999))
    def check(seed):
        pixels, labels, drawn = feed.batch(np.zeros(8, int), np.random.default_rng(seed).spawn(8), FIRST_STEP)
        pixels, labels = feed.augmentation(pixels, Mask(labels, ignore=IGNORED), numbers=drawn)
        is_clear = (abs(pixels[..., 0] - 0.5) > 0.49) & (labels != IGNORED)
        assert is_clear.mean() > 0.3
        assert np.mean((pixels[is_clear, 0] > 0.5) == (labels[is_clear] > 0)) > 0.999

    check()


def test_a_plain_ending_gives_the_samples_own_pixels():
    pixels, classes = blobs((20, 24, 30))
    tiling = data.Tiling((8, 8, 8, 1), units="raw")
    scenes = data.load(data.Samples([np.float32(pixels[..., None])]), tiling).array
    masks = data.objects([LoadedMask(classes)])
    task, model = Segment.of(Labels(masks)), st.Model(st.nn.Conv(3, 1), tiling.shape)
    changes = Augmentation(flip=(0,), rotation=25, scale=(0.8, 1.25), aspect=1.2, contrast=0.3)
    samples = {"preprocessing": tiling, "samples": scenes, "targets": task.encode(masks), "rows": None}
    others = {"augmentation": changes, "weights": None, "seed": 0, "precision": "float32"}
    feed = Patches(TrainingSetup(task=task, model=model, **samples, **others), plain_ending=0.1)
    for step, is_plain in (89, False), (90, True):
        generators = np.random.default_rng(0).spawn(8)
        windows, _, drawn = feed.batch(np.zeros(8, int), generators, FIRST_STEP._replace(step=step))
        middles = windows[:, :, 2:-2, 2:-2]
        assert np.allclose(feed.augmentation(windows, numbers=drawn), middles, atol=0.01) == is_plain


def test_a_coarse_axis_is_left_alone_until_the_others_catch_up():
    levels = unets.levels((16, 96, 96), spacing=(5, 1, 1))
    assert [level.pool for level in levels] == [(1, 1, 1), (1, 2, 2), (1, 2, 2), (2, 2, 2), (2, 2, 2)]
    assert [level.window[0] for level in levels] == [1, 1, 3, 3, 3]
