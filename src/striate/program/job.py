"""This process's place in an MPI job. The only importer of mpi4py, which a single process never loads."""

import atexit
import os
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from striate.errors import StriateError
from striate.graph import Array
from striate.resources import allowed_processors, default_threads

OPEN_MPI_COUNT = "OMPI_COMM_WORLD_SIZE"
# Open MPI, then MPICH and its kin, then srun. SLURM_NTASKS will not do: a batch script's own commands see it.
LAUNCHER_COUNTS = (OPEN_MPI_COUNT, "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
LAUNCHER_SIGNS = ("PMI_PORT", "PMIX_RANK")  # left by launchers that tell the count to MPI alone
SWITCH = "STRIATE_MPI"  # "off" makes each launched process work alone
SPIN_SECONDS = 1e-3  # then a waiting rank sleeps, which frees its core for the rank that it waits for
LEAVE = "leave"
_PROCESSORS_A_CORE = 2  # with hyperthreading, a rank that is bound to one core sees two


class Job:
    """The ranks that train together.

    Before each exchange, the ranks check that they all mean to make the same one, and leaving counts as an
    exchange. So a rank that fails, or runs out of batches early, gives the others an error and not a hang.
    """

    def __init__(self, launched: int | None) -> None:
        self._mpi = _load_mpi(launched)
        self._world = self._mpi.COMM_WORLD.Dup()  # keeps our messages apart from the user's own
        self.rank: int = self._world.rank
        self.size: int = self._world.size
        host = self._world.Split_type(self._mpi.COMM_TYPE_SHARED)
        self.rank_on_host: int = host.rank
        of_host = host.allgather(allowed_processors())
        self._ranks_on_my_cores = sum(not of_host[host.rank].isdisjoint(theirs) for theirs in of_host)
        warnings = self._world.gather(binding_warning(of_host))
        if self.rank == 0 and any(warnings):
            print(next(filter(None, warnings)), file=sys.stderr)
        self._process, self._midway = os.getpid(), False
        self._ended_by: int | None = None
        os.environ[SWITCH] = "off"  # child processes inherit the launcher's variables, but are no ranks
        atexit.register(self.leave)

    @property
    def threads(self) -> int:
        """This rank's share of the cores. A rank that the launcher has bound to its own keeps them all."""
        return default_threads(sharers=self._ranks_on_my_cores)

    def sum(self, buffer: Array) -> None:
        """Replace the buffer by its sum over the ranks."""
        with self._exchange(f"sum {buffer.size} numbers"):
            self._world.Allreduce(self._mpi.IN_PLACE, buffer)

    def gather(self, value: Any) -> list[Any]:
        with self._exchange("gather values"):
            return self._world.allgather(value)

    def broadcast(self, value: Any) -> Any:
        with self._exchange("broadcast a value"):
            return self._world.bcast(value)

    def leave(self) -> bool:
        """End the job. True on one rank: the lowest of those that left first."""
        if self._ended_by is None and os.getpid() == self._process and not self._mpi.Is_finalized():
            if self._midway:  # interrupted, so the others cannot be reached in step
                self._world.Abort(1)
            self._agree(LEAVE)
        return self._ended_by == self.rank

    @contextmanager
    def _exchange(self, purpose: str) -> Iterator[None]:
        if self._ended_by is None:
            self._midway = True
            self._agree(purpose)
        if self._ended_by is not None:
            raise StriateError(
                f"rank {self.rank} was about to {purpose}, but another rank has stopped or is doing "
                "something else; every rank must make the same steps in the same order"
            )
        yield
        self._midway = False

    def _agree(self, purpose: str) -> None:
        code = zlib.crc32(purpose.encode())
        votes = np.array([code, -code, self.rank if purpose == LEAVE else self.size], np.int64)
        request = self._world.Iallreduce(self._mpi.IN_PLACE, votes, self._mpi.MIN)
        start = time.perf_counter()
        while not request.Test():
            if (waited := time.perf_counter() - start) > SPIN_SECONDS:
                time.sleep(min(waited / 100, 0.01))
        least, negated_most, first_to_leave = votes.tolist()
        if least != -negated_most or first_to_leave < self.size:
            self._ended_by = first_to_leave % self.size


def binding_warning(of_host: list[set[int]]) -> str | None:
    """Given each rank's processors on one machine: whether each has one core, and half the machine idles."""
    used, total = len(set().union(*of_host)), os.cpu_count() or 1
    if max(map(len, of_host)) > _PROCESSORS_A_CORE or 2 * used > total:
        return None
    return (
        f"warning: the launcher bound each process to one core, so only {used} of a machine's {total} "
        "processors will work. Give mpiexec --bind-to none, or give srun --cpus-per-task and --cpu-bind=none"
    )


def _load_mpi(launched: int | None) -> Any:
    try:
        import mpi4py

        mpi4py.rc(initialize=False, finalize=True)  # it is started below, once it is known to fit
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # RuntimeError: mpi4py is there, but finds no MPI library
        raise StriateError(
            "an MPI launcher started this process, and training together needs the mpi extra and an "
            f'MPI library: pip install ".[mpi]" in the Striate folder, or set {SWITCH}=off ({error})'
        ) from error
    if OPEN_MPI_COUNT in os.environ and MPI.get_vendor()[0] == "MPICH":  # which would abort as it starts
        raise StriateError(
            "Open MPI's launcher started this process, but mpi4py loads MPICH. Launch with MPICH's mpiexec, "
            "or remove MPICH (pip uninstall mpich), or set MPI4PY_LIBMPI to the path of Open MPI's libmpi"
        )
    if not MPI.Is_initialized():
        MPI.Init_thread()
    if launched not in (None, MPI.COMM_WORLD.size):
        raise StriateError(
            f"the launcher started {launched} processes, but MPI sees {MPI.COMM_WORLD.size}. Launch with the "
            f"mpiexec of the library that mpi4py loads ({MPI.get_vendor()[0]}), or give srun the right --mpi "
            f"option, or set {SWITCH}=off to run separate copies"
        )
    return MPI


@cache
def current_job() -> Job | None:
    """The job, joined on first use, or None if this process was launched alone."""
    launched = next((int(os.environ[name]) for name in LAUNCHER_COUNTS if name in os.environ), None)
    if os.environ.get(SWITCH) == "off":
        return None
    if launched == 1:
        if warning := binding_warning([allowed_processors()]):
            print(warning, file=sys.stderr)
        return None
    return Job(launched) if launched or any(name in os.environ for name in LAUNCHER_SIGNS) else None


def joined_job() -> Job | None:
    """The job, if this process has joined one already."""
    return current_job() if current_job.cache_info().currsize else None
