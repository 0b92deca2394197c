"""Segmentation from end to end, in Python and by the command."""

import csv
import json
import pickle

import nibabel
import numpy as np
import onnxruntime
import pytest
from command_line import striate
from PIL import Image
from toy_masks import blobs, save, tiny_net, touching, write_pairs

import striate as st
from striate.tasks import Segment

COLOURS = np.array([[0, 0, 0], [0, 128, 255], [255, 0, 0]], np.uint8)


def exported(estimator, folder, sample, **inputs):
    estimator.save(folder / "model.safetensors")
    assert striate("export", folder / "model.safetensors", "--out", folder / "model.onnx").status == 0
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    channels = estimator.preprocessing_.shape[-1]
    results = session.run(None, {"samples": sample[None, ..., None].repeat(channels, -1), **inputs})
    return {output.name: result for output, result in zip(session.get_outputs(), results, strict=True)}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("colours")
    write_pairs(folder / "data/train", range(16), (16, 16), COLOURS)
    write_pairs(folder / "data/test", range(20, 24), (21, 27), COLOURS)
    (folder / "data/class_dict.csv").write_text("name,r,g,b\nbright,0,128,255\ndark,255,0,0\n")
    return folder, striate(
        "train", folder / "data", "--out", folder / "run", "--effort", "quick", "--json"
    ).json


def test_the_command_sees_masks_and_trains_a_unet(run):
    folder, result = run
    assert (result["task"], result["split"]) == ("segment", "test") and result["metrics"]["dice"] > 0.9
    evaluated = striate("evaluate", folder / "run", folder / "data", "--json").json
    assert evaluated["metrics"] == pytest.approx(result["metrics"]) and evaluated["classes"] == [
        "bright",
        "dark",
    ]
    page = (folder / "run/report.html").read_text()
    assert "Worst cases" in page and "Best cases" in page and "bright" in page


