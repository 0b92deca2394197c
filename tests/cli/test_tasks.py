"""The same verbs serve every task."""

import csv
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
import pytest
from command_line import striate
from toy_tables import signals, write_table, write_task

QUICK = ("--model", "mlp", "--epochs", 15)
METRICS = {
    "classify": ["accuracy", "balanced_accuracy"],
    "tag": ["mean_average_precision"],
    "regress": ["rmse", "r2"],
}


class Run(NamedTuple):
    task: str
    root: Path
    result: dict
    notes: str


@pytest.fixture(scope="module", params=METRICS)
def run(request, tmp_path_factory):
    task, root = request.param, tmp_path_factory.mktemp(request.param)
    labels = write_task(root / "old.csv", task)
    write_task(root / "new.csv", task, 40, seed=1, patient=[f"p{number % 4}" for number in range(40)])
    write_task(root / "test.csv", task, 30, seed=2)
    trained = striate(
        "train",
        root / "old.csv",
        *labels,
        *QUICK,
        "--test",
        root / "test.csv",
        "--out",
        root / "run",
        "--json",
    )
    return Run(task, root, trained.json, trained.err)


def predicted(run, source="test.csv"):
    result = striate("predict", run.root / "run", run.root / source, "--json")
    return [json.loads(line, parse_constant=pytest.fail) for line in result.out.splitlines()]


def test_train_says_which_task_it_chose_and_scores_the_test_set(run):
    assert f"task: {run.task}" in run.notes
    assert (run.result["task"], run.result["split"], run.result["samples"]) == (run.task, "test", 30)
    assert list(run.result["metrics"]) == METRICS[run.task] and run.result["warnings"] == []
    assert run.result["metrics"][METRICS[run.task][-1]] > 0.8


def test_evaluate_agrees_with_train(run):
    result = striate("evaluate", run.root / "run", run.root / "test.csv", "--json").json
    assert result["task"] == run.task and result["warnings"] == [] and result["split"] != "train"
    assert result["metrics"] == pytest.approx(run.result["metrics"])
    assert json.loads((run.root / "run/scores.json").read_text())["metrics"] == run.result["metrics"]


def test_evaluate_scores_each_group(run):
    command = "evaluate", run.root / "run", run.root / "new.csv", "--group", "patient"
    groups = striate(*command, "--json").json["groups"]
    assert [(group["group"], group["samples"]) for group in groups] == [(f"p{n}", 10) for n in range(4)]
    assert all(text in striate(*command).out for text in ("in 4 groups", "p3", "would give"))


def test_the_csv_and_the_json_of_predict_say_the_same(run):
    rows = list(csv.DictReader(striate("predict", run.root / "run", run.root / "test.csv").out.splitlines()))
    assert len(rows) == 30
    for row, record in zip(rows, predicted(run), strict=True):
        assert row["input"] == record["input"]
        if run.task == "classify":
            assert row["label"] == record["label"]
        elif run.task == "tag":
            assert row["labels"].split() == record["labels"]
            assert float(row["rust"]) == pytest.approx(record["probabilities"]["rust"], abs=1e-6)
        else:
            assert {name: float(row[name]) for name in ("fat", "mass")} == pytest.approx(
                record["values"], 1e-4
            )


def test_a_sample_with_no_answer_keeps_its_row(run):
    values, _ = signals(3, seed=3)
    values[1, 5] = np.inf
    path = write_table(run.root / "faulty.csv", values)
    good, bad, _ = predicted(run, path)
    assert bad.pop("error") and bad == dict.fromkeys(good) | {"input": "2"}
    result = striate("predict", run.root / "run", path)
    assert result.status == 1 and len({len(row) for row in csv.reader(result.out.splitlines())}) == 1


def test_the_export_agrees_with_predict(run):
    assert striate("export", run.root / "run", "--out", run.root / "model.onnx").status == 0
    session = onnxruntime.InferenceSession(run.root / "model.onnx")
    output = {"regress": "values"}.get(run.task, "probabilities")
    (theirs,) = session.run([output], {"samples": signals(30, seed=2)[0][..., None].astype(np.float32)})
    metadata = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    names = metadata[{"classify": "classes", "tag": "tags", "regress": "columns"}[run.task]]
    records = predicted(run)
    ours = np.array([[record[output][name] for name in names] for record in records])
    np.testing.assert_allclose(theirs / abs(ours).max(0), ours / abs(ours).max(0), atol=1e-4)
    if run.task == "tag":
        given = [np.array(names)[row].tolist() for row in theirs >= metadata["thresholds"]]
        assert given == [record["labels"] for record in records]


def test_explain_takes_a_class_a_tag_or_a_column(run):
    target = {"classify": "raised", "tag": "rust", "regress": "mass"}[run.task]
    command = "explain", run.root / "run", run.root / "test.csv", "--row", 3, "--out", run.root / "why"
    page = Path(striate(*command, "--target", target).out.strip()).read_text()
    assert target in page.partition("<h1>")[2].partition("</h1>")[0]
    assert striate(*command, "--target", "dog").refused("dog")


def test_folds_keep_groups_apart_and_are_reported(tmp_path):
    write_task(tmp_path / "data.csv", "classify", 120, patient=np.arange(120) % 6)
    command = "train", tmp_path / "data.csv", "--model", "mlp", "--epochs", 2, "--folds", 3, "--out"
    result = striate(*command, tmp_path / "run", "--json").json
    assert [fold["samples"] for fold in result["folds"]] == [40] * 3
    mean = np.mean([fold["accuracy"] for fold in result["folds"]])
    assert result["cross_validation"]["accuracy"] == pytest.approx(mean)
    assert "Cross-validation" in Path(result["report"]).read_text()
    assert "resampling" not in striate(*command, tmp_path / "plain", "--group", "none").out


def test_labels_may_be_joined_by_commas_and_a_task_must_exist(tmp_path):
    write_task(tmp_path / "data.csv", "regress")
    command = "train", tmp_path / "data.csv", "--label", "mass,fat", *QUICK, "--out", tmp_path / "run"
    assert striate(*command, "--task", "guess").refused("guess")
    assert "R²" in striate(*command, "--task", "regress").out
    assert striate("predict", tmp_path / "run", tmp_path / "data.csv").out.startswith("input,mass,fat\n")
