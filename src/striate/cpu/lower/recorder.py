"""Collects a program's steps in order, and fuses neighbouring element-wise ones that share their loads."""

from dataclasses import dataclass, field

from striate.codegen import Target
from striate.cpu.ir.formulas import linearize, moved, views
from striate.cpu.ir.steps import Call, Statement, Step
from striate.cpu.ir.views import Buffer, all_steady
from striate.cpu.kernels.pointwise import REDUCTIONS
from striate.cpu.schedule import calls

LOOK_BACK = 6  # steps; fusing with an older one would keep its results alive for longer
LONGEST_CODE = 120  # instructions in a kernel; more would spill registers
MOST_STATEMENTS = 8  # in a kernel; each writes a stream of memory, and a core follows only so many
MOST_OPERANDS = 32  # in a kernel; more would spill their addresses
SMALL = 4096  # elements; steps this small fuse even if they share nothing, to save a kernel


@dataclass(eq=False)
class Entry:
    """A step that is still open: it can gain statements, and strands that run beside them."""

    label: str
    written: set[Buffer]
    touched: set[Buffer]
    strands: list[list[Call]] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)


class Recorder:
    def __init__(self, target: Target) -> None:
        self.target = target
        self._entries: list[Entry] = []

    def add(self, label: str, *new: Step) -> None:
        for step in new:
            self._append(Entry(label, step.written, step.touched, step.strands))

    def add_beside_writer(self, label: str, buffer: Buffer, fills: list[Call]) -> None:
        """Let calls that fill a buffer's margins run beside the step that last wrote its interior."""
        entry = next(entry for entry in reversed(self._entries) if buffer in entry.written)
        slices = entry.statements[0].out.slices if entry.statements else Step(entry.strands).slices
        if slices == fills[0].operands[0].slices:
            entry.strands += [[call] for call in fills]
        else:
            self.add(label, Step.of(*fills))

    def fuse(self, label: str, statement: Statement) -> None:
        """Add the one statement that writes a new buffer."""
        out, reads = statement.out.buffer, {view.buffer for view in views(statement.formula)}
        out.steady &= all_steady(reads)
        for entry in reversed(self._entries[-LOOK_BACK:]):
            if entry.statements and (joined := _joined(entry, statement)):
                entry.statements.append(joined)
                entry.written.add(out)
                entry.touched |= {out, *reads}
                return
            if entry.written & reads:
                break
        self._append(Entry(label, {out}, {out, *reads}, statements=[statement]))

    def _append(self, entry: Entry) -> None:
        steady = all_steady(entry.touched)
        for buffer in entry.written:
            buffer.steady = steady
        self._entries.append(entry)

    def finish(self) -> list[Step]:
        for entry in self._entries:
            if entry.statements:
                entry.strands.insert(0, [calls.pointwise(entry.statements, self.target)])
        return [Step(entry.strands, entry.label) for entry in self._entries]


def _reduced_axes(statement: Statement) -> tuple[bool, ...] | None:
    return tuple(stride == 0 for stride in statement.out.strides) if statement.effect in REDUCTIONS else None


def _joined(entry: Entry, new: Statement) -> Statement | None:
    """The statement as it would read inside the entry, or None if it cannot or should not go there."""
    first, out = entry.statements[0].out, new.out
    if (first.shape, first.slices, first.buffer.steady) != (out.shape, out.slices, out.buffer.steady):
        return None
    if len({_reduced_axes(statement) for statement in (*entry.statements, new)} - {None}) > 1:
        return None
    # What the entry stores can be read as its formula. Anything else that it writes is not ready in time.
    stored = {old.out: old.formula for old in entry.statements if old.effect == "store"}
    reads = views(new.formula)
    if any(view.buffer in entry.written and view not in stored for view in reads):
        return None
    in_registers = {*stored, *(view for old in entry.statements for view in views(old.formula))}
    saves_a_stream = any(view in in_registers and view.distinct == view.size for view in reads)
    if not saves_a_stream and first.size * first.slices > SMALL:
        return None
    joined = new._replace(formula=moved(new.formula, lambda view: stored.get(view, view)))
    return joined if _fit_one_kernel([*entry.statements, joined]) else None


def _fit_one_kernel(statements: list[Statement]) -> bool:
    operands = [statement.out for statement in statements]
    code, _ = linearize([statement.formula for statement in statements], operands)
    return len(statements) <= MOST_STATEMENTS and len(code) <= LONGEST_CODE and len(operands) <= MOST_OPERANDS
