"""An image, loaded into memory, as one native call."""

import struct
from collections.abc import Iterable, Sequence

import numpy as np

from striate.cpu.ir.views import Home, Reserved
from striate.cpu.kernels import dispatch
from striate.cpu.kernels.dispatch import Header
from striate.cpu.runtime import arenas
from striate.cpu.runtime.image import Image
from striate.cpu.runtime.linking import linked
from striate.cpu.runtime.threads import entry_point, team_of
from striate.cpu.settings import Settings
from striate.graph import Array, Variable
from striate.graph.memory import require_memory


class NativeProgram:
    def __init__(self, image: Image, arguments: int, settings: Settings) -> None:
        require_memory(image.arena_size, "this program")
        self.image, self.target, self._guard = image, settings.machine, settings.guard
        self._routines = linked(image.codes, self.target)
        self.header = np.zeros(len(Header), np.int64)
        self._address = self.header.ctypes.data
        self._tables = {
            Header.STAGES: image.stages,
            Header.TASKS: image.tasks,
            Header.CALLS: self._calls(),
            Header.OPERANDS: self._operands(),
        }
        for field, table in self._tables.items():
            self.header[field] = table.ctypes.data
        self.header[Header.STAGE_COUNT] = len(image.stages)
        self.header[Header.ADDRESSES] = image.address_lists
        self.header[Header.ADDRESSES_PER_THREAD] = image.address_list_size
        self._frame = struct.Struct(f"{dispatch.ARRAYS + dispatch.ARGUMENTS + arguments}P").pack
        self._lead = entry_point(dispatch.Leader())

    def _calls(self) -> Array:
        calls = self.image.calls.copy()
        for call in calls:
            call[dispatch.Call.ROUTINE] = self._routines[call[dispatch.Call.ROUTINE]].address
        return calls

    def _operands(self) -> Array:
        operands = self.image.operands.copy()
        for row, home in self.image.homes.items():
            operands[row, dispatch.Operand.OFFSET] += _storage(home).ctypes.data - self._address
        return operands

    def __call__(self, arguments: Sequence[Array]) -> None:
        self._run(map(id, arguments))  # in CPython, their addresses

    def _run(self, arguments: Iterable[int]) -> None:
        arena = arenas.borrow_arena(self.image.arena_size)
        if self._guard:
            arena[: self.image.arena_size] = arenas.CANARY
        self._share_out((id(self.header), id(arena), *arguments))
        if self._guard:
            arenas.check_canaries(arena, self.image.gaps)
        arenas.idle_arenas.append(arena)

    def _share_out(self, arrays: tuple[int, ...]) -> None:
        threads = self.image.threads
        if threads > 1 and not (team := team_of(threads)).busy.locked():
            with team.busy:
                team.wake()
                self._lead(self._frame(self._address, team.address, *arrays), threads, 0)
        else:  # a second Python thread that finds the team at work runs its call alone
            self._lead(self._frame(self._address, 0, *arrays), 1, 0)


def _storage(home: Home) -> Array:
    return home.storage if isinstance(home, Variable | Reserved) else home
