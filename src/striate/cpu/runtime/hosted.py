"""A program that runs inside another library: on its memory, and on its threads."""

import array
import ctypes
from collections.abc import Callable, Sequence

from striate.cpu.kernels import dispatch
from striate.cpu.kernels.dispatch import Team
from striate.cpu.runtime.image import Image
from striate.cpu.runtime.native import NativeProgram
from striate.cpu.runtime.threads import entry_point, team_words
from striate.cpu.settings import Settings

# (routine, argument, threads): calls routine(argument) on at most that many threads, and waits for them all.
Parallel = Callable[[int, int, int], None]


class HostedProgram(NativeProgram):
    """Without `parallel`, it runs on our own team."""

    def __init__(self, image: Image, arguments: int, settings: Settings, parallel: Parallel | None) -> None:
        super().__init__(image, arguments, settings)
        self._parallel, self._guest = parallel, _address_of(dispatch.Guest())
        words = team_words(image.threads, linger=0)
        words[Team.LEADER], words[Team.WORKER] = (
            _address_of(dispatch.Leader()),
            _address_of(dispatch.Worker()),
        )
        words[Team.RUNNING] = 1  # so a worker that comes before the leader has started stays
        self._fresh_words = array.array("q", words.tolist())

    def run_at(self, addresses: Sequence[int]) -> None:
        """The dispatcher reads nothing of an array but its data pointer, so one word stands in for each."""
        pointers = array.array("Q", addresses)
        first = pointers.buffer_info()[0] - dispatch.DATA * pointers.itemsize
        self._run(range(first, first + len(pointers) * pointers.itemsize, pointers.itemsize))

    def _share_out(self, arrays: tuple[int, ...]) -> None:
        if self._parallel is None or self.image.threads == 1:
            super()._share_out(arrays)
            return
        words = self._fresh_words[:]  # each call has a team of its own, so Python threads can call at once
        team, _ = words.buffer_info()
        frame = array.array("Q", (self._address, team, *arrays))
        words[Team.FRAME], _ = frame.buffer_info()
        self._parallel(self._guest, team, self.image.threads)


def _address_of(role: dispatch.Leader | dispatch.Worker | dispatch.Guest) -> int:
    return ctypes.cast(entry_point(role), ctypes.c_void_p).value  # type: ignore[arg-type, return-value]
