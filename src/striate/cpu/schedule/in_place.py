"""Results that are computed straight into their output array or variable, and so need no final copy."""

from striate.cpu.ir.steps import Step
from striate.cpu.ir.views import Buffer, View, dense
from striate.cpu.kernels.pointwise import Pointwise


def write_in_place(steps: list[Step], copies: list[Step]) -> list[Step]:
    """The steps, and those of the copies that are still needed. The other results move to their homes."""
    first_write: dict[Buffer, int] = {}
    last_use: dict[Buffer, int] = {}
    for number, step in enumerate(steps):
        for buffer in step.written:
            first_write.setdefault(buffer, number)
        for buffer in step.touched:
            last_use[buffer] = number

    def overwrites_nothing_needed(old: Buffer, new: Buffer) -> bool:
        writer, last_reader = first_write[new], last_use.get(old, -1)
        if last_reader == writer:
            return _reads_as_it_writes(steps[writer], old, new)
        return last_reader < writer

    needed = []
    for copy in copies:
        home, result = next(copy.calls).operands
        if _can_move(result, home) and overwrites_nothing_needed(home.buffer, result.buffer):
            result.buffer.home = home.buffer.home
        else:
            needed.append(copy)
    return steps + needed


def _can_move(result: View, home: View) -> bool:
    """Whether the result is a whole buffer of the arena, written on every call, and laid out as its home."""
    buffer = result.buffer
    if buffer.home is not None or buffer.steady or buffer.size != home.size:
        return False
    return home.size == 1 or result.reshape((home.size,)) == dense((home.size,), buffer)


def _reads_as_it_writes(step: Step, old: Buffer, new: Buffer) -> bool:
    """Whether each element of the old value is read only just before the new one takes its place."""
    call, *others = step.calls
    if others or not isinstance(call.kernel, Pointwise):
        return False
    places = {view._replace(buffer=new) for view in call.operands if view.buffer in (old, new)}
    return len(places) == 1 and all(view.distinct == view.size for view in places)
