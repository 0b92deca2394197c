"""Real mpiexec jobs on this machine, with a user's own loop."""

import os
import sys

import numpy as np
import pytest
from cluster import scenarios
from cluster.launching import MPIEXEC, needs_mpi, run

import striate as st
from striate.program.job import binding_warning
from striate.resources import usable_cores

pytestmark = needs_mpi
JOIN = "import striate as st; print(st.cluster.size())"


def play(ranks, scenario, folder):
    return run(ranks, sys.executable, scenarios.__file__, scenario, folder)


@pytest.fixture(scope="module")
def alone():
    return scenarios.observe()


@pytest.fixture(scope="module", params=[2, 3])
def ranks(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    result = play(request.param, "save_observations", folder)
    assert result.returncode == 0, result.stderr
    return [dict(np.load(folder / f"{rank}.npz")) for rank in range(request.param)]


def test_ranks_follow_the_single_process(ranks, alone):
    for name in "losses", "weights":
        np.testing.assert_allclose(ranks[0][name], alone[name], rtol=1e-5, atol=1e-6)


def test_all_ranks_keep_the_same_bits(ranks):
    for name in "losses", "weights", "state":
        assert len({rank[name].tobytes() for rank in ranks}) == 1


def test_running_means_are_those_of_the_whole_batch(ranks, alone):
    np.testing.assert_allclose(ranks[0]["mean"], alone["mean"], atol=1e-6)


def test_dropout_differs_by_rank(ranks):
    assert 0.35 < (ranks[0]["mask"] == ranks[-1]["mask"]).mean() < 0.65


def test_random_numbers_differ_by_rank_and_rank_0_follows_the_single_process(ranks, alone):
    for name in "noise", "order":
        assert abs(np.corrcoef([rank[name] for rank in ranks]) - np.eye(len(ranks))).max() < 0.2
        np.testing.assert_array_equal(ranks[0][name], alone[name])


def test_a_head_outside_the_loss_is_left_alone(ranks):
    assert all(rank["head"] == 1 for rank in ranks)


def test_ranks_with_no_weight_count_equally(ranks):
    np.testing.assert_allclose(ranks[0]["mean mask"], np.mean([rank["mask"] for rank in ranks], 0), rtol=1e-6)


def test_broadcast_and_gather(ranks):
    assert all(rank["broadcast"] == 7 and list(rank["gather"]) == list(range(len(ranks))) for rank in ranks)


def test_different_data_and_different_seeds_are_refused_on_every_rank(tmp_path):
    output = play(2, "differ", tmp_path).stdout
    assert output.count("ranks 0 and 1 do not have the same data") == 2
    assert output.count("do not have the same starting weights") == 2


@pytest.mark.parametrize(
    ("scenario", "message"),
    [("one_raises", "the disk is full"), ("one_stops_early", "another rank has stopped")],
)
def test_a_rank_that_leaves_ends_the_job(scenario, message, tmp_path):
    result = play(2, scenario, tmp_path)
    assert result.returncode != 0 and message in result.stderr


def test_ranks_on_one_host_share_its_cores(tmp_path):
    assert play(2, "report_threads", tmp_path).returncode == 0
    assert [int(file.read_text()) for file in tmp_path.iterdir()] == [max(1, usable_cores() // 2)] * 2


@pytest.mark.parametrize(
    ("of_host", "is_wasteful"),
    [
        ([{0}], True),
        ([{0, 8}, {1, 9}], True),  # hyperthreads
        ([{number} for number in range(16)], False),
        ([set(range(4))], False),  # a share of a machine that others use too
    ],
)
def test_ranks_with_one_core_each_must_fill_the_machine(of_host, is_wasteful, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 16)
    assert (binding_warning(of_host) is not None) == is_wasteful


@pytest.mark.skipif(sys.platform != "linux" or os.cpu_count() < 2, reason="it binds to one core of several")
def test_a_job_that_is_bound_to_one_core_is_told_once():
    bind = "import os; os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})"
    for ranks in 1, 2:
        result = run(1, MPIEXEC, "-n", ranks, sys.executable, "-c", f"{bind}; {JOIN}")
        assert result.returncode == 0 and result.stderr.count("--bind-to none") == 1


def test_a_launch_without_the_extra_names_it():
    result = run(2, sys.executable, "-c", f"import sys; sys.modules['mpi4py'] = None; {JOIN}")
    assert result.returncode != 0 and 'pip install ".[mpi]"' in result.stderr


def test_a_launcher_that_mpi_does_not_know_is_refused():
    result = run(1, sys.executable, "-c", JOIN, SLURM_STEP_NUM_TASKS="4")
    assert result.returncode != 0 and "started 4 processes, but MPI sees 1" in result.stderr


def test_mpich_under_open_mpis_launcher_is_refused_before_it_aborts():
    if "HYDRA" not in run(1, MPIEXEC, "--version").stdout:
        pytest.skip("the MPI here is not MPICH")
    result = run(1, sys.executable, "-c", JOIN, OMPI_COMM_WORLD_SIZE="2")
    assert result.returncode != 0 and "pip uninstall mpich" in result.stderr


def test_a_launcher_that_gives_no_count_is_noticed():
    if "HYDRA" not in run(1, MPIEXEC, "--version").stdout:
        pytest.skip("-pmi-port is an option of MPICH's launcher")
    assert run(2, "-pmi-port", sys.executable, "-c", JOIN).stdout.count("2") == 2


def test_launched_processes_can_work_alone():
    assert run(2, sys.executable, "-c", JOIN, STRIATE_MPI="off").stdout.count("1") == 2


def test_one_process_never_loads_mpi(alone):
    assert "mpi4py" not in sys.modules and (st.cluster.rank(), st.cluster.size()) == (0, 1)
