"""DistributedDataParallel on gloo, between two processes of this machine."""

import os
import subprocess
import sys

import pytest

pytest.importorskip("torch")

RANK = """
import copy, sys, warnings
import torch
from torch import distributed, nn

warnings.filterwarnings("error", "Striate")

class Network(nn.Sequential):
    def forward(self, x):  # inside DDP, Dynamo compiles only the user's own code
        return super().forward(x)

rank = int(sys.argv[1])
distributed.init_process_group("gloo", init_method=sys.argv[2], rank=rank, world_size=2)
torch.manual_seed(0)
head = nn.Flatten(), nn.Linear(504, 600), nn.Tanh(), nn.Linear(600, 500)  # Dynamo cuts between buckets
first = Network(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Tanh(), *head)
modules = [first, copy.deepcopy(first), copy.deepcopy(first)]
parallel = lambda module: nn.parallel.DistributedDataParallel(module, bucket_cap_mb=1)
runs = [
    parallel(modules[0]),
    parallel(torch.compile(modules[1], backend="striate")),
    torch.compile(parallel(modules[2]), backend="striate"),
]
for run in runs:
    torch.manual_seed(rank)
    optimizer = torch.optim.SGD(run.parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        y = run(torch.randn(4, 3, 9, 11))
        y.square().mean().backward()
        optimizer.step()
    assert (y.grad_fn.name() == "_CallBackward") == (run is not runs[0]), y.grad_fn
for module in modules[1:]:
    torch.testing.assert_close(module.state_dict(), first.state_dict(), rtol=1e-4, atol=1e-5)
distributed.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_ranks_train_as_they_do_in_eager_pytorch(tmp_path):
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    meeting = (tmp_path / "meeting").as_uri()
    ranks = [subprocess.Popen([sys.executable, "-c", RANK, rank, meeting], env=environment) for rank in "01"]
    try:
        assert [rank.wait(120) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
