import command_line
import pytest
from toy_data import write_splits


@pytest.fixture(scope="session")
def striate():
    return command_line.striate


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    return write_splits(tmp_path_factory.mktemp("pictures"))


@pytest.fixture(scope="session")
def trained(striate, pictures, tmp_path_factory):
    return striate(
        "train", pictures, "--model", "mlp", "--epochs", 12, "--out", tmp_path_factory.mktemp("run"), "--json"
    )


@pytest.fixture(scope="session")
def model(trained):
    return trained.json["model"]
