import csv
import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from toy_data import NAMES, SHAPE, bars, small_net, write_folders

import striate as st
from striate.program.devices import chosen_precision
from striate.text import spreadsheet_cell, spreadsheet_line


def test_evaluate_scores_the_test_split_as_train_did(striate, model, pictures, trained):
    result = striate("evaluate", model, pictures, "--json").json
    assert (result["accuracy"], result["samples"]) == (trained.json["accuracy"], 30)
    assert result["classes"] == NAMES.tolist() and np.sum(result["confusion"], axis=1).tolist() == [10] * 3


def test_evaluate_matches_classes_by_name_and_reports_a_stranger(striate, model, pictures, tmp_path):
    for name in "bee", "cow":
        shutil.copytree(pictures / "test" / name, tmp_path / name)
    result = striate("evaluate", model, tmp_path, "--json").json
    assert result["accuracy"] > 0.85 and np.sum(result["confusion"], axis=1).tolist() == [0, 10, 10]
    shutil.copytree(pictures / "test/ant", tmp_path / "dog")
    assert striate("evaluate", model, tmp_path).refused("unknown class dog")


def test_predict_gives_a_row_for_each_input_in_order(striate, model, pictures, tmp_path):
    (tmp_path / "broken.png").write_text("no picture")
    inputs = [
        pictures / "test/cow/029.png",
        tmp_path / "broken.png",
        tmp_path / "gone.png",
        pictures / "test/ant/000.png",
    ]
    result = striate("predict", model, *inputs)
    rows = list(csv.DictReader(result.out.splitlines()))
    assert result.status == 1 and [row["input"] for row in rows] == list(map(str, inputs))
    assert [row["label"].partition(":")[0] for row in rows] == ["cow", "error", "error", "ant"]
    first, second, *_ = map(json.loads, striate("predict", model, *inputs, "--json").out.splitlines())
    assert (
        first["probability"]
        == first["probabilities"]["cow"]
        == pytest.approx(float(rows[0]["probability"]), abs=1e-6)
    )
    assert second["label"] is None and "not a picture" in second["error"]


def test_predict_names_a_tables_rows_by_id_or_number(striate, model, tmp_path):
    images, _ = bars(600, seed=2)
    pixels, columns = images.reshape(600, -1), ",".join(f"pixel{n}" for n in range(64))
    np.savetxt(tmp_path / "plain.csv", pixels, "%d", ",", header=columns, comments="")
    np.savetxt(
        tmp_path / "ids.csv", np.c_[[70, 50], pixels[:2]], "%d", ",", header=f"id,{columns}", comments=""
    )
    rows = list(
        csv.DictReader(
            striate("predict", model, tmp_path / "plain.csv", tmp_path / "ids.csv").out.splitlines()
        )
    )
    assert st.Classifier.load(model).predict(tmp_path / "ids.csv").tolist() == [
        row["label"] for row in rows[600:]
    ]
    assert [int(row["input"]) for row in rows] == [*range(1, 601), 70, 50]
    assert [row["label"] for row in rows[:600]] == st.Classifier.load(model).predict(images).tolist()


@pytest.mark.parametrize(
    ("cells", "line"),
    [
        (["-1", "2.5e-3"], "-1,2.5e-3"),
        (["1,5", "2"], '"1,5",2'),
        (["-1", "-1+2"], "-1,'-1+2"),
        (["", "a\nb"], ',"a\nb"'),
        ([""], ""),
    ],
)
def test_only_numbers_are_written_as_they_are(cells, line):
    assert spreadsheet_line(cells) == line


def test_class_names_stay_text(striate, tmp_path):
    images, labels = bars()
    markup = "[bold]x:smile:" if os.name == "posix" else "[bold]x"  # Windows allows no colon in a name
    paths = write_folders(tmp_path / "data", images, np.array(["=1+1", markup, "-1"])[labels])
    trained = striate("train", tmp_path / "data", "--model", "mlp", "--epochs", 12, "--out", tmp_path / "run")
    assert markup in trained.err
    assert markup in striate("evaluate", tmp_path / "run", tmp_path / "data").out
    rows = csv.DictReader(striate("predict", tmp_path / "run", *paths[::32]).out.splitlines())
    assert [row["label"] for row in rows] == ["'=1+1", markup, "-1"]
    assert list(map(spreadsheet_cell, ["@a", " +b", "-1+2", "\t=c", "-1.5e3"])) == [
        "'@a",
        "' +b",
        "'-1+2",
        "\\t=c",
        "-1.5e3",
    ]


