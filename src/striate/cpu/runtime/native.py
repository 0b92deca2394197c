"""A list of steps as one native call."""

import struct
from collections.abc import Sequence

from striate.cpu.ir.steps import Step
from striate.cpu.kernels import dispatch
from striate.cpu.runtime import memory
from striate.cpu.runtime.tables import Tables
from striate.cpu.runtime.threads import entry_point, team_of
from striate.cpu.schedule.stages import make_stages
from striate.cpu.settings import Settings
from striate.cpu.tuning import GRAIN
from striate.graph import Array
from striate.graph.memory import require_memory

SOLO = 20 * GRAIN  # cycles; a shorter program is done before a second thread could be of use


class NativeProgram:
    def __init__(self, steps: list[Step], arguments: int, settings: Settings) -> None:
        self.threads = settings.thread_count if sum(step.cycles for step in steps) > SOLO else 1
        self.target, self._guard = settings.machine, settings.guard
        stages = make_stages(steps, self.threads)
        self.arena_map = memory.ArenaMap(stages, self.threads, reuse=not self._guard)
        require_memory(self.arena_map.size, "this program")
        self.tables = Tables(stages, self.arena_map, self.target)
        self._frame = struct.Struct(f"{dispatch.ARRAYS + dispatch.ARGUMENTS + arguments}P").pack
        self._lead = entry_point(dispatch.Leader())

    def __call__(self, arguments: Sequence[Array]) -> None:
        arena, tables = memory.borrow_arena(self.arena_map.size), self.tables
        if self._guard:
            arena[: self.arena_map.size] = memory.CANARY
        arrays = id(tables.header), id(arena), *map(id, arguments)  # in CPython, their addresses
        if self.threads > 1 and not (team := team_of(self.threads)).busy.locked():
            with team.busy:
                team.wake()
                self._lead(self._frame(tables.address, team.address, *arrays), self.threads, 0)
        else:  # a second Python thread that finds the team at work runs its call alone
            self._lead(self._frame(tables.address, 0, *arrays), 1, 0)
        if self._guard:
            self.arena_map.check_canaries(arena)
        memory.idle_arenas.append(arena)
