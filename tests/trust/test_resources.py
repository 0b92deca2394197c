"""Limits on cores and memory, `fork`, arguments that are not used, and the key of the kernel cache."""

import os
import shutil
import subprocess
import sys
import textwrap
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import striate as st
from striate import nn


def run(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_omp_num_threads_is_honoured():
    code = """
        import threading, numpy as np, striate as st
        st.compile(lambda x: st.exp(x))(np.ones(2_000_000))
        print(threading.active_count())
    """
    assert run(code, OMP_NUM_THREADS="1") == ["1"]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sixty-four cores, and a function that lays out /proc/self and the cgroups' files."""
    from striate import resources

    def lay_out(memberships, mounts, files):
        lines = [f"30 20 0:25 {root} {tmp_path / at} rw shared:4 - {kind}" for root, at, kind in mounts]
        files = {"proc/cgroup": memberships, "proc/mountinfo": "\n".join(lines), **files}
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        return resources

    monkeypatch.setattr(resources, "PROCESS", tmp_path / "proc")
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(resources, "efficiency_cores", lambda: 0)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    for name in "usable_cores", "memory_limit":
        monkeypatch.setattr(resources, name, getattr(resources, name).__wrapped__)
    return lay_out


def test_limits_on_a_nested_cgroup_of_version_2(machine):
    files = {
        "v2/slurm/job/cpu.max": "250000 100000",
        "v2/slurm/job/step/cpu.max": "max 100000",
        "v2/slurm/memory.max": "5000000",
        "v2/slurm/job/step/memory.max": "max",
        "v2/other/memory.max": "1",
    }
    resources = machine("0::/slurm/job/step", [("/", "v2", "cgroup2 cgroup2 rw")], files)
    assert (resources.default_threads(), resources.memory_limit()) == (3, 5_000_000)


def test_limits_of_version_1_in_a_container_that_sees_part_of_the_hierarchy(machine):
    mounts = [
        ("/docker/abc", "cpu", "cgroup cgroup rw,cpu,cpuacct"),
        ("/docker/abc", "memory", "cgroup cgroup rw,memory"),
    ]
    files = {
        "cpu/cpu.cfs_quota_us": "-1",
        "cpu/cpu.cfs_period_us": "100000",
        "cpu/job/cpu.cfs_quota_us": "400000",
        "cpu/job/cpu.cfs_period_us": "100000",
        "memory/memory.limit_in_bytes": "7000000",
        "memory/job/memory.limit_in_bytes": "9223372036854771712",
    }
    resources = machine("5:cpu,cpuacct:/docker/abc/job\n4:memory:/docker/abc/job\n0::/", mounts, files)
    assert (resources.default_threads(), resources.memory_limit()) == (4, 7_000_000)


@pytest.mark.parametrize(
    ("text", "threads"), [("3", 3), ("4,2", 4), ("99", 16), ("", 16), ("0", 16), ("x", 16)]
)
def test_ranks_share_the_cores_within_omp_num_threads(machine, monkeypatch, text, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert machine("0::/", [("/", "v2", "cgroup2 cgroup2 rw")], {}).default_threads(sharers=4) == threads


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
@pytest.mark.parametrize("busy_with", ["step()", "st.compile(st.tanh)(np.ones(next(sizes)))"])
def test_a_child_forked_while_another_thread_works_runs_on_whole_steps(busy_with):
    code = f"""
        import itertools, os, signal, threading, time, numpy as np, striate as st
        first, second = (st.Variable(np.zeros(2_000_000)) for _ in range(2))
        sizes, done = itertools.count(1), threading.Event()

        @st.compile
        def step():
            first.assign(first + 1)
            second.assign(second * 0 + first.max())

        def work():
            while not done.is_set():
                {busy_with}

        step()
        st.tanh(0.0)  # Python cannot fork during an import
        thread = threading.Thread(target=work)
        thread.start()
        for _ in range(4):
            time.sleep(0.02)
            if os.fork() == 0:
                signal.alarm(10)
                step()
                st.exp(np.ones(7))
                os._exit(int(not np.array_equal(first.numpy(), second.numpy())))
            print(os.wait()[1])
        done.set()
    """
    assert run(code) == ["0"] * 4


def kernels(function, *arguments):
    return [row.schedule for row in st.profile(function, *arguments).rows if row.flops]


def test_a_large_argument_that_is_unused_or_only_picked_from_changes_no_plan():
    net = nn.Sequential(nn.Conv(6, 5), nn.ReLU(), nn.MaxPool(2), nn.Flatten(), nn.Dense(10))
    model, x = st.Model(net, input_shape=(16, 16, 1), seed=0), np.ones((32, 16, 16, 1), np.float32)
    data = np.ones((1001, 16, 16, 1), np.float32)
    alone = kernels(lambda x: model(x), x)
    assert kernels(lambda x, data: model(x), x, data) == alone
    assert kernels(lambda rows, data: model(data[rows]), np.arange(32), data) == alone


def test_a_large_argument_is_converted_only_if_it_is_used():
    data, x = np.arange(2_000_000.0).reshape(1000, 2000).T, np.ones(3, np.float32)
    scaled = st.compile(lambda x, data: x / data.shape[0])
    scaled(x, data)
    tracemalloc.start()
    assert scaled(x, data) == pytest.approx(1 / 2000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.nbytes / 100
    assert st.compile(lambda x, data: x * data[5, 7])(x, data).tolist() == [14005] * 3


def test_editing_a_constant_that_kernels_hold_renews_them(tmp_path):
    shutil.copytree(Path(st.__file__).parent, tmp_path / "striate", ignore=shutil.ignore_patterns("*.pyc"))
    code = """
        import numpy as np, striate as st
        model = st.Model(st.nn.Dropout(0.5), input_shape=(64,), seed=0)
        print(*st.compile(lambda x: model(x, training=True))(np.ones((1, 64)))[0])
    """
    environment = {
        "PYTHONPATH": str(tmp_path),
        "STRIATE_CACHE": str(tmp_path),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    before = run(code, **environment)
    for file in (tmp_path / "striate" / "ops").glob("*.py"):
        file.write_text(file.read_text("utf-8").replace("0x9E3779B9", "0x7FEB352D"), "utf-8")
    assert run(code, **environment) != before
