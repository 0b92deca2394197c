import sys

import numpy as np
from cluster.launching import needs_mpi, run
from toy_faults import hums

import striate as st


@needs_mpi
def test_a_job_fills_the_memory_that_one_process_does(tmp_path):
    np.save(tmp_path / "hums.npy", hums(200))
    train = sys.executable, "-m", "striate.cli", "train", tmp_path / "hums.npy", "--task", "anomaly"
    job = run(2, *train, "--out", tmp_path / "job")
    assert job.returncode == 0, job.stderr
    st.AnomalyDetector(out=tmp_path / "alone").fit(tmp_path / "hums.npy")
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in ("job", "alone")}) == 1
