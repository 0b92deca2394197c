"""What a rule makes its steps with."""

from dataclasses import dataclass

from striate.codegen import Target
from striate.cpu.ir.formulas import Formula, Operation, is_interleaved, literal, moved, views
from striate.cpu.ir.steps import Call, Statement, Step
from striate.cpu.ir.views import Margins, View, allocate, borders, has_margins, widest
from striate.cpu.kernels.pointwise import Effect
from striate.cpu.lower.context import Context
from striate.cpu.schedule import calls
from striate.cpu.tuning import LINE_FLOATS, tuning_of
from striate.graph import FLOAT, Node, Shape


@dataclass(frozen=True)
class Site:
    """One node's place in the program. Steps that are made here take its label and its slices."""

    context: Context
    label: str
    level: int
    samples: int | None  # in a slice; None if the node's work is not about samples

    @staticmethod
    def of(context: Context, node: Node) -> "Site":
        label = f"{node.path} {getattr(node.op, 'name', type(node.op).__name__)}".strip()
        if node.backward:
            label += " (backward)"
        return Site(context, label, context.slicing.level[node], context.slicing.samples_for(node))

    @property
    def target(self) -> Target:
        return self.context.target

    @property
    def values(self) -> dict[Node, Formula]:
        """Each lowered node's value: a view of memory, or a formula that no step has run yet."""
        return self.context.values

    # Memory

    def allocate(self, shape: Shape, dtype: str = FLOAT, *, interleaved: bool, margins: Margins = ()) -> View:
        return allocate(shape, dtype, margins=margins, interleave=self.target.lanes if interleaved else 0)

    def new(self, node: Node, interleaved: bool, overshoot: Margins = ()) -> View:
        """Memory for a node, with room for its halo and for what its producer writes beyond it."""
        margins = widest(self.context.halos.get(node, ()), overshoot)
        is_map = node.ndim > 2 and node in self.context.slicing.batched and node not in self.context.roots
        if is_map and not interleaved and not has_margins(margins):  # windows gain more from adjoining taps
            after_channels = 0, _spare_channels(node.shape[-1], self.target)
            margins = (*[(0, 0)] * (node.ndim - 1), after_channels)
        return self.allocate(node.shape, node.dtype, interleaved=interleaved, margins=margins)

    def seal(self, node: Node, out: View, *, overshot: bool = False) -> View:
        """Zero the halo of memory from `new` that has just been written."""
        out.buffer.interior, out.buffer.margins = out, self.context.halos.get(node, ())
        self.fill_margins(out, out.buffer.margins, wait=overshot)
        return out

    # Steps

    def add(self, *steps: Step) -> None:
        self.context.recorder.add(self.label, *steps)

    def fuse(self, statement: Statement) -> None:
        """Add the one statement that writes a new buffer. It may share a kernel with its neighbours."""
        self.context.recorder.fuse(self.label, statement)

    def write(self, out: View, formula: Formula, effect: Effect = "store") -> None:
        """Write part of a buffer that other steps write too."""
        if out.size:
            self.add(Step.of(self._call(effect, out, self._in_layout_of(out, formula))))

    def fill_margins(self, view: View, margins: Margins, value: float = 0, *, wait: bool = False) -> None:
        """This runs beside the step that wrote the view, unless it must wait to cover its overshoot."""
        fills = [self._call("store", side, literal(value, view.dtype)) for side in borders(view, margins)]
        if not fills:
            return
        if wait:
            self.add(Step.of(*fills))
        else:
            self.context.recorder.add_beside_writer(self.label, view.buffer, fills)

    def sliced(self, statement: Statement) -> Statement:
        """The statement for one slice of the batch, if it is about the batch."""
        effect, out, formula = statement
        samples = self.slice_size(out.shape, out, formula)
        if samples is None:
            return statement
        return Statement(effect, out.cut(samples), moved(formula, lambda view: view.cut(samples)))

    def slice_size(self, shape: Shape, *formulas: Formula) -> int | None:
        """The samples in a slice of work of this shape. None if the work is not about the batch."""
        if any(map(is_interleaved, formulas)):
            return self.target.lanes
        return self.samples if shape[:1] == (self.context.slicing.batch,) else None

    def _call(self, effect: Effect, out: View, formula: Formula) -> Call:
        return calls.pointwise([self.sliced(Statement(effect, out, formula))], self.target)

    # Values

    def compute(self, node: Node, formula: Formula, interleaved: bool) -> View:
        """Run a formula into new memory for this node."""
        out = self.new(node, interleaved)
        if isinstance(formula, View):
            self.write(out, formula)
        else:
            self.fuse(self.sliced(Statement("store", out, self._in_layout_of(out, formula))))
        return self.seal(node, out)

    def keep(self, node: Node) -> View:
        """Compute a node now, once, for all its readers."""
        value = self.values[node]
        if isinstance(value, Operation):
            value = self.values[node] = self.compute(node, value, is_interleaved(value))
        return value

    def is_in_memory(self, node: Node, interleaved: bool, halo: Margins) -> bool:
        """Whether `in_memory` would need no step."""
        value, is_copied = self.values[node], (node, self.level, interleaved) in self.context.copies
        return is_copied or (isinstance(value, View) and _serves(value, interleaved, halo))

    def in_memory(self, node: Node, interleaved: bool, halo: Margins = ()) -> View:
        """A view of the node in this layout, with zeros around it.

        Any copy that this takes is shared within a level only. So the backward pass computes a cheap value
        again, and does not hold it from the forward pass.
        """
        value = self.values[node]
        if isinstance(value, View) and _serves(value, interleaved, halo):
            return value
        key, copies = (node, self.level, interleaved), self.context.copies
        if key not in copies:
            copies[key] = self.compute(node, value, interleaved)
        return copies[key]

    def _in_layout_of(self, out: View, formula: Formula) -> Formula:
        """The formula with its full-sized views in the layout of `out`, so that no load has to gather."""

        def convert(view: View) -> View:
            is_small = view.distinct < view.size or view.size == view.shape[0]
            if view.interleaved == out.interleaved or is_small:
                return view
            copy = self.allocate(view.shape, view.dtype, interleaved=out.interleaved)
            self.write(copy, view)
            return copy

        if isinstance(formula, View) or not out.shape:
            return formula
        converted = {view: convert(view) for view in views(formula)}
        return moved(formula, lambda view: converted[view])


def _spare_channels(channels: int, target: Target) -> int:
    """Unused room after each position's channels, which aligns them and spreads them over the cache."""
    tuning, spare = tuning_of(target), -channels % target.lanes
    if spare > tuning.alignment_waste * channels:
        return 0
    if (channels + spare) % tuning.crowded_channels == 0:
        return spare + LINE_FLOATS
    return spare


def _serves(view: View, interleaved: bool, halo: Margins) -> bool:
    """Whether a kernel can read the view as it is: in this layout, and with this halo of zeros."""
    zeros = view.buffer.margins if view.buffer.interior == view else ()
    has_halo = not has_margins(halo) or widest(zeros, halo) == zeros
    return view.interleaved == interleaved and _runs_along_lanes(view) and has_halo


def _runs_along_lanes(view: View) -> bool:
    strides = [stride for length, stride in zip(view.shape, view.strides, strict=True) if length > 1]
    return view.interleaved or not strides or strides[-1] == 1
