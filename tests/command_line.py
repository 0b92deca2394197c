"""The command, as tests run it."""

import contextlib
import io
import json
import signal
import sys
from typing import NamedTuple

import pytest

from striate.cli import main

COMMAND = [sys.executable, "-m", "striate.cli"]


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    def refused(self, cause):
        """Whether it ended with one message, which names the cause."""
        errors = [line for line in self.err.splitlines() if line.lower().startswith("error")]
        return self.status != 0 and len(errors) == 1 and cause in errors[0]


def striate(*arguments):
    """Runs the command in this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), pytest.raises(SystemExit) as end:
        main(list(map(str, arguments)))
    return Result(end.value.code, out.getvalue(), err.getvalue())


def allow_ctrl_c():
    """A process that was started in the background passes on its deafness to Ctrl-C."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
