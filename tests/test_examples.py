"""Runs each program in examples/ for a few steps, in a process and folder of its own."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

EXAMPLES = sorted((Path(__file__).parent.parent / "examples").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_runs(example, tmp_path):
    command = [sys.executable, "-W", "error", example, "--steps", "3"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    assert "step 3:" in result.stdout and not re.search(r"\b(nan|inf)\b", result.stdout)
    for name in re.findall(r"Writes (\w+\.png)", example.read_text("utf-8")):
        with Image.open(tmp_path / name) as picture:
            assert len(set(picture.tobytes())) > 1