def test_predict_writes_masks_in_the_training_colours_and_a_table(run, tmp_path):
    folder, _ = run
    result = striate("predict", folder / "run", folder / "data/test", "--out", tmp_path, "--json")
    records = list(map(json.loads, result.out.splitlines()))
    assert [record["mask"] for record in records] == [str(tmp_path / f"{n}.png") for n in range(20, 24)]
    mask, truth = np.asarray(Image.open(records[0]["mask"])), COLOURS[blobs((21, 27), 20)[1]]
    assert mask.shape == truth.shape and np.mean(mask == truth) > 0.97
    with (tmp_path / "20.objects.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert sum(int(row["size"]) for row in rows) == mask.any(-1).sum() and list(rows[0])[-2:] == ["x", "y"]
    assert len(rows) == sum(records[0]["counts"].values())


def test_predict_needs_a_folder_and_spares_the_users_files(run):
    folder, _ = run
    picture, before = folder / "data/test/images/20.png", (folder / "data/test/masks/20.png").read_bytes()
    assert striate("predict", folder / "run", picture).refused("--out")
    assert striate("predict", folder / "run", picture, "--out", folder / "data/test/masks").refused(
        "would replace"
    )
    assert (folder / "data/test/masks/20.png").read_bytes() == before


def test_explain_export_and_pickle_agree_with_predict(run, tmp_path):
    folder, _ = run
    assert (
        striate(
            "explain", folder / "run", folder / "data/test/images/20.png", "--out", tmp_path / "why"
        ).status
        == 0
    )
    assert (tmp_path / "why/answer-1.png").exists() and (tmp_path / "why/saliency.png").exists()
    segmenter, pixels = st.load(folder / "run"), blobs((21, 27), 20)[0]
    outputs = exported(segmenter, tmp_path, pixels)
    np.testing.assert_array_equal(outputs["mask"], pickle.loads(pickle.dumps(segmenter)).predict([pixels]))
    np.testing.assert_allclose(outputs["probabilities"], segmenter.predict_proba([pixels]), atol=1e-4)


def test_a_sample_of_any_size_has_an_embedding(run):
    vectors = st.load(run[0] / "run").embed([blobs((21, 27))[0], blobs((16, 16))[0]])
    assert vectors.shape == (2, 64) and np.isfinite(vectors).all()


def test_a_model_goes_on_to_other_classes(run):
    images, masks = zip(*(blobs((16, 16), seed) for seed in range(40, 52)), strict=True)
    segmenter = st.Segmenter(run[0] / "run", effort="quick", lr=0.01).fit(
        images, [mask == 2 for mask in masks]
    )
    assert (
        segmenter.classes_.tolist() == ["background", "foreground"]
        and segmenter.scores_.metrics["dice"] > 0.8
    )


def test_touching_objects_come_apart_in_predict_and_in_onnx(tmp_path):
    images, masks = map(np.array, zip(*(touching(seed=seed) for seed in range(20)), strict=True))
    segmenter = st.Segmenter(tiny_net(3), lr=0.03).fit(images[..., None].repeat(3, -1), masks)
    pixels, numbers = touching((72, 48), seed=99)
    scores = segmenter.evaluate([pixels[..., None]], [numbers])
    assert scores.metrics["dice"] > 0.95 and scores.metrics["object_accuracy"] == 1
    assert len(segmenter.predict_objects([pixels])[0]) == numbers.max()
    noisy = np.where(np.random.default_rng(0).random(pixels.shape) < 0.1, 130, pixels).astype(np.uint8)
    for sample in pixels, noisy:
        np.testing.assert_array_equal(
            exported(segmenter, tmp_path, sample)["mask"], segmenter.predict([sample])
        )


def test_a_volume_gets_the_same_mask_in_space_however_it_is_stored(tmp_path):
    def volume(seed, steps=(1, 1, 1)):
        pixels, classes = blobs((12, 14, 10), seed, radius=4)
        return [
            nibabel.Nifti1Image(x, np.diag([*steps, 1.0]) * [2, 2, 2, 1])
            for x in (pixels * np.float32(seed + 1), classes)
        ]

    for folder in "imagesTr", "labelsTr":
        (tmp_path / folder).mkdir()
    for seed in range(10):
        for folder, image in zip(("imagesTr", "labelsTr"), volume(seed), strict=True):
            nibabel.save(image, tmp_path / folder / f"{seed}.nii.gz")
    segmenter = st.Segmenter(tiny_net(3), lr=0.03).fit(tmp_path)
    assert segmenter.scores_.metrics["dice"] > 0.9

    scan, turn = volume(50, steps=(1, 0.8, 1.5))[0], np.array([[2, -1], [0, 1], [1, -1]])
    nibabel.save(scan, tmp_path / "a.nii.gz")
    nibabel.save(scan.as_reoriented(turn), tmp_path / "b.nii")
    first, second = map(
        nibabel.load, segmenter.write_masks([tmp_path / "a.nii.gz", tmp_path / "b.nii"], tmp_path / "out")
    )
    np.testing.assert_array_equal(first.as_reoriented(turn).dataobj, second.dataobj)
    np.testing.assert_allclose(first.affine, scan.affine)
    assert (
        first.shape == scan.shape
        and np.mean(first.get_fdata() == blobs((12, 14, 10), 50, radius=4)[1]) > 0.95
    )

    upright = np.asarray(scan.dataobj)[::-1, ::-1].T.copy()
    outputs = exported(segmenter, tmp_path, upright, spacing=np.array([3, 1.6, 2]))
    np.testing.assert_allclose(
        outputs["probabilities"], segmenter.predict_proba([tmp_path / "a.nii.gz"]), atol=2e-3
    )


def test_signals_of_any_length_resume_to_the_same_bytes(tmp_path):
    def interrupt(record):
        raise KeyboardInterrupt

    for seed in range(8):
        for folder, values in zip(("signals", "labels"), blobs((150 + seed,), seed, 6), strict=True):
            (tmp_path / "data" / folder).mkdir(parents=True, exist_ok=True)
            np.save(tmp_path / "data" / folder / f"{seed}.npy", values)
    options = {"model": tiny_net(3), "epochs": 2, "folds": 2, "lr": 0.1}
    unbroken = st.Segmenter(out=tmp_path / "unbroken", **options).fit(tmp_path / "data")
    broken = st.Segmenter(out=tmp_path / "broken", resume=True, callback=interrupt, **options)
    for _ in unbroken.history_:
        with pytest.raises(KeyboardInterrupt):
            broken.fit(tmp_path / "data")
    broken.fit(tmp_path / "data")
    for name in "model.safetensors", "scores.json", "predictions.csv":
        assert (broken.out / name).read_bytes() == (unbroken.out / name).read_bytes()
    assert unbroken.cross_validation_.samples == 8 and unbroken.cross_validation_.metrics["dice"] > 0.8

    assert (
        striate("predict", broken.out, tmp_path / "data/signals/3.npy", "--out", tmp_path / "out").status == 0
    )
    signal = blobs((153,), 3, 6)[0]
    np.testing.assert_array_equal(
        np.load(tmp_path / "out/3.npy"), exported(broken, tmp_path, np.float32(signal))["mask"][0]
    )


def test_what_is_no_mask_is_refused(tmp_path):
    images = np.array([blobs((16, 16), seed)[0] for seed in range(6)])
    for masks, message in [
        (np.arange(6), "a mask for each sample"),
        (images / 255, "fractions"),
        (np.zeros_like(images), "nothing to tell apart"),
        (images[:, :8] > 99, "16x16, but its mask is 8x16"),
    ]:
        with pytest.raises(st.StriateError, match=message):
            st.Segmenter().fit(images, masks)
    for number, pixels in enumerate(images):
        save(tmp_path / "ab"[number % 2] / f"{number}.png", pixels)
    assert striate("train", tmp_path, "--task", "segment", "--out", tmp_path / "run").refused(
        "a mask for each sample"
    )


@pytest.mark.parametrize(
    "change", [{"codes": [0]}, {"names": [1, 2, 3]}, {"is_numbered": "yes"}, {"codes": [0, 1.5, 2]}, {"x": 1}]
)
def test_a_damaged_legend_is_refused(run, change):
    saved = st.load(run[0] / "run").task_.to_json()
    with pytest.raises((ValueError, TypeError)):
        Segment.from_json(saved | {"legend": saved["legend"] | change})
