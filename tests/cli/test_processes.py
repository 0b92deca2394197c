"""The command as a process of its own: its start-up, Ctrl-C and kill -9."""

import os
import signal
import subprocess
import sys
import time

from command_line import COMMAND, allow_ctrl_c

import striate as st

OPTIONS = ["--model", "mlp", "--epochs", "60"]
if os.name == "posix":
    BLOWS, PREPARE = [(signal.SIGKILL, 0.004), (signal.SIGINT, 0.01), (signal.SIGKILL, 0.02)], allow_ctrl_c
else:  # on Windows SIGTERM kills outright, and Ctrl-C would go to the whole console
    BLOWS, PREPARE = [(signal.SIGTERM, 0.004), (signal.SIGTERM, 0.02)], None


def test_help_loads_nothing_heavy():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in imported and not imported & {"numpy", "llvmlite", "rich", "PIL"}
    assert all(
        name in result.stdout
        for name in ("train", "evaluate", "predict", "summary", "filter", "explain", "export")
    )


def test_ctrl_c_and_kills_lose_no_finished_epoch(striate, pictures, tmp_path):
    striate("train", pictures, *OPTIONS, "--out", tmp_path / "unbroken")
    run, finished = tmp_path / "broken", 0
    for blow, delay in BLOWS:
        command = [*COMMAND, "train", pictures, *OPTIONS, "--out", run, "--resume"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=PREPARE) as process:
            next(line for line in process.stderr if " loss " in line)
            time.sleep(delay)
            process.send_signal(blow)
            last_words = process.stderr.read()
        if blow == signal.SIGINT:
            assert process.returncode == 130 and "--resume" in last_words and "Traceback" not in last_words
        kept = len(st.load_state(run / "checkpoint.safetensors")["history"])
        assert finished < len((run / "history.csv").read_text().splitlines()) - 1 <= kept < 120
        finished = kept
    assert striate("train", pictures, "--out", run, "--resume").status == 0
    assert (run / "model.safetensors").read_bytes() == (tmp_path / "unbroken/model.safetensors").read_bytes()
    assert sorted(path.name for path in run.iterdir()) == sorted(
        path.name for path in (tmp_path / "unbroken").iterdir()
    )