def test_ordinary_characters_in_names_are_left_alone():
    name = "Capture d\u2019\u00e9cran 9.41\u202fAM.png"
    assert spreadsheet_cell(name) == name and spreadsheet_cell("a\u202egnp.exe") == "a\\u202egnp.exe"


def test_a_file_that_is_no_classifier_is_refused(striate, model, pictures, tmp_path):
    (tmp_path / "pickle.safetensors").write_bytes(pickle.dumps(print))
    (tmp_path / "cut.safetensors").write_bytes(Path(model).read_bytes()[:-100])
    st.Model(small_net(), SHAPE).save(tmp_path / "bare.safetensors")
    for name, cause in (
        ("pickle", "not a model file"),
        ("cut", "cut off"),
        ("bare", "bare Model"),
        ("x", "No such file"),
    ):
        result = striate("predict", tmp_path / f"{name}.safetensors", pictures)
        assert result.refused(cause) and not result.out


def test_summary_of_a_saved_model_at_another_size(striate, tmp_path):
    path = tmp_path / "model.safetensors"
    st.Model(st.nn.Conv(4, 3), (8, 8, 1)).save(path)
    assert striate("summary", path, "--input", "20x30x1", "--json").json["layers"][-1]["shape"] == [18, 28, 4]
    assert striate("summary", path, "--input", "20x30x3").refused("the model takes")
    assert striate("summary", path, "--input", "20x1").refused("the model takes")


def test_summary(striate, model):
    result = striate("summary", "lenet5", "--input", "32x32x1", "--json").json
    first = result["layers"][0]
    assert (result["parameters"], first["shape"], first["weights"], first["biases"]) == (
        61706,
        [28, 28, 6],
        150,
        6,
    )
    assert first["receptive_field"] == [5, 5]
    assert striate("summary", model, "--json").json["layers"][-1]["shape"] == [3]
    assert striate("summary", model, "--input", "9x9x1").refused("the model takes")
    assert striate("summary", model, "--classes", 7).refused("leave out --classes")
    assert striate("summary", "lenet5", "--input", "32x0").refused("--input")


def test_filter_finds_the_edge_and_never_replaces_its_input(striate, tmp_path):
    Image.fromarray(np.uint8([[10] * 3 + [0] * 3] * 6)).save(image := tmp_path / "step.png")
    assert striate("filter", image, "--kernel", "vertical", "--out", tmp_path / "new/edges.png").status == 0
    assert np.asarray(Image.open(tmp_path / "new/edges.png")).tolist() == [[128, 255, 255, 128]] * 4
    assert striate("filter", image, "--out", tmp_path / "new/../step.png").refused("would replace the input")
    assert striate("filter", image, "--out", tmp_path / "edges").refused("suffix")
    assert striate("filter", image, "--kernel", "sobel-z", "--out", tmp_path / "z.png").refused("sobel-z")


def test_explain_writes_a_page_about_the_chosen_class(striate, model, pictures, tmp_path):
    command = "explain", model, pictures / "test/ant/000.png", "--out", tmp_path
    assert "What speaks for cow?" in Path(striate(*command, "--target", "cow").out.strip()).read_text()
    assert striate(*command, "--target", "dog").refused("unknown class dog")
    assert striate(*command, "--row", 2).refused("holds 1")


def test_export_agrees_with_predict(striate, model, tmp_path):
    assert striate("export", model, "--out", tmp_path / "model.onnx").status == 0
    session, images = onnxruntime.InferenceSession(tmp_path / "model.onnx"), bars(7)[0]
    probabilities = session.run(None, {session.get_inputs()[0].name: images})[0]
    np.testing.assert_allclose(probabilities, st.Classifier.load(model).predict_proba(images), atol=1e-4)
    for given in model, Path(model).parent:
        assert striate("export", given, "--out", model).refused("would replace the input")


def test_evaluate_takes_a_precision(striate, model, pictures):
    try:
        rounded = striate("evaluate", model, pictures, "--precision", "int16", "--json").json
        assert chosen_precision() == "int16"
    finally:
        st.set_precision(None)
    assert rounded["accuracy"] == striate("evaluate", model, pictures, "--json").json["accuracy"]
