"""No time step of a log lies on both sides of a split, and a model answers for each window of a new one."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import striate
from toy_logs import CHANNELS, log, people

import striate as st
from striate import data, tasks
from striate.training import inputs, splits
from striate.training.options import Options
from striate.training.progress import Quiet

QUICK = ("--model", "mlp", "--window", "32", "--epochs", "10", "--batch-size", "16", "--json")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    log(4000).to_csv(folder / "log.csv", index=False)
    assert striate("train", folder / "log.csv", *QUICK, "--out", folder / "run").json["accuracy"] > 0.9
    return folder / "run"


def divided(table, **chosen):
    given, options, monitor = inputs.Inputs(table), Options(**chosen), Quiet()
    dataset, survey = inputs.read(given, options, None, monitor)
    loaded = inputs.load(dataset, data.Preprocessing.choose(survey), given, monitor)
    task, parts = splits.weighted(dataset, loaded, tasks.Classify, given, options, monitor)
    return splits.Splitter(task, data.Seen.empty(), options, 0, monitor).divide(parts, given)


def rows_of(part):
    return {
        row for start, end in zip(part.spans.start, part.spans.end, strict=True) for row in range(start, end)
    }


@pytest.mark.parametrize("episode", [200, 2000])
@pytest.mark.parametrize("options", [{"validation": 0.2}, {"folds": 5}, {"folds": 10, "hop": 3}], ids=str)
def test_one_subjects_steps_lie_on_one_side(episode, options):
    trials = divided(log(4000, episode=episode), window=64, **options).rounds[:-1]
    for _, training, validation in trials:
        assert rows_of(training).isdisjoint(rows_of(validation))
        assert len(set(training.truth)) == 2 and len(rows_of(training)) > 2000 and len(validation)
    assert len(trials) == options.get("folds", 1)


def test_subjects_are_held_out_whole_though_each_has_a_still_moment():
    table = people(5)
    table.loc[table.time < 4, CHANNELS] = 0
    for _, training, validation in divided(table, window=64, folds=5).rounds[:-1]:
        assert len(set(validation.groups)) == 1 and set(validation.groups).isdisjoint(training.groups)


def test_a_few_files_are_held_out_whole_unless_the_folds_are_more():
    logs = [log(1000, seed=n) for n in range(4)]
    _, training, validation = divided(logs, window=64, validation=0.25).rounds[0]
    assert set(training.spans.recording).isdisjoint(validation.spans.recording)
    assert len(divided(logs, window=64, folds=6).held_out) == 6


def test_a_test_log_that_overlaps_the_training_log():
    table = log(4000)
    with pytest.warns(UserWarning, match="time steps"):
        parts = divided(table[:3000], window=64, test=table[2611:].assign(time=lambda t: t.time - 52)).parts
    assert 2500 < max(rows_of(parts["train"])) < 2611 + 11


def test_a_recording_that_was_saved_twice():
    table = pd.concat([people(4), people(1)[17:].assign(subject="again")], ignore_index=True)
    for _, training, validation in divided(table, window=64, folds=5).rounds[:-1]:
        assert {"P0", "again"}.isdisjoint(validation.groups) or {"P0", "again"}.isdisjoint(training.groups)


def test_evaluate_scores_only_steps_that_are_new(run):
    log(4000)[1013:].to_csv("excerpt.csv", index=False)
    assert striate("evaluate", run, "excerpt.csv", "--json").json["split"] == "train"
    pd.concat([log(4000), log(500, seed=1).assign(time=lambda t: t.time + 80)])[5:].to_csv(
        "more.csv", index=False
    )
    result = striate("evaluate", run, "more.csv", "--json").json
    assert result["split"] == "unseen" and 25 <= result["samples"] <= 29


def test_noise_scores_chance():
    random = np.random.default_rng(0)
    table = log(12_000, episode=100).assign(
        **{name: random.normal(size=12_000).cumsum() for name in CHANNELS}
    )
    table.assign(activity=random.choice(["a", "b"], 120).repeat(100)).to_csv("noise.csv", index=False)
    low, high = striate("train", "noise.csv", *QUICK, "--folds", "3", "--out", "run").json["interval"]
    assert low < 0.56 and high > 0.44


def test_predict_gives_one_object_a_window(run):
    table = people(2, first=5).drop(columns="activity")
    table.to_csv("new.csv", index=False)
    result = striate("predict", run, "new.csv", "--hop", "100", "--json")
    records = list(map(json.loads, result.out.splitlines()))
    assert [(x["input"], x["start"], x["end"]) for x in records] == [
        ("new.csv", n, n + 32) for n in range(0, 2000, 100)
    ]
    assert [x["label"] for x in records] == 2 * (5 * ["walk"] + 5 * ["run"])
    assert striate("predict", run, "new.csv").out.startswith("input,start,end,label")
    assert striate("predict", run, "new.csv", "--window", "50").refused("windows of 32 rows")

    model = st.load(run).set_params(hop=100)
    assert model.predict(table).tolist() == [x["label"] for x in records]
    assert model.predict(table[CHANNELS].to_numpy()[:1000]).tolist() == 5 * ["walk"] + 5 * ["run"]
    assert model.predict_windows(table) == [{**x, "input": "the log"} for x in records]


def test_the_report_and_explain_show_the_time_line(run):
    log(seed=9).to_csv("new.csv", index=False)
    assert striate("explain", run, "new.csv", "--row", "40", "--out", "why").status == 0
    report, page = (path.read_text("utf-8") for path in (run / "report.html", Path("why/index.html")))
    assert all(f'data-name="{lane}"' in report for lane in (*CHANNELS, "truth", "prediction"))
    assert 'class="frame"' in page and 'data-name="truth"' not in page and "Why run?" in page
