"""Logs, with one row a time step, in the forms that people have."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from toy_logs import CHANNELS, log, people

from striate import StriateError, data

START = pd.Timestamp("2024-03-01 23:59:40")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(table, name="log.csv", **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(name, index=False, **options)
    return name


def read(table, **hints):
    return data.read(save(table), hints=data.Hints(**hints))


def windows(table, **hints):
    return read(table, **hints).splits["train"]


def unlabelled(table, schema):
    (samples,) = data.read_inputs([save(table, "new.csv")], hints=data.Hints(schema=schema))
    return samples


def assert_same(found, expected):
    np.testing.assert_allclose(found.items, expected.items, atol=1e-6)
    assert found.labels.tolist() == expected.labels.tolist()


def moments(table):
    return START + pd.to_timedelta((table.time * 1000).round(), "ms")


def test_a_window_is_the_rows_that_it_names():
    table = log()
    dataset = read(table)
    samples, schema = dataset.splits["train"], dataset.schema
    assert (schema.values, schema.labels, schema.shape, schema.hop) == (
        (*CHANNELS,),
        ("activity",),
        (64, 3),
        32,
    )
    assert schema.interval == pytest.approx(0.02)
    for row, (start, end) in enumerate(zip(samples.spans.start, samples.spans.end, strict=True)):
        np.testing.assert_allclose(samples.items[row], table[CHANNELS][start:end], atol=1e-6)
        assert (table.activity[start:end] == samples.labels[row]).mean() >= 0.9
    assert data.Schema.from_json(json.loads(json.dumps(schema.to_json()))) == schema


CLOCKS = {
    "iso": lambda t: {"stamp": t},
    "zoned": lambda t: {"when": t.dt.tz_localize("Europe/Oslo").map(pd.Timestamp.isoformat)},
    "unix ms": lambda t: {"timestamp": (t - pd.Timestamp(0)) // pd.Timedelta(1, "ms")},
    "unix ns": lambda t: {"time": (t - pd.Timestamp(0)) // pd.Timedelta(1, "ns")},
    "unit in heading": lambda t: {"Time (ms)": (t - START) // pd.Timedelta(1, "ms")},
    "day first": lambda t: {"at": t.dt.strftime("%d/%m/%Y %H:%M:%S.%f")},
    "month first": lambda t: {"at": t.dt.strftime("%m/%d/%y %I:%M:%S.%f %p")},
    "named month": lambda t: {"at": t.dt.strftime("%d-%b-%Y %H:%M:%S.%f")},
    "two columns": lambda t: {"Date": t.dt.strftime("%d.%m.%Y"), "Time": t.dt.strftime("%H:%M:%S:%f")},
    "calendar": lambda t: {
        **{part: getattr(t.dt, part) for part in ("year", "month", "day", "hour", "minute", "second")},
        "ms": t.dt.microsecond // 1000,
    },
    "secs and nsecs": lambda t: {"secs": (t - START).dt.seconds, "nsecs": t.dt.microsecond * 1000},
    "past midnight": lambda t: {"time": t.dt.strftime("%H:%M:%S.%f")},
    "stopwatch": lambda t: {"time": (t + pd.Timedelta(20, "s")).dt.strftime("%M:%S.%f")},
    "duration": lambda t: {"elapsed": t - START},
    "whole seconds": lambda t: {"time": t.dt.strftime("%Y-%m-%d %H:%M:%S")},
    "spreadsheet": lambda t: {"time": (t - pd.Timestamp("1899-12-30")) / pd.Timedelta(1, "D")},
    "two clocks": lambda t: {"time": t, "seconds_elapsed": (t - START).dt.total_seconds()},
}


@pytest.mark.parametrize("form", CLOCKS)
def test_forms_of_the_clock(form):
    table = log().drop(range(1500, 1650))
    dataset = read(pd.DataFrame(CLOCKS[form](moments(table))).join(table.drop(columns="time")))
    assert dataset.schema.interval * dataset.schema.clock_unit == pytest.approx(0.02, rel=1e-3)
    assert_same(dataset.splits["train"], windows(table))


DISORDERS = {
    "shuffled": lambda table: table.sample(frac=1, random_state=0),
    "newest first": lambda table: table[::-1],
    "sorted by label": lambda table: table.sort_values("activity", kind="stable"),
    "rows written twice": lambda table: pd.concat([table, table[::7]]).sort_values("time"),
    "jitter": lambda table: table.assign(
        time=table.time + np.random.default_rng(0).uniform(-0.008, 0.008, 2000)
    ),
    "bursts": lambda table: table.assign(time=table.index // 10 / 5 + table.index % 10 / 1e4),
    "counters": lambda table: table.assign(
        n=table.index, packet=table.index % 256, odometer=table.index**1.5
    ),
    "the label again": lambda table: table.assign(kind=table.activity.map({"walk": 1, "run": 2}), age=31),
}


@pytest.mark.parametrize("disorder", DISORDERS)
def test_disorder_changes_nothing(disorder):
    assert_same(windows(DISORDERS[disorder](log())), windows(log()))


def test_subjects_may_be_interleaved():
    table = people().sort_values("time", kind="stable")
    samples = windows(table)
    assert_same(samples, windows(people()))
    subjects = table.subject.to_numpy()
    assert (subjects[samples.spans.start] == samples.groups).all()
    assert (subjects[samples.spans.end - 1] == samples.groups).all()


@pytest.mark.parametrize("told_by", ["subject", "trial", "restart"])
def test_no_window_crosses_from_one_recording_to_the_next(told_by):
    table = people(rows=300).assign(activity="walk")
    if told_by == "restart":
        table = table.drop(columns="subject")
    else:
        table = table.rename(columns={"subject": told_by}).assign(time=table.index / 50)
    spans = windows(table, window=64, hop=7).spans
    assert (spans.start // 300 == (spans.end - 1) // 300).all() and len(spans.start) == 4 * 34


def test_short_gaps_are_filled_and_long_ones_are_not_crossed():
    table = log(1000).assign(x=lambda t: np.abs(t.index - 700.0), activity="walk")
    table.loc[100:104, "x"], table.loc[800:805, "y"] = np.nan, np.nan
    samples = windows(table.drop([*range(200, 205), *range(400, 406)]), window=50, hop=50)
    starts = [*range(0, 400, 50), *(start for start in range(406, 951, 50) if start != 756)]
    np.testing.assert_allclose(samples.items[:, :, 0], np.abs(np.add.outer(starts, range(50)) - 700.0))


def test_a_slow_channel_is_drawn_in():
    table = log().assign(pulse=lambda t: np.sin(t.time).where(t.index % 10 == 0))
    samples = windows(table)
    np.testing.assert_allclose(samples.items[0][:, 3], np.sin(table.time[:64]), atol=0.01)


def test_unlabelled_stretches_are_left_out_but_predicted():
    table = log()
    table.loc[:299, "activity"] = None
    dataset = read(table)
    assert dataset.splits["train"].spans.start.min() == 320
    assert unlabelled(table, dataset.schema).spans.start.tolist() == list(range(0, 1937, 32))


def test_numbers_are_averaged_and_tags_are_kept():
    table = log().drop(columns="activity").assign(speed=lambda t: np.sin(t.time / 3).round(5))
    samples = windows(table, label="speed", window=100, hop=100)
    np.testing.assert_allclose(samples.labels, table.speed.to_numpy().reshape(-1, 100).mean(1), atol=1e-9)
    table = table.drop(columns="speed").assign(wet=table.index // 400 % 2, cold=table.index // 1000)
    assert windows(table, window=200, hop=400).labels.tolist() == [[0, 0], [1, 0], [0, 0], [1, 1], [0, 1]]


def test_another_rate_is_converted_or_refused():
    schema = read(log()).schema
    expected = unlabelled(log(noise=0), schema)
    faster = unlabelled(log(4000, episode=1000, rate=100, noise=0), schema)
    np.testing.assert_allclose(faster.items, expected.items, atol=1e-3)
    assert faster.spans.start[1] == 64 and "100 Hz" not in faster.name(0) and "converted" in faster.notes[0]
    in_thousandths = log(noise=0).assign(time=lambda t: t.time * 1000)
    np.testing.assert_array_equal(unlabelled(in_thousandths, schema).items, expected.items)
    assert "can be converted only" in str(unlabelled(log(rate=10), schema).items[0])


def test_new_logs_are_read_by_name():
    schema = read(log()).schema
    expected = unlabelled(log(), schema).items
    np.testing.assert_array_equal(unlabelled(log()[["z", "y", "time", "x"]], schema).items, expected)
    assert "lacks 1 column" in str(unlabelled(log().drop(columns="y"), schema).items[0])
    assert "longest unbroken stretch is 40" in str(unlabelled(log(40), schema).items[0])


@pytest.mark.parametrize(("rate", "rows", "window"), [(50, 4000, 128), (1, 4000, 32), (12000, 20000, 1024)])
def test_the_default_window_follows_the_rate(rate, rows, window):
    assert read(log(rows, rate=rate, episode=rows // 2).rename(columns={"time": "time_s"})).schema.shape == (
        window,
        3,
    )


def test_a_log_with_no_header():
    save(log(subject=7)[["subject", "activity", "time", *CHANNELS]], header=False)
    dataset = data.read("log.csv", hints=data.Hints(group="1"))
    assert_same(dataset.splits["train"], windows(log()))
    save(log(subject=7)[["subject", "time", *CHANNELS]], "new.csv", header=False)
    (samples,) = data.read_inputs(["new.csv"], hints=data.Hints(schema=dataset.schema))
    np.testing.assert_allclose(samples.items[0], log()[CHANNELS][:64], atol=1e-6)


def test_only_the_last_row_may_be_cut_off():
    text = log().to_csv(index=False, lineterminator="\n")
    Path("log.csv").write_text(text + "40.0,0.1")
    assert len(data.read("log.csv").splits["train"]) == len(windows(log()))
    Path("log.csv").write_text(text.replace("\n10.0,", "\n10.0,0.1\n10.0,"))
    with pytest.raises(StriateError, match="line 502 has 2 cells"):
        data.read("log.csv")


def test_a_log_with_no_clock_is_read_as_one_or_questioned():
    table = log().drop(columns="time")
    assert read(table).schema.is_log
    table.columns = ["alpha", "beta", "gamma", "label"]
    with pytest.raises(StriateError, match=r"may be a log.*--window.*--shape"):
        read(table)
    assert len(windows(table, window=100, hop=100)) == 20 and len(windows(table, shape=(3, 1))) == 2000


@pytest.mark.parametrize("seed", range(5))
def test_a_sorted_table_of_samples_is_no_log(seed):
    random = np.random.default_rng(seed)
    classes, size = np.arange(60 * (1 + seed)) // 20, np.sort(random.normal(size=60 * (1 + seed)))
    for label, centres in (classes, 9 * classes), (size, size):
        values = centres[:, None] + random.normal(size=(len(label), 4))
        assert not read(pd.DataFrame(values, columns=list("abcd")).assign(label=label)).schema.is_log


def test_samples_with_dates_are_questioned():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(300, 2)), columns=["a", "b"])
    dates = START.floor("D") + pd.to_timedelta(random.integers(0, 900, 300), "D")
    with pytest.raises(StriateError, match=r"may be a log.*--shape"):
        read(table.assign(date=dates, label=random.integers(0, 2, 300)))


@pytest.mark.parametrize("names", [list("abcd"), [1, 2, 3, 4]])
def test_any_column_may_tell_interleaved_machines_apart(names):
    table = people().drop(columns="subject").assign(pump=np.repeat(names, 1000))
    assert_same(windows(table.sort_values("time", kind="stable")), windows(people()))


def test_a_count_within_each_second_is_no_machine():
    table = log(rate=25).assign(x=lambda t: np.sin(t.time), y=lambda t: np.cos(t.time))
    assert_same(windows(table.assign(time=table.time // 1, tick=table.index % 25), window=64), windows(table))


def test_a_row_for_each_channel_is_refused():
    table = log().melt(["time", "activity"], var_name="sensor").sort_values("time", kind="stable")
    with pytest.raises(StriateError, match="give each channel a column"):
        read(table)


def test_a_subject_that_returns_with_no_clock_is_another_recording():
    table = people(3, rows=300).drop(columns="time").replace("P2", "P0")
    spans = windows(table, window=64).spans
    assert (spans.start // 300 == (spans.end - 1) // 300).all()


def test_lines_that_end_in_a_semicolon():
    Path("log.txt").write_text(log().to_csv(index=False, header=False).replace("\n", ";\n"))
    assert_same(data.read("log.txt").splits["train"], windows(log()))


def test_files_of_subjects_and_of_splits():
    for n, split in enumerate(["train", "train", "train", "test"]):
        save(log(1000, seed=n), f"set/{split}/subject{n}.csv")
    save(pd.DataFrame({"subject": [1, 2], "age": [30, 40]}), "set/people.csv")
    splits = data.read("set").splits
    assert [set(part.groups) for part in splits.values()] == [
        {"subject0", "subject1", "subject2"},
        {"subject3"},
    ]
    assert splits["train"].spans.end.max() <= 1000


def test_folders_of_logs_with_their_own_labels_are_groups():
    for n, name in enumerate(["alice", "alice", "bob"]):
        save(log(1000, seed=n), f"set/{name}/day{n}.csv")
    assert set(data.read("set").splits["train"].groups) == {"alice", "bob"}


@pytest.mark.parametrize("columns", [["time", *CHANNELS], CHANNELS])
def test_one_file_a_recording_in_class_folders(columns):
    for n in range(12):
        save(log(90 + n, seed=n)[columns], f"set/{'ab'[n % 2]}/{n}.csv")
    samples = data.read("set").splits["train"]
    assert samples.items.shape == (12, 91, 3)
    assert [name[0] for name in samples.names] == samples.labels.tolist()


def test_a_log_with_no_labels_may_have_a_test_log_with_some():
    save(log(subject=1).drop(columns="activity"), "set/train.csv")
    save(log(seed=1).assign(anomaly=lambda t: t.index // 1000).drop(columns="activity"), "set/test.csv")
    splits = data.read("set", hints=data.Hints(task="anomaly")).splits
    assert splits["train"].labels is None and set(splits["test"].labels) == {0, 1}


def test_a_table_may_label_the_files():
    for n in range(6):
        save(log(1000, seed=n).drop(columns="activity"), f"set/logs/take{n}.csv")
    files = [f"logs/take{n}.csv" for n in range(6)]
    save(pd.DataFrame({"file": files, "person": list("aabbcc"), "label": list("uvuvuv")}), "set/labels.csv")
    samples = data.read("set").splits["train"]
    assert set(zip(samples.names, samples.groups, samples.labels, strict=True)) == set(
        zip(files, "aabbcc", "uvuvuv", strict=True)
    )


def test_frames_and_arrays():
    table, expected = people(), windows(people())
    indexed = table.drop(columns="time").set_index(moments(table).rename(None))
    hints = data.Hints(window=128)
    for dataset in (
        data.read(table),
        data.read(indexed),
        data.read(table, table.activity),
        data.read([part for _, part in table.groupby("subject")]),
        data.read(table[CHANNELS].to_numpy(), list(table.activity), groups=table.subject, hints=hints),
    ):
        assert_same(dataset.splits["train"], expected)
        assert dataset.splits["train"].groups.tolist() == expected.groups.tolist()
    with pytest.raises(StriateError, match="4,000 labels, one a row"):
        data.read(table, ["walk"] * 30)


def test_overlap_costs_no_memory():
    samples = windows(log(12_000, episode=6000), window=1024, hop=1)
    preprocessing = data.Preprocessing.choose(data.survey(samples))
    tracemalloc.start()
    loaded = data.load(samples, preprocessing, threads=1)
    preprocessing.fitted(loaded.array, threads=1)
    assert data.Seen.of(loaded).includes(loaded).all()
    next(data.batches(loaded.array, size=16, seed=0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < loaded.array.size * loaded.array.itemsize / 3
