"""What Windows and macOS do in their own way."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from command_line import COMMAND
from toy_data import bars, write_folders

import striate as st
from striate import operating_systems, resources
from striate.files import OutputFolder, replacing
from striate.training.run_folder import HISTORY, Run

on_windows = pytest.mark.skipif(sys.platform != "win32", reason="only Windows does this")


def test_the_size_of_memory_is_known():
    assert 2**29 < operating_systems.physical_memory() < 2**46


@pytest.mark.parametrize(
    ("levels", "threads"),
    [({"Performance": 8, "Efficiency": 2}, 8), ({"Super": 4, "Performance": 6}, 10), ({}, 10)],
)
def test_a_mac_works_without_its_efficiency_cores(monkeypatch, levels, threads):
    answers = {"hw.nperflevels": len(levels).to_bytes(4, sys.byteorder)}
    for level, (name, cores) in enumerate(levels.items()):
        answers[f"hw.perflevel{level}.name"] = name.encode() + b"\0"
        answers[f"hw.perflevel{level}.logicalcpu"] = cores.to_bytes(4, sys.byteorder)
    monkeypatch.setattr(operating_systems, "_sysctl", answers.get)
    monkeypatch.setattr(resources, "efficiency_cores", operating_systems.efficiency_cores.__wrapped__)
    monkeypatch.setattr(resources, "usable_cores", lambda: 10)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(sys, "platform", "darwin")
    assert resources.default_threads() == threads


def test_a_file_that_is_open_for_a_moment_is_still_replaced(tmp_path):
    path = tmp_path / "model"
    path.write_text("old")
    with path.open() as scanned, replacing(path) as temporary:
        temporary.write_text("new")
        threading.Timer(0.05, scanned.close).start()
    assert path.read_text() == "new"


@on_windows
def test_a_file_that_stays_open_is_named_and_kept(tmp_path):
    path = tmp_path / "model"
    path.write_text("old")
    refusal = pytest.raises(PermissionError, match="another program may have the file open")
    with refusal as error, path.open(), replacing(path) as temporary:
        temporary.write_text("new")
    assert error.value.filename == str(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_a_run_goes_on_while_its_history_is_open_in_a_spreadsheet(tmp_path):
    run, history = Run(tmp_path, resume=False), [{"epoch": epoch} for epoch in (1, 2, 3)]
    run.write_history(history[:1], "accuracy")
    with (tmp_path / HISTORY).open():
        run.write_history(history[:2], "accuracy")
    run.write_history(history, "accuracy")
    assert len((tmp_path / HISTORY).read_text().splitlines()) == 4


@on_windows
def test_results_get_names_that_windows_allows(tmp_path):
    names = ["scans/10:30:00.png", 'what?"*.png', r"C:\scans\left.png"]
    assert list(map(OutputFolder(tmp_path).claim, names)) == ["10-30-00", "what---", "left"]


def test_predictions_for_names_in_any_script_reach_a_pipe_as_utf8(tmp_path):
    images, labels = bars()
    names = np.array(["猫", "κότα", "żubr"])[labels]
    st.Classifier("mlp", epochs=1).fit(images, names).save(tmp_path / "model.safetensors")
    paths = write_folders(tmp_path / "写真", images[:3], ["ñ"] * 3)
    inputs = [paths[0].with_name("*.png")] if os.name == "nt" else paths  # its shells expand no wildcards
    command = [*COMMAND, "predict", tmp_path / "model.safetensors", *inputs]
    rows = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout.splitlines()[1:]
    assert sorted(row.split(",")[0] for row in rows) == list(map(str, paths))
    assert {row.split(",")[1] for row in rows} <= set(names)
