"""The command does what was meant, names things exactly, and harms no file."""

import csv
import io
import json
import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command_line import COMMAND, allow_ctrl_c, striate
from toy_data import NAMES, bars, write_folders, write_splits
from toy_tables import write_table

import striate as st

QUICK = ("--model", "mlp", "--epochs", "2")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals, and any character in a name")


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return write_splits(tmp_path_factory.mktemp("pictures"))


@pytest.fixture(scope="module")
def run(pictures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    assert striate("train", pictures, *QUICK, "--out", folder).status == 0
    return folder


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("shape", "expected"), [((10, 12, 1), "8x8x1"), ((9, 10, 12, 1), "8x8x8x1")])
def test_one_length_is_the_size_of_every_axis(shape, expected):
    samples = np.random.default_rng(0).integers(0, 256, (20, *shape), np.uint8)
    np.savez("data.npz", x_train=samples, y_train=NAMES[np.arange(20) % 2])
    assert f"input {expected}" in striate("train", "data.npz", *QUICK, "--size", 8).err


@posix_only
def test_the_command_that_ctrl_c_prints_resumes_the_run(pictures, run):
    shutil.copytree(run, "my model")
    command = [
        *COMMAND,
        "train",
        pictures,
        "--model",
        "my model",
        "--epochs",
        "150",
        "--size",
        "8x8",
        "--json",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=allow_ctrl_c) as process:
        next(line for line in process.stderr if " loss " in line)
        process.send_signal(signal.SIGINT)
        again = shlex.split(process.stderr.read().partition("to continue: striate ")[2])
    resumed = striate(*again)
    assert resumed.status == 0 and "resuming after" in resumed.err, resumed.err
    assert len(list(Path("runs").iterdir())) == 1 and resumed.json["split"] == "test"


def test_resume_finds_the_run_of_this_data():
    models = {}
    for seed, name in enumerate(["a/train", "b/train"]):
        images, labels = bars(seed=seed)
        write_folders(Path(name), images, NAMES[labels])
        models[name] = striate("train", name, *QUICK, "--json").json["model"]
    for name, model in models.items():
        assert striate("train", Path(name).resolve(), "--resume", "--json").json["model"] == model
    Path("b").rename("moved")
    assert striate("train", "moved/train", "--resume", "--json").json["model"] == models["b/train"]


def test_runs_that_start_together_get_a_folder_each(pictures):
    command = [*COMMAND, "train", pictures, *QUICK, "--json"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    outputs = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0, 0]
    assert len({json.loads(output)["model"] for output in outputs}) == 3


def test_every_verb_says_that_a_run_is_unfinished(pictures):
    def interrupt(record):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        st.Classifier("mlp", epochs=2, out="run", callback=interrupt).fit(pictures)
    picture = pictures / "test/ant/000.png"
    for command in (
        ["predict", "run", picture],
        ["predict", "run/model.safetensors", picture],
        ["evaluate", "run", pictures],
        ["explain", "run", picture, "--out", "why"],
        ["export", "run", "--out", "model.onnx"],
        ["summary", "run"],
        ["train", pictures, "--model", "run"],
    ):
        assert striate(*command).refused("finished"), command


@posix_only
@pytest.mark.parametrize("name", ["猫.png", "cafe\N{COMBINING ACUTE ACCENT}.png", "two\nlines.png"])
def test_every_row_names_its_file(pictures, run, name):
    Path("new").mkdir()
    shutil.copy(pictures / "test/ant/000.png", Path("new", name))
    Path("new", f"empty {name}").touch()
    narrow = os.environ | {"PYTHONIOENCODING": "cp1252"}
    result = subprocess.run([*COMMAND, "predict", run, "new"], capture_output=True, env=narrow)
    assert len(result.stderr.splitlines()) == 1, result.stderr
    files = {str(path) for path in Path("new").iterdir()}
    assert {row["input"] for row in csv.DictReader(io.StringIO(result.stdout.decode()))} == files
    lines = striate("predict", run, "new", "--json").out.splitlines()
    assert {json.loads(line)["input"] for line in lines} == files


@pytest.mark.parametrize("name", ["index.html", "saliency.png", "maps/001-net-0.png"])
def test_explain_keeps_the_users_files(pictures, run, name):
    command = "explain", run, pictures / "test/ant/000.png", "--out"
    assert striate(*command, "why").status == striate(*command, "why", "--target", "bee").status == 0
    assert Path("why", name).exists()
    for mine in Path("why", name), Path("site", name):  # one that the user has edited, and one of their own
        mine.parent.mkdir(parents=True, exist_ok=True)
        mine.write_text("mine")
        assert striate(*command, mine.parts[0]).refused(str(mine)) and mine.read_text() == "mine"
    assert [path for path in Path("site").rglob("*") if path.is_file()] == [Path("site", name)]


def test_the_interval_over_eight_patients_is_wide_and_the_report_names_them():
    """Each patient's samples are alike, and the labels are random, so a patient is all right or all wrong."""
    random, patients = np.random.default_rng(0), np.arange(40).repeat(20)
    values = random.normal(size=(40, 12))[patients] + random.normal(0, 0.3, (800, 12))
    names = [f"patient-{number:02}" for number in patients]
    write_table(Path("data.csv"), values, patient=names, label=NAMES[patients % 2])
    result = striate("train", "data.csv", *QUICK, "--group", "patient", "--json").json
    low, high = result["interval"]
    assert result["samples"] == 160 and high - low > 0.35
    report = Path(result["report"]).read_text()
    assert "8 groups" in report and sum(f"<td>{name}</td>" in report for name in set(names)) == 8


def test_the_files_of_a_run_are_linear_in_the_classes():
    labels = np.arange(2000).repeat(2)
    samples = np.random.default_rng(0).normal(size=(4000, 8, 1)).astype(np.float32)
    st.Classifier("mlp", epochs=1, out="run").fit(
        samples[::2], labels[::2], validation_data=(samples[1::2], labels[1::2])
    )
    assert max(Path("run", name).stat().st_size for name in ("scores.json", "report.html")) < 500_000


def test_a_command_clears_the_decoded_copies_of_samples(tmp_path, monkeypatch):
    monkeypatch.setenv("STRIATE_CACHE", str(tmp_path / "cache"))
    pictures = np.random.default_rng(0).integers(0, 256, (600, 8, 8, 3), np.uint8)
    write_folders(Path("private"), pictures, NAMES[np.arange(600) % 2])
    samples = st.data.read("private").splits["train"]
    st.data.load(samples, st.data.Preprocessing((8, 8, 3)), cache=True)
    assert striate("cache", "--json").json["decoded"]["bytes"] >= pictures.nbytes
    assert str(tmp_path / "cache" / "decoded") in striate("cache", "--clear").out
    assert not [path for path in Path("cache/decoded").rglob("*") if path.is_file()]
