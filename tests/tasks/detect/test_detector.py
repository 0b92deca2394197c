"""A small detector from end to end, through the command and through Python."""

import csv
import io
import json
import pickle
import sys

import numpy as np
import onnxruntime
import pytest
from cluster.launching import needs_mpi, run
from command_line import striate
from PIL import Image
from toy_boxes import WRITERS, scene, scenes, tiny_backbone, write_yolo

import striate as st
from striate import data, tasks
from striate.predictor import Predictor
from striate.tasks.detect.objects import overlaps

SPLITS = scenes({"train": 24, "val": 12, "test": 6})
PICTURES, BOXES = map(list, zip(*SPLITS["test"].values(), strict=True))


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    """A classifier's file, which stands in for pretrained weights."""
    path, shape = tmp_path_factory.mktemp("backbone") / "backbone.safetensors", (64, 64, 3)
    scaling = data.Preprocessing(shape, mean=(125.0,), std=(50.0,))
    Predictor(st.Model(tiny_backbone(), shape), scaling, tasks.Classify.named(np.array(["a", "b"]))).save(
        path
    )
    return path


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return write_yolo(tmp_path_factory.mktemp("shapes"), SPLITS)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, backbone, shapes):
    out = tmp_path_factory.mktemp("run")
    arguments = "--model", backbone, "--size", 64, "--epochs", 2, "--precision", "float32"
    return out, striate("train", shapes, *arguments, "--out", out, "--json")


@pytest.fixture(scope="module")
def detector(trained):
    return st.load(trained[0])


def brief(model, **options):
    return st.Detector(
        model, **{"size": 64, "epochs": 2, "effort": "quick", "precision": "float32"} | options
    )


def test_the_command_sees_the_task_and_learns_it(trained, shapes):
    out, result = trained
    assert (result.json["task"], result.json["split"]) == ("detect", "test")
    assert result.json["metrics"]["map50"] > 0.9 and result.json["metrics"]["map50_95"] > 0.5
    assert striate("evaluate", out, shapes, "--json").json["metrics"] == result.json["metrics"]
    page = (out / "report.html").read_text("utf-8")
    assert all(heading in page for heading in ("Each class", "Worst cases", "Best cases"))
    rows = list(csv.DictReader((out / "predictions.csv").read_text("utf-8").splitlines()))
    assert len(rows) == 42 and {row["split"] for row in rows if row["prediction"]} == {"validation", "test"}


def test_predict_gives_boxes_and_counts(trained, shapes, detector):
    picture = shapes / "test/images/te00.png"
    answer = striate("predict", trained[0], picture, "--json").json
    assert answer["boxes"] == detector.predict([picture])[0] == detector.predict(np.stack(PICTURES))[0]
    assert sorted(box["label"] for box in answer["boxes"]) == sorted(row[4] for row in BOXES[0])
    assert (
        overlaps(np.array([box["box"] for box in answer["boxes"]]), np.array([row[:4] for row in BOXES[0]]))
        .max(1)
        .min()
        > 0.6
    )
    assert list(answer["counts"].values()) == detector.count([picture])[0].tolist()
    (row,) = csv.DictReader(io.StringIO(striate("predict", trained[0], picture).out))
    assert row["count"] == "2" and json.loads(row["boxes"]) == answer["boxes"]
    assert striate("predict", trained[0], picture, "--json", "--min-probability", 1).json["boxes"] == []
    assert sum(map(len, detector.predict(PICTURES, min_probability=0))) > detector.count(PICTURES).sum()


def test_predict_draws_the_boxes_and_keeps_the_users_files(trained, shapes, tmp_path):
    picture = shapes / "test/images/te00.png"
    answer = striate("predict", trained[0], picture, "--json", "--out", tmp_path).json
    with Image.open(answer["picture"]) as drawn:
        is_changed = (np.asarray(drawn) != np.asarray(PICTURES[0])).any(-1)
    for left, _, right, bottom in (box["box"] for box in answer["boxes"]):
        assert is_changed[min(int(bottom), len(is_changed) - 1), int(left) + 1 : int(right)].all()
    assert striate("predict", trained[0], picture, "--out", picture.parent).refused("did not write")


def test_boxes_are_found_in_int16_unless_a_precision_is_set(detector):
    def probabilities():
        return [box["probability"] for boxes in detector.predict(PICTURES) for box in boxes]

    unasked, asked = probabilities(), {}
    try:
        for precision in "float32", "int16":
            st.set_precision(precision)
            asked[precision] = probabilities()
    finally:
        st.set_precision(None)
    assert unasked == asked["int16"]
    np.testing.assert_allclose(unasked, asked["float32"], atol=0.002)


def test_a_picture_that_overflows_gets_an_error_row(trained, shapes, tmp_path):
    damaged = st.load(trained[0])
    damaged.model_.weights[-1].assign(np.full(6, np.inf))
    damaged.save(tmp_path / "model")
    result = striate("predict", tmp_path / "model", shapes / "test/images")
    assert result.status == 1 and result.out.count("overflow the network") == len(PICTURES)


def test_the_cut_comes_from_validation(detector):
    assert detector.min_probability_ != tasks.Detect(("a",), 1).cut
    scores = detector.evaluate(PICTURES, BOXES)
    assert min(*scores.precision, *scores.recall) >= 0.75


@pytest.mark.parametrize("layout", WRITERS[1:3])
def test_the_layouts_of_one_set_give_the_same_model(tmp_path, backbone, shapes, layout):
    brief(backbone).fit(shapes).save(tmp_path / "yolo")
    brief(backbone).fit(layout(tmp_path / "data", SPLITS)).save(tmp_path / "other")
    assert (tmp_path / "yolo").read_bytes() == (tmp_path / "other").read_bytes()


