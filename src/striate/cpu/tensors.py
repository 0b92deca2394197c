"""Each node's value while a graph is lowered: a view of memory, or a formula that no step has run yet."""

from collections.abc import Iterator

from striate.codegen import Target
from striate.cpu import steps
from striate.cpu.formulas import Formula, Operation, literal, moved, views
from striate.cpu.kernels.pointwise import Effect
from striate.cpu.recorder import Recorder
from striate.cpu.slicing import Slicing
from striate.cpu.steps import Call, Statement, Step
from striate.cpu.views import Margins, View, allocate
from striate.graph import Node, Shape


def is_blocked(formula: Formula) -> bool:
    return any(view.block for view in views(formula))


def widest(a: Margins, b: Margins) -> Margins:
    return tuple((max(p[0], q[0]), max(p[1], q[1])) for p, q in zip(a, b, strict=True)) if a and b else a or b


class Tensors:
    def __init__(self, slicing: Slicing, target: Target) -> None:
        self.slicing, self.target = slicing, target
        self.recorder = Recorder(target)
        self.values: dict[Node, Formula] = {}
        self.halos: dict[Node, Margins] = {}  # the zeros that convolutions will read around a node
        self.samples: int | None = None  # the slice size of the steps now being made
        self.level = 0
        self._copies: dict[tuple[Node, int, bool], View] = {}

    def sliced(self, statement: Statement) -> Statement:
        """The statement for one slice of the batch, if it is about the batch."""
        effect, out, formula = statement
        samples = self.slice_size(out.shape, out, formula)
        if samples is None:
            return statement
        return Statement(effect, out.cut(samples), moved(formula, lambda view: view.cut(samples)))

    def slice_size(self, shape: Shape, *formulas: Formula) -> int | None:
        if any(map(is_blocked, formulas)):
            return self.target.lanes
        return self.samples if shape[:1] == (self.slicing.batch,) else None

    def call(self, effect: Effect, out: View, formula: Formula) -> Call:
        return steps.pointwise([self.sliced(Statement(effect, out, formula))], self.target)

    def write(self, out: View, formula: Formula, effect: Effect = "store") -> None:
        """Write part of a buffer that other steps write too."""
        if out.size:
            self.recorder.add(Step.of(self.call(effect, out, self._matched(formula, out))))

    def new(self, node: Node, blocked: bool, overshoot: Margins = ()) -> View:
        """Memory for a node, with room for its halo and for what its producer writes beyond it."""
        margins = widest(self.halos.get(node, ()), overshoot)
        return allocate(node.shape, node.dtype, margins=margins, block_of=self.target.lanes * blocked)

    def seal(self, node: Node, out: View, *, overshot: bool = False) -> View:
        """Zero the halo of a buffer that has just been written."""
        out.buffer.interior, out.buffer.margins = out, self.halos.get(node, ())
        self.fill_margins(out, out.buffer.margins, wait=overshot)
        return out

    def fill_margins(self, view: View, margins: Margins, value: float = 0, *, wait: bool = False) -> None:
        """This runs beside the step that wrote the view, unless it must wait to cover its overshoot."""
        calls = [self.call("store", side, literal(value, view.dtype)) for side in borders(view, margins)]
        if calls and wait:
            self.recorder.add(Step.of(*calls))
        elif calls:
            self.recorder.add_beside_writer(view.buffer, calls)

    def compute(self, node: Node, formula: Formula, blocked: bool) -> View:
        out = self.new(node, blocked)
        if isinstance(formula, View):
            self.write(out, formula)
        else:
            self.recorder.fuse(self.sliced(Statement("store", out, self._matched(formula, out))))
        return self.seal(node, out)

    def keep(self, node: Node) -> View:
        """Compute a node now, once, for all its readers."""
        value = self.values[node]
        if isinstance(value, Operation):
            value = self.values[node] = self.compute(node, value, is_blocked(value))
        return value

    def in_memory(self, node: Node, blocked: bool, halo: Margins = ()) -> View:
        """A view in this layout with zeros around it. Any copy that this takes is shared within a level only,
        so the backward pass computes a cheap value again, and does not hold it from the forward pass."""
        value = self.values[node]
        if isinstance(value, View) and bool(value.block) == blocked and _runs_along_lanes(value):
            zeros = value.buffer.margins if value.buffer.interior == value else ()
            if not any(map(any, halo)) or widest(zeros, halo) == zeros:
                return value
        key = node, self.level, blocked
        if key not in self._copies:
            self._copies[key] = self.compute(node, value, blocked)
        return self._copies[key]

    def _matched(self, formula: Formula, out: View) -> Formula:
        """The formula with its full-sized views in the layout of `out`, so that no load has to gather."""

        def convert(view: View) -> View:
            if bool(view.block) == bool(out.block) or view.distinct < view.size or view.size == view.shape[0]:
                return view
            copy = allocate(view.shape, view.dtype, block_of=self.target.lanes * bool(out.block))
            self.write(copy, view)
            return copy

        if isinstance(formula, View) or not out.shape:
            return formula
        return moved(formula, {view: convert(view) for view in views(formula)}.__getitem__)


def _runs_along_lanes(view: View) -> bool:
    strides = [stride for length, stride in zip(view.shape, view.strides, strict=True) if length > 1]
    return bool(view.block) or not strides or strides[-1] == 1


def borders(view: View, margins: Margins) -> Iterator[View]:
    """Views that together cover the margins, each cell once."""
    for axis in reversed(range(len(margins))):
        (before, after), length = margins[axis], view.shape[axis]
        if before == after > 0 and axis > 0:
            yield view.take(axis, -before, before).windows(axis, 2, before + length, before)
        else:
            yield from [view.take(axis, -before, before)] if before else []
            yield from [view.take(axis, length, after)] if after else []
        view = view.take(axis, -before, before + length + after)
