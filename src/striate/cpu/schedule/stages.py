"""Steps become stages. Threads meet between stages, and nowhere else."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from striate.cpu.integers import ceil_div
from striate.cpu.ir.steps import Step
from striate.cpu.ir.views import Buffer, dense
from striate.cpu.kernels.pointwise import Pointwise
from striate.cpu.schedule.streaming import GRAIN

BRIEF = 30 * GRAIN  # cycles a slice; to share such a step out further would cost more than idle threads do


def write_in_place(steps: list[Step], copies: list[Step]) -> list[Step]:
    """Drop the final copy of each result that can be computed straight into its output array or variable."""
    last_use = {buffer: number for number, step in enumerate(steps) for buffer in step.touched}
    first_write = {
        buffer: number for number, step in reversed(list(enumerate(steps))) for buffer in step.written
    }
    needed = []
    for copy in copies:
        home, result = next(copy.calls).operands
        buffer = result.buffer
        whole = buffer.size == home.size and result.reshape((home.size,)) == dense((home.size,), buffer)
        if buffer.home is None and not buffer.steady and (whole or buffer.size == home.size == 1):
            writer, reader = first_write[buffer], last_use.get(home.buffer, -1)
            if reader < writer or (
                reader == writer and _reads_as_it_writes(steps[writer], home.buffer, buffer)
            ):
                buffer.home = home.buffer.home
                continue
        needed.append(copy)
    return steps + needed


def _reads_as_it_writes(step: Step, old: Buffer, new: Buffer) -> bool:
    """Whether each element of the old value is read only just before the new one takes its place."""
    call, *others = step.calls
    places = {view[1:] for view in call.operands if view.buffer in (old, new)}
    dense_result = all(view.distinct == view.size for view in call.operands if view.buffer is new)
    return isinstance(call.kernel, Pointwise) and not others and len(places) == 1 and dense_result


def _identity(buffer: Buffer) -> int:
    """A result that is computed in place is one with its variable."""
    return id(buffer if buffer.home is None or isinstance(buffer.home, int) else buffer.home)


class Uses:
    """The buffers that some steps write and touch, and how each is divided among the slices of the batch."""

    def __init__(self, step: Step | None = None) -> None:
        self.written: set[int] = set()
        self.division: dict[int, int] = {}  # the distance between slices, or 0 if they do not keep apart
        for call in step.calls if step else ():
            for position, view in enumerate(call.operands):
                low, high = view.reach
                last_slice = (view.slices - 1) * view.slice_stride  # negative where the batch is reversed
                if low + min(last_slice, 0) < 0 or high + max(last_slice, 0) >= view.buffer.size:
                    raise AssertionError(f"{step and step.label}: a kernel would reach outside its buffer")
                if not view.buffer.private:
                    self._note(_identity(view.buffer), view.slice_stride if high < view.slice_stride else 0)
                    if position < call.writes:
                        self.written.add(_identity(view.buffer))

    def _note(self, buffer: int, step: int) -> None:
        self.division[buffer] = step if self.division.get(buffer, step) == step else 0

    def include(self, other: "Uses") -> None:
        self.written |= other.written
        for buffer, step in other.division.items():
            self._note(buffer, step)

    def conflicts(self, later: "Uses") -> list[int]:
        shared = (buffer for buffer in later.division if buffer in self.division)
        return [buffer for buffer in shared if buffer in self.written or buffer in later.written]

    def follows_slice_by_slice(self, later: "Uses") -> bool:
        return all(self.division[buffer] == later.division[buffer] != 0 for buffer in self.conflicts(later))


@dataclass
class Stage:
    """Independent steps, or a depth-first run of steps through which each slice goes on one thread."""

    depth_first: bool = False
    steps: list[Step] = field(default_factory=list)
    uses: Uses = field(default_factory=Uses)

    def append(self, step: Step, uses: Uses) -> None:
        self.steps.append(step)
        self.uses.include(uses)

    def keeps_in_slices(self, buffer: Buffer) -> bool:
        return self.depth_first and self.uses.division.get(_identity(buffer), 0) > 0


def make_stages(steps: Iterable[Step], threads: int) -> list[Stage]:
    """Keep a depth-first run going for as long as possible, by moving other steps before or after it."""
    stages: list[Stage] = []
    run, deferred, waiting = Stage(depth_first=True), list[tuple[Step, Uses]](), Uses()

    def add_whole(step: Step, uses: Uses) -> None:
        if not stages or stages[-1].depth_first or stages[-1].uses.conflicts(uses):
            stages.append(Stage())
        stages[-1].append(step, uses)

    def end_run() -> None:
        stages.extend([run] if run.steps else [])
        for step, uses in deferred:
            add_whole(step, uses)

    for step in steps:
        uses, slices = Uses(step), step.slices
        shares_evenly = ceil_div(slices, threads) * threads <= 1.2 * slices
        if slices > 1 and (shares_evenly or step.cycles < slices * BRIEF):
            continues = run.uses.follows_slice_by_slice(uses) and not waiting.conflicts(uses)
            if run.steps and not (continues and slices == run.steps[0].slices):
                end_run()
                run, deferred, waiting = Stage(depth_first=True), [], Uses()
            run.append(step, uses)
        elif run.uses.conflicts(uses) or waiting.conflicts(uses):
            deferred.append((step, uses))
            waiting.include(uses)
        else:
            add_whole(step, uses)
    end_run()
    return stages
