"""The parts of the benchmarks that need no peer."""

import pytest

from benchmarks import networks, report
from benchmarks.draws import FAMILIES, draw
from benchmarks.flops import flops


@pytest.mark.parametrize(("name", "parameters"), [("lenet5", 61_706), ("resnet18", 11_689_512)])
def test_the_networks_have_their_published_sizes(name, parameters):
    assert sum(variable.size for variable in networks.model(name).parameters) == parameters


def test_flops_follow_the_textbook():
    multiply_adds = 28 * 28 * 150 + 10 * 10 * 2400 + 48_000 + 10_080 + 840
    assert flops(networks.model("lenet5").graph, batch=3) == 2 * 3 * multiply_adds


def test_a_seed_decides_the_draws():
    def draws(seed):
        workloads = [draw(seed, number) for number in range(len(FAMILIES))]
        return [(workload.batch, str(networks.model(workload).graph)) for workload in workloads]

    assert draws(0) == draws(0) != draws(1)


def test_a_table_ends_in_the_geometric_mean():
    *_, last = report.markdown([{"network": "a", "speed-up": 2.0}, {"network": "b", "speed-up": 8.0}])
    assert [cell.strip() for cell in last.split("|")[1:-1]] == ["geo. mean", "4.00"]
