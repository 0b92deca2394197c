import contextlib
import io
import json
from typing import NamedTuple

import pytest
from toy_data import write_splits

from striate.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def refused(self, cause):
        """Whether it ended with one message, which names the cause."""
        errors = [line for line in self.err.splitlines() if line.lower().startswith("error")]
        return self.status != 0 and len(errors) == 1 and cause in errors[0]


@pytest.fixture(scope="session")
def striate():
    """Runs the command in this process."""

    def run(*arguments):
        out, err = io.StringIO(), io.StringIO()
        with (
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
            pytest.raises(SystemExit) as end,
        ):
            main(list(map(str, arguments)))
        return Result(end.value.code, out.getvalue(), err.getvalue())

    return run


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