def test_resuming_gives_the_same_bytes(tmp_path, backbone, shapes):
    def interrupt(record):
        raise KeyboardInterrupt

    brief(backbone, out=tmp_path / "unbroken").fit(shapes)
    with pytest.raises(KeyboardInterrupt):
        brief(backbone, out=tmp_path / "broken", callback=interrupt).fit(shapes)
    brief(backbone, out=tmp_path / "broken", resume=True).fit(shapes)
    for name in "model.safetensors", "scores.json", "predictions.csv":
        assert (tmp_path / "broken" / name).read_bytes() == (tmp_path / "unbroken" / name).read_bytes()


@needs_mpi
def test_two_ranks_learn_it(tmp_path, backbone, shapes):
    arguments = "train", shapes, "--model", backbone, "--size", 64, "--epochs", 2, "--out", tmp_path / "run"
    result = run(2, sys.executable, "-m", "striate.cli", *map(str, arguments))
    assert result.returncode == 0, result.stderr
    assert json.loads((tmp_path / "run/scores.json").read_text())["map50"] > 0.9


def test_a_time_budget_ends_the_run(backbone, shapes):
    assert len(brief(backbone, epochs=1000, time_budget=0.2).fit(shapes).history_) < 100


def test_a_network_trains_from_scratch_on_boxes_from_python():
    pictures, boxes = map(list, zip(*SPLITS["train"].values(), strict=True))
    numbered = [[(*row[:4], len(row[4])) for row in rows] for rows in boxes + BOXES]
    fitted = brief(tiny_backbone(), effort="normal").fit(
        pictures, numbered[:24], validation_data=(PICTURES, numbered[24:])
    )
    assert fitted.classes_.tolist() == [4, 6] and fitted.scores_.map50 > 0.8
    assert pickle.loads(pickle.dumps(fitted)).predict(PICTURES) == fitted.predict(PICTURES)


def test_going_on_from_a_detector_keeps_the_classes_that_it_knew(trained):
    pictures, boxes = zip(*scenes({"train": 12}, seed=1)["train"].values(), strict=True)
    renamed = [[(*row[:4], row[4].replace("disc", "wheel")) for row in rows] for rows in boxes]
    further = brief(str(trained[0]), epochs=1, lr=0, validation=0).fit(list(pictures), renamed)
    assert further.classes_.tolist() == ["square", "wheel"]
    square, _ = further.evaluate(
        PICTURES, [[row for row in rows if row[4] == "square"] for rows in BOXES]
    ).average_precision
    assert square > 0.8


def test_explain_and_embed(trained, shapes, tmp_path, detector):
    result = striate(
        "explain", trained[0], shapes / "test/images/te00.png", "--out", tmp_path, "--target", BOXES[0][0][4]
    )
    assert result.status == 0, result.err
    assert f"Why {BOXES[0][0][4]} here?" in (tmp_path / "index.html").read_text("utf-8")
    assert detector.embed(PICTURES).shape[0] == len(PICTURES)


@pytest.mark.parametrize("longest", [64, None])
def test_the_onnx_file_gives_the_final_boxes(detector, tmp_path, longest):
    """With no longest side, a large picture is tiled and has an overview."""
    opened = detector.predictor_
    tiling = data.Tiling(
        **vars(opened.preprocessing) | {"zoom": 1.0 if longest is None else 4.0, "longest": longest}
    )
    Predictor(opened.model, tiling, opened.task).save(tmp_path / "model.safetensors")
    result = striate("export", tmp_path / "model.safetensors", "--out", tmp_path / "model.onnx")
    assert result.status == 0, result.err
    session, ours = (
        onnxruntime.InferenceSession(tmp_path / "model.onnx"),
        st.load(tmp_path / "model.safetensors"),
    )
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    pictures = [PICTURES[0], PICTURES[1].resize((150, 131)), Image.new("RGB", (64, 56), (125,) * 3)]
    if longest is None:
        pictures[1], marked = scene(np.random.default_rng(0), (50, 1300), objects=30)
        assert ours.score(pictures[1:2], [marked]) > 0.8
    for picture, expected in zip(pictures, ours.predict(pictures), strict=True):
        boxes, probabilities, labels = session.run(None, {"samples": np.asarray(picture)[None]})
        assert [classes[label] for label in labels] == [box["label"] for box in expected]
        np.testing.assert_allclose(boxes, np.reshape([box["box"] for box in expected], (-1, 4)), atol=0.2)
        np.testing.assert_allclose(probabilities, [box["probability"] for box in expected], atol=0.01)


@pytest.mark.parametrize("damage", [{"cut": 2}, {"scale": -1}, {"classes": ["a"]}, {"longest": "x"}])
def test_a_damaged_task_is_refused(trained, tmp_path, damage):
    model, metadata, extras = st.Model.load_with_extras(trained[0] / "model.safetensors")
    metadata["predictor"]["task"] |= damage
    model.save(tmp_path / "damaged", metadata=metadata, extras=extras)
    with pytest.raises(st.StriateError, match="cannot read the model"):
        st.load(tmp_path / "damaged")


def test_data_without_boxes_is_refused(tmp_path, backbone):
    with pytest.raises(st.StriateError, match="no readable training picture has a box"):
        brief(backbone).fit(PICTURES, [[]] * len(PICTURES))
    for name, picture in zip(("cat/1.png", "dog/1.png"), PICTURES, strict=False):
        (tmp_path / name).parent.mkdir()
        picture.save(tmp_path / name)
    assert striate("train", tmp_path, "--task", "detect", "--out", tmp_path / "run").refused("needs boxes")
