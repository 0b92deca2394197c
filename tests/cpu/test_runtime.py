"""The threads and the processor's flags."""

import os
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import striate as st
from striate import cpu, nn
from striate.codegen import TARGETS
from striate.cpu.ir.steps import Step
from striate.cpu.ir.views import allocate
from striate.cpu.schedule.calls import assignment
from striate.cpu.schedule.stages import make_stages


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_never_leaves_half_a_step():
    code = """
        import signal, numpy as np, striate as st
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
        first, second = (st.Variable(np.zeros(1_000_000)) for _ in range(2))

        @st.compile
        def step():
            first.assign(first + 1)
            second.assign(second * 0 + first.mean())

        try:
            step()
            print("running", flush=True)
            while True:
                step()
        except KeyboardInterrupt:
            print(np.allclose(first.numpy(), second.numpy(), rtol=0, atol=0.5), np.ptp(first.numpy()))
    """
    with subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code)], stdout=subprocess.PIPE, text=True
    ) as child:
        assert child.stdout.readline() == "running\n"
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=60)[0] == "True 0.0\n"
    assert child.returncode == 0


def test_denormals_are_flushed_in_every_thread_and_work_again_afterwards():
    tiny = np.full(1_000_000, 1e-40, np.float32)
    assert not st.compile(lambda x: x * 3)(tiny).any()
    assert (tiny * np.float32(3)).all()


def test_a_long_sum_stays_accurate():
    x = np.full((1_000_003, 3), 0.1, np.float32)  # a prime number of rows
    np.testing.assert_allclose(st.compile(lambda x: x.mean(0))(x), 0.1, rtol=2e-5)


@pytest.mark.parametrize("threads", [0, -1, 2.5, 10**6])
def test_a_bad_thread_count_is_refused(threads):
    with pytest.raises(st.StriateError, match="threads must be"):
        cpu.configure(threads=threads)


def test_a_profile_accounts_for_the_work_and_changes_nothing():
    model = st.Model(nn.Sequential(nn.Conv(5, 3), nn.Flatten(), nn.Dense(2)), input_shape=(9, 2), seed=0)
    optimizer, before = st.SGD(model.parameters, 0.1), model.parameters[0].numpy()
    profile = st.profile(st.compile(lambda x: optimizer.minimize(model(x).sum())), np.ones((4, 9, 2)))

    (forward,) = (row for row in profile.rows if row.label == "net[0] Conv" and row.flops)
    assert forward.flops == 2 * 4 * 7 * 3 * 2 * 5
    assert 0 < sum(row.seconds for row in profile.rows) < profile.seconds
    assert forward.schedule in str(profile)
    assert "fmuladd" in forward.ir()
    np.testing.assert_array_equal(model.parameters[0].numpy(), before)


@pytest.mark.parametrize(("first_row", "direction"), [(1, 1), (6, -1)])
def test_a_view_whose_last_slice_leaves_its_buffer_is_refused(first_row, direction):
    source = allocate((8, 4)).take(0, first_row, 8, direction).cut(2)
    call = assignment(allocate((8, 4)).cut(2), source, TARGETS["sse"])
    with pytest.raises(AssertionError, match="outside its buffer"):
        make_stages([Step.of(call)], threads=1)


def test_a_reversed_batch_runs_slice_by_slice():
    x = np.arange(64 * 4096, dtype=np.float32).reshape(64, 4096)
    np.testing.assert_array_equal(st.compile(lambda x: x[::-1] + x * 2)(x), x[::-1] + x * 2)
