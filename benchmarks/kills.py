"""Kills `striate train` at random moments, and checks that resuming loses nothing. POSIX only.

python -m benchmarks.kills [KILLS]
"""

import csv
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import striate as st
from benchmarks.accuracy import STRIATE
from striate.training import run_folder

EPOCHS_A_KILL = 8  # enough that the run outlasts its kills
WHILE_STARTING = 0.25  # the share of the kills that do not wait for training to begin


def finished_epochs(folder: Path) -> int:
    """Opens every file that the run has written, so a broken one raises."""
    if (folder / run_folder.SETTINGS).exists():
        json.loads((folder / run_folder.SETTINGS).read_text())
    if (folder / run_folder.MODEL).exists():
        st.Classifier.load(folder / run_folder.MODEL)
    if not (folder / run_folder.CHECKPOINT).exists():
        return 0
    return len(st.load_state(folder / run_folder.CHECKPOINT)["history"])


def announced_epochs(folder: Path) -> int:
    history = folder / run_folder.HISTORY
    return len(list(csv.DictReader(history.read_text().splitlines()))) if history.exists() else 0


def main(kills: int) -> None:
    chance, command = random.Random(0), [*STRIATE, "train", "--epochs", str(kills * EPOCHS_A_KILL)]
    with tempfile.TemporaryDirectory() as root:
        unbroken, broken, finished = Path(root, "unbroken"), Path(root, "broken"), 0
        subprocess.run([*command, "--out", unbroken], capture_output=True, check=True)
        epoch_seconds = st.load_state(unbroken / run_folder.CHECKPOINT)["seconds"] / (kills * EPOCHS_A_KILL)
        resume = [*command, "--out", broken, "--resume"]
        for kill in range(1, kills + 1):
            with subprocess.Popen(resume, stderr=subprocess.DEVNULL) as process:
                if chance.random() < WHILE_STARTING:
                    time.sleep(chance.uniform(0, 0.5))
                else:
                    while announced_epochs(broken) <= finished and process.poll() is None:
                        time.sleep(0.002)
                    time.sleep(chance.uniform(0, 3 * epoch_seconds))
                assert process.poll() is None, "the run ended before it could be killed"
                process.kill()
            before, finished = finished, finished_epochs(broken)
            assert finished >= max(before, announced_epochs(broken)), "a finished epoch was lost"
            print(f"kill {kill}: {finished} epochs are safe", flush=True)
        subprocess.run(resume, capture_output=True, check=True)
        assert (broken / run_folder.MODEL).read_bytes() == (unbroken / run_folder.MODEL).read_bytes()
        assert {path.name for path in broken.iterdir()} == {path.name for path in unbroken.iterdir()}
    print(f"After {kills} kills, the model file is that of the unbroken run, byte for byte.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
