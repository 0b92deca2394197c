"""Short forms of the trials in benchmarks/stress.py, which hold the assertions."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the trials fork and read /proc")


@pytest.mark.parametrize(
    "trial",
    [
        "many_steps(3000)",
        "python_threads(50)",
        "fork_and_spawn()",
        "shared_cache('tiny')",
        "deep_network(100)",
        "too_large()",
        "batch_sizes()",
    ],
)
def test_trial(trial):
    command = [sys.executable, "-c", f"from benchmarks import stress; stress.{trial}"]
    result = subprocess.run(
        command, cwd=Path(__file__).parent.parent, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stderr
