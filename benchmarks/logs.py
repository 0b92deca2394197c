"""Sensor logs through the command: accuracy on new people, a log of noise, and very long logs. Linux only.

`python -m benchmarks.logs FOLDER PART`, where FOLDER takes the tables and the runs. The parts are:

- `tables RAW`: write HAPT's raw recordings (Reyes-Ortiz and others) as `train.csv` and `test.csv`
- `activity`: train with no options, and score the nine test people
- `noise`: the same on the training log, with noise in place of its channels
- `export`: compare the ONNX file with `predict`
- `long ROWS`: predict a log of so many rows
- `video MINUTES`: predict each window of a video of that length
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

CHANNELS = ["acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z"]
ACTIVITIES = ["walking", "upstairs", "downstairs", "sitting", "standing", "lying"]
TEST_PEOPLE = [2, 4, 9, 10, 12, 13, 18, 20, 24]
RATE, FRAME_RATE = 50, 10


def striate(*arguments: object) -> tuple[str, float, float]:
    """What the command printed, its seconds, and its peak memory in MB."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "striate.cli", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"striate {arguments[0]} failed")
    return printed, time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6


def tables(folder: Path, raw: str) -> None:
    """Every row, with the clock starting again in each recording. Transitions and pauses have no label."""
    labels, logs = np.loadtxt(Path(raw, "labels.txt"), int), []
    for number, person in np.unique(labels[:, :2], axis=0):
        files = [Path(raw, f"{sensor}_exp{number:02}_user{person:02}.txt") for sensor in ("acc", "gyro")]
        log = pd.DataFrame(np.hstack([np.loadtxt(file) for file in files]).round(4), columns=CHANNELS)
        activity = np.full(len(log), "", object)
        for _, _, code, first, last in labels[(labels[:, 0] == number) & (labels[:, 2] <= len(ACTIVITIES))]:
            activity[first - 1 : last] = ACTIVITIES[code - 1]
        logs.append(log.assign(subject=person, time=log.index / RATE, activity=activity))
    log = pd.concat(logs)[["subject", "time", *CHANNELS, "activity"]]
    log[~log.subject.isin(TEST_PEOPLE)].to_csv(folder / "train.csv", index=False)
    log[log.subject.isin(TEST_PEOPLE)].to_csv(folder / "test.csv", index=False)


def train(*arguments: object) -> None:
    printed, seconds, peak = striate("train", *arguments, "--json")
    result = json.loads(printed)
    shown = {key: result[key] for key in ("split", "samples", "metrics", "interval", "warnings")}
    print(f"{shown}, {seconds:.1f} s, {peak:.0f} MB")


def activity(folder: Path) -> None:
    train(folder / "train.csv", "--test", folder / "test.csv", "--out", folder / "activity")


def noise(folder: Path) -> None:
    """Four people's labels on one clock, with no subjects, so that the split is by time."""
    log = pd.read_csv(folder / "train.csv").query("subject <= 6").drop(columns="subject")
    values = np.random.default_rng(0).normal(size=(len(log), len(CHANNELS))).round(4)
    log[CHANNELS], log["time"] = values, np.arange(len(log)) / RATE
    log.to_csv(folder / "noise.csv", index=False)
    train(folder / "noise.csv", "--validation", 0.3, "--no-refit", "--out", folder / "noise")


def export(folder: Path) -> None:
    import onnxruntime

    log = pd.read_csv(folder / "test.csv").query("subject == 2")
    log.to_csv(folder / "person.csv", index=False)
    striate("export", folder / "activity", "--out", folder / "activity.onnx")
    printed, *_ = striate("predict", folder / "activity", folder / "person.csv", "--json")
    records = list(map(json.loads, printed.splitlines()))
    values = log[CHANNELS].to_numpy(np.float32)
    session = onnxruntime.InferenceSession(folder / "activity.onnx")
    windows = np.stack([values[record["start"] : record["end"]] for record in records])
    (probabilities,) = session.run(["probabilities"], {session.get_inputs()[0].name: windows})
    difference = np.abs(probabilities.max(1) - [record["probability"] for record in records]).max()
    print(f"{len(records)} windows; the probabilities differ by at most {difference:.1e}")


def long(folder: Path, rows: str) -> None:
    """The test people's channels again and again, as one unbroken recording."""
    channels = [",".join(line.split(",")[2:-1]) for line in (folder / "test.csv").read_text().splitlines()]
    header, *lines = channels
    with (folder / "long.csv").open("w") as file:
        file.write(f"time,{header}\n")
        file.writelines(f"{row / RATE:.2f},{lines[row % len(lines)]}\n" for row in range(int(rows)))
    printed, seconds, peak = striate("predict", folder / "activity", folder / "long.csv")
    (folder / "long.csv").unlink()
    print(f"{int(rows):,} rows, {printed.count(chr(10)) - 1:,} windows: {seconds:.1f} s, {peak:.0f} MB")


def film(path: Path, seconds: int, speed: int) -> None:
    """Stripes that drift by `speed` pixels a frame."""
    import av

    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", rate=FRAME_RATE, width=96, height=96)
        for number in range(seconds * FRAME_RATE):
            stripes = 127 + 100 * np.sin((np.arange(96) - 1.01 * speed * number) / 4)
            pixels = np.broadcast_to(stripes[:, None], (96, 96, 3)).astype(np.uint8, order="C")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())


def video(folder: Path, minutes: str) -> None:
    if not (folder / "video").exists():
        film(folder / "films/left/1.mp4", 60, -2)
        film(folder / "films/right/1.mp4", 60, 2)
        train(folder / "films", "--epochs", 10, "--no-refit", "--out", folder / "video")
    film(folder / "long.mp4", 60 * int(minutes), 2)
    printed, seconds, peak = striate("predict", folder / "video", folder / "long.mp4", "--windows")
    count, right = len(printed.splitlines()) - 1, printed.count(",right,")
    print(f"{minutes} minutes, {count:,} windows, {right:,} right: {seconds:.1f} s, {peak:.0f} MB")


if __name__ == "__main__":
    place, part, *details = sys.argv[1:]
    Path(place).mkdir(parents=True, exist_ok=True)
    parts = {each.__name__: each for each in (tables, activity, noise, export, long, video)}
    parts[part](Path(place), *details)
