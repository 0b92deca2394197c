"""`striate train` and `Classifier.fit` under mpiexec."""

import json
import sys

import numpy as np
import pytest
from cluster.launching import MPIEXEC, needs_mpi, run
from toy_masks import write_pairs
from toy_tables import write_task

import striate as st

pytestmark = needs_mpi

STRIATE = [sys.executable, "-m", "striate.cli"]
FIT = """
import os, signal, sys
import numpy as np
import striate as st
from striate import nn

data, out, fatal_epoch = np.load(sys.argv[1]), sys.argv[2], int(sys.argv[3])
processes = st.cluster.gather(os.getpid())

def callback(record):
    if record["epoch"] == fatal_epoch:
        os.kill(processes[-1], signal.SIGKILL)

net = nn.Sequential(nn.Conv(4, 3), nn.Tanh(), nn.Flatten(), nn.Dense(2))
classifier = st.Classifier(net, epochs=4, batch_size=16, seed=0, out=out, resume=True, callback=callback)
classifier.fit(data["x"], data["y"])
"""


def save_signals(path, seed=0):
    random = np.random.default_rng(seed)
    y = np.arange(100) % 2
    np.savez(path, x=random.standard_normal((100, 24, 1), np.float32) + y[:, None, None], y=y)
    return path


@pytest.fixture
def signals(tmp_path):
    return save_signals(tmp_path / "signals.npz")


def weights(folder):
    model = st.Classifier.load(folder / "model.safetensors").model_
    return np.concatenate([variable.numpy().ravel() for variable in model.parameters])


def test_a_killed_job_ends_and_resumes_on_another_number_of_ranks(signals, tmp_path):
    fit, job, alone = [sys.executable, "-c", FIT, signals], tmp_path / "job", tmp_path / "alone"
    killed = run(2, *fit, job, 2)
    assert killed.returncode != 0 and not (job / "model.safetensors").exists()
    before = (job / "history.csv").read_text()
    assert len(before.splitlines()) == 3, killed.stderr

    for result in run(3, *fit, job, 0), run(1, *fit, alone, 0):
        assert result.returncode == 0, result.stderr
    assert (
        (job / "history.csv").read_text().startswith(before)
    )  # seconds included, so they were not run again
    np.testing.assert_allclose(weights(job), weights(alone), atol=1e-5)


def test_the_command_learns_and_speaks_once(signals, tmp_path):
    result = run(2, *STRIATE, "train", signals, "--epochs", 10, "--out", tmp_path / "run", "--json")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["accuracy"] > 0.8 and result.stderr.count("network:") == 1


def test_a_mistake_is_reported_once(tmp_path):
    result = run(2, *STRIATE, "train", tmp_path / "absent", "--out", tmp_path / "run")
    assert result.returncode != 0 and result.stderr.count("absent") == 1 and "Traceback" not in result.stderr


def test_ranks_with_different_data_do_not_train(signals, tmp_path):
    first, second = (
        [*STRIATE, "train", path, "--out", tmp_path / "run"]
        for path in (signals, save_signals(tmp_path / "other.npz", seed=1))
    )
    result = run(1, MPIEXEC, "-n", 1, *first, ":", "-n", 1, *second)
    assert result.returncode != 0 and result.stderr.count("do not have the same data") == 1
    assert not (tmp_path / "run" / "model.safetensors").exists()


@pytest.mark.parametrize("task", ["tag", "regress"])
def test_other_tasks_cross_validate_as_they_do_alone(task, tmp_path):
    labels = write_task(tmp_path / "data.csv", task)
    train = [*STRIATE, "train", tmp_path / "data.csv", *labels, "--model", "mlp", "--epochs", 3, "--folds", 2]
    job, alone = (run(ranks, *train, "--out", tmp_path / str(ranks), "--json") for ranks in (2, 1))
    assert job.returncode == 0, job.stderr
    assert json.loads(job.stdout)["metrics"] == pytest.approx(json.loads(alone.stdout)["metrics"], rel=0.01)


def test_ranks_share_a_segmenters_patches_and_its_validation(tmp_path):
    write_pairs(tmp_path / "data", range(16), (16, 16))
    options = "--effort", "quick", "--batch-size", 4, "--validation", 0.25, "--time-budget", 600, "--json"
    job = run(2, *STRIATE, "train", tmp_path / "data", "--out", tmp_path / "run", *options)
    assert job.returncode == 0, job.stderr
    assert json.loads(job.stdout)["metrics"]["dice"] > 0.8
