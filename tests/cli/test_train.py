import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from toy_data import NAMES, bars, write_folders

from striate.cli.training import train
from striate.data import SAMPLE_CLASSES, SAMPLE_FOLDER

QUICK = ("--model", "mlp", "--epochs", 2)


def test_it_says_what_it_understood_and_prints_only_json(trained):
    result = trained.json
    assert result["split"] == "test" and min(result["accuracy"], result["balanced_accuracy"]) > 0.9
    assert result["seconds"] > 0 and Path(result["model"]).name == "model.safetensors"
    understood = trained.err[: trained.err.index("epoch  1/12")]
    assert all(fact in understood for fact in ("ant (32)", "30 test", "input 8x8x1"))


def test_with_no_data_it_learns_the_sample_and_suggests_a_command(striate, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = striate("train", "--json")
    assert result.json["accuracy"] >= 0.84
    suggested = shlex.split(result.err.partition("Try next: striate ")[2].splitlines()[0])
    assert "61,706 parameters" in striate(*suggested).out
    assert "sandal (300)" in result.err and "sandal" in Path(result.json["report"]).read_text("utf-8")
    scores = striate("evaluate", result.json["model"], SAMPLE_FOLDER, "--json").json
    assert scores["accuracy"] == result.json["accuracy"] and set(scores["classes"]) == {*SAMPLE_CLASSES}
    assert striate("train", "--resume", "--json").json["accuracy"] == result.json["accuracy"]


def test_the_help_lists_every_option_under_a_heading(striate):
    text = striate("train", "--help").out
    assert all(option.opts[0] in text for option in train.params if option.name != "source")
    assert (
        text.index("Main options:") < text.index("--task") < text.index("Validation:") < text.index("--folds")
    )


def test_runs_are_numbered_and_the_latest_resumes_with_its_own_options(
    striate, pictures, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert striate("train", pictures, "--resume").refused("no run on this data")
    first, second = (striate("train", pictures, *QUICK, "--seed", seed, "--json").json for seed in (1, 2))
    resumed = striate("train", pictures, "--resume", "--json")
    assert first["model"] != second["model"] == resumed.json["model"] and "resuming after 4" in resumed.err
    assert striate("train", pictures, "--resume", "--lr", 0.5).refused("lr was 0.003 and is now 0.5")


def test_nothing_is_written_among_the_data(striate, pictures, tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_data_path", lambda name: tmp_path / name)
    monkeypatch.chdir(pictures)
    before = set(pictures.rglob("*"))
    assert Path(striate("train", ".", *QUICK, "--json").json["model"]).is_relative_to(tmp_path)
    assert set(pictures.rglob("*")) == before


def test_broken_pictures_are_named_before_the_first_epoch(striate, pictures, tmp_path):
    folder = shutil.copytree(pictures, tmp_path / "pictures")
    (folder / "train/ant/empty.jpg").touch()
    # The one-byte form of the escape that clears a terminal, which even Windows allows in a name.
    (folder / "train/bee/cut\x9b2J.png").write_bytes((folder / "train/ant/000.png").read_bytes()[:60])
    result = striate("train", folder, *QUICK, "--out", tmp_path / "run")
    opening = result.err[: result.err.index("epoch 1/2")]
    assert "empty.jpg" in opening and "cut\\x9b2J.png" in opening and "2 unreadable samples" in opening
    assert result.status == 0 and "balanced accuracy" in result.out and "\x9b" not in result.err


def test_the_same_samples_give_the_same_model_in_any_format(striate, tmp_path):
    images, labels = bars()
    write_folders(tmp_path / "png", images, labels)
    np.savez(tmp_path / "arrays.npz", x_train=images, y_train=labels)
    header = ",".join(["label", *(f"pixel{n}" for n in range(64))])
    np.savetxt(
        tmp_path / "table.csv", np.c_[labels, images.reshape(96, -1)], "%d", ",", header=header, comments=""
    )
    answers = set()
    for source in "png", "arrays.npz", "table.csv":
        model = striate(
            "train", tmp_path / source, *QUICK, "--out", tmp_path / f"{source}-run", "--json"
        ).json["model"]
        answers.add(striate("predict", model, tmp_path / "arrays.npz").out)
    assert len(answers) == 1 and len(answers.pop().splitlines()) == 97


def test_a_subject_in_both_of_the_users_splits_is_reported(striate, pictures, tmp_path):
    for split in "train", "test":
        paths = sorted((pictures / split).rglob("*.png"))
        rows = [
            f"{path},{path.parent.name},{split if number else 'Ada'}{number // 3}"
            for number, path in enumerate(paths)
        ]
        (tmp_path / f"{split}.csv").write_text("\n".join(["filename,label,subject", *rows]))
    result = striate("train", tmp_path, *QUICK, "--group", "subject", "--out", tmp_path / "run")
    assert any(line.startswith("warning") and "Ada0" in line for line in result.err.splitlines())
    assert str(pictures) not in (tmp_path / "run/report.html").read_text()


def test_a_model_file_can_be_trained_on_new_classes(striate, model, tmp_path):
    images, labels = bars(seed=5)
    write_folders(tmp_path / "new", images, np.where(labels == 2, "blank", "bar"))
    result = striate("train", tmp_path / "new", "--model", model, "--out", tmp_path / "run", "--json").json
    assert result["split"] == "validation" and result["accuracy"] > 0.9
    assert striate("train", tmp_path / "new", "--model", model, "--out", Path(model).parent).refused(
        "already holds"
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--model", "resnet19"], "no network named 'resnet19'"),
        (["--model", "runs/modle.safetensors"], "No such file"),
        (["--model", "runs/modle"], "No such file"),
        (["--epochs", "0"], "epochs must be"),
        (["--epochs", "many"], "--epochs"),
        (["--size", "8by8"], "--size"),
        (["--threads", "0"], "--threads"),
    ],
)
def test_a_mistake_gives_one_message_and_no_folder(striate, pictures, options, cause, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: pytest.fail("asked the hub"))
    assert striate("train", pictures, *options, "--out", tmp_path / "run").refused(cause)
    assert not (tmp_path / "run").exists()


def test_an_ambiguous_array_is_refused_with_the_option_that_settles_it(striate, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (9, 6, 8, 8), np.uint8)
    np.savez(tmp_path / "cubes.npz", x_train=images, y_train=NAMES.repeat(3)[:, None])
    command = "train", tmp_path / "cubes.npz", *QUICK, "--out", tmp_path / "run"
    assert striate(*command).refused("--layout")
    assert "input 6x8x8x1" in striate(*command, "--layout", "no-channels").err
    assert len(striate("predict", tmp_path / "run", tmp_path / "cubes.npz").out.splitlines()) == 10
