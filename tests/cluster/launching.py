import os
import shutil
import subprocess
import sysconfig
from importlib.util import find_spec

import pytest

SEARCH_PATH = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
MPIEXEC = shutil.which("mpiexec", path=SEARCH_PATH)

needs_mpi = pytest.mark.skipif(not (MPIEXEC and find_spec("mpi4py")), reason="no mpiexec, or no mpi4py")


def on_ranks(ranks, *command):
    return [*([MPIEXEC, "-n", str(ranks)] if ranks > 1 else []), *map(str, command)]


def run(ranks, *command, **variables):
    environment = os.environ | {"MPIEXEC_TIMEOUT": "200"} | variables
    return subprocess.run(
        on_ranks(ranks, *command), capture_output=True, text=True, env=environment, timeout=240
    )
