"""Steps become stages. Threads meet between stages, and nowhere else."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from striate.cpu.integers import round_up
from striate.cpu.ir.steps import Step
from striate.cpu.ir.views import Buffer, View
from striate.cpu.schedule.unfolding import pays_to_unfold, unfolded
from striate.cpu.tuning import GRAIN

# Cycles that threads may idle in all, which is less than a step would lose by not running depth first.
BEARABLE_IDLING = 30 * GRAIN
IMBALANCE = 1.2  # the time that whole slices may take on the busiest thread, over an even share


def _identity(buffer: Buffer) -> int:
    """A number for the buffer's memory. A result that is computed in place shares its variable's."""
    has_own_memory = buffer.home is None or isinstance(buffer.home, int)
    return id(buffer if has_own_memory else buffer.home)


def _check_bounds(view: View, step: Step) -> None:
    low, high = view.reach
    to_last_slice = (view.slices - 1) * view.slice_stride  # negative where the batch is reversed
    if low + min(to_last_slice, 0) < 0 or high + max(to_last_slice, 0) >= view.buffer.size:
        raise AssertionError(f"{step.label}: a kernel would reach outside its buffer")


class Uses:
    """The buffers that some steps write and touch, and how each is divided among the slices of the batch."""

    def __init__(self) -> None:
        self.written: set[int] = set()
        self.slice_strides: dict[int, int] = {}  # 0 if the slices do not keep to their own parts

    @staticmethod
    def of(step: Step) -> "Uses":
        uses = Uses()
        for call in step.calls:
            for position, view in enumerate(call.operands):
                _check_bounds(view, step)
                if view.buffer.private:
                    continue
                _, high = view.reach
                uses._note(_identity(view.buffer), view.slice_stride if high < view.slice_stride else 0)
                if position < call.writes:
                    uses.written.add(_identity(view.buffer))
        return uses

    def _note(self, buffer: int, slice_stride: int) -> None:
        agrees = self.slice_strides.get(buffer, slice_stride) == slice_stride
        self.slice_strides[buffer] = slice_stride if agrees else 0

    def include(self, other: "Uses") -> None:
        self.written |= other.written
        for buffer, slice_stride in other.slice_strides.items():
            self._note(buffer, slice_stride)

    def conflicts(self, later: "Uses") -> list[int]:
        """The buffers that both touch, and at least one writes."""
        shared = (buffer for buffer in later.slice_strides if buffer in self.slice_strides)
        return [buffer for buffer in shared if buffer in self.written or buffer in later.written]

    def leads_slice_by_slice(self, later: "Uses") -> bool:
        """Whether each slice of the later steps depends on the same slice of these alone."""
        ours, theirs = self.slice_strides, later.slice_strides
        return all(ours[buffer] != 0 and ours[buffer] == theirs[buffer] for buffer in self.conflicts(later))


@dataclass(eq=False)
class Stage:
    """Independent steps, or a depth-first run of steps through which each slice goes on one thread."""

    depth_first: bool = False
    steps: list[Step] = field(default_factory=list)
    uses: Uses = field(default_factory=Uses)

    @property
    def cycles(self) -> float:
        return sum(step.cycles for step in self.steps)

    def append(self, step: Step, uses: Uses) -> None:
        self.steps.append(step)
        self.uses.include(uses)

    def keeps_in_slices(self, buffer: Buffer) -> bool:
        return self.depth_first and self.uses.slice_strides.get(_identity(buffer), 0) > 0


def make_stages(steps: Iterable[Step], threads: int) -> list[Stage]:
    """Keep a depth-first run going for as long as possible, by moving other steps before or after it."""
    stages: list[Stage] = []
    run = _Run()
    for step, depth_first in _shared_out(steps, threads):
        uses = Uses.of(step)
        if depth_first:
            if not run.can_take(step, uses):
                run.end(stages)
                run = _Run()
            run.stage.append(step, uses)
        elif run.must_precede(uses):
            run.defer(step, uses)
            if step.slices > 1:  # the samples have moved on, and whatever overtook them would hold memory
                run.end(stages)
                run = _Run()
        else:
            _add_independent(stages, step, uses)
    run.end(stages)
    return stages


def _shared_out(steps: Iterable[Step], threads: int) -> Iterator[tuple[Step, bool]]:
    """Each step, or the steps that it unfolds into, and whether it goes depth first."""
    for step in steps:
        if _goes_depth_first(step, threads):
            yield step, True
        elif pays_to_unfold(step, threads):
            yield from ((part, False) for part in unfolded(step))
        else:
            yield step, False


def _goes_depth_first(step: Step, threads: int) -> bool:
    if step.slices == 1:
        return False
    turns = round_up(step.slices, threads)
    idling = (turns - step.slices) * step.cycles / step.slices
    return turns <= IMBALANCE * step.slices or idling < max(BEARABLE_IDLING, threads * GRAIN)


def _add_independent(stages: list[Stage], step: Step, uses: Uses) -> None:
    if not stages or stages[-1].depth_first or stages[-1].uses.conflicts(uses):
        stages.append(Stage())
    stages[-1].append(step, uses)


class _Run:
    """The depth-first stage that is still growing, and the steps that wait for its end."""

    def __init__(self) -> None:
        self.stage = Stage(depth_first=True)
        self._deferred: list[tuple[Step, Uses]] = []
        self._deferred_uses = Uses()

    def can_take(self, step: Step, uses: Uses) -> bool:
        if not self.stage.steps:
            return True
        if step.slices != self.stage.steps[0].slices or self._deferred_uses.conflicts(uses):
            return False
        return self.stage.uses.leads_slice_by_slice(uses)

    def must_precede(self, uses: Uses) -> bool:
        return bool(self.stage.uses.conflicts(uses) or self._deferred_uses.conflicts(uses))

    def defer(self, step: Step, uses: Uses) -> None:
        self._deferred.append((step, uses))
        self._deferred_uses.include(uses)

    def end(self, stages: list[Stage]) -> None:
        if self.stage.steps:
            stages.append(self.stage)
        for step, uses in self._deferred:
            _add_independent(stages, step, uses)
