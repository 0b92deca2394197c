"""Decides when another program pays for itself.

A picture goes through the cheapest canvas that exists. The work wasted on padding and on overlapping tiles
is charged to the programs that would have saved it: the canvas that suits the picture, and the program for
its very size. One is built once it is owed what building it costs. Work is counted in multiply-adds.
"""

import math
from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial

from striate import forks
from striate.graph import Array, Graph, bind, is_open
from striate.graph.node import Cellwise
from striate.nn.canvas.axis import Margins, Placement, own_margins, place
from striate.nn.canvas.layout import Unsuited, read_layout
from striate.nn.canvas.painting import Canvas, Design, paint, tile_count
from striate.nn.network import Network
from striate.nn.sizes import Shapes
from striate.nn.summary import multiply_adds

CANVASES_KEPT = 8
TILE_BYTES = 2**26  # a picture is cut into tiles before any one value passes this
STEADY_CALLS = 8  # a size that comes this many times in a row is taken to stay
_REUSES = 8  # a canvas serves many sizes, so it is expected to save this many times what it is owed
_SIZES_KEPT = 256
_LENGTHS_AN_OCTAVE = 4  # so that padding adds at most a quarter to an axis
_SHORTEST = 32  # below this, a call costs more than its cells
_LARGEST_OVERLAP = 2.0  # tiles that save memory may multiply the work by this much

# As many multiply-adds as two cores do in the time of each of these.
_STORED_VALUE = 16
_COPIED_VALUE = 64  # onto the canvas or off it, on one core
_CALL = 20_000_000
_PROGRAM_NODE = 5_000_000_000  # building a program from cached kernels, for each node that stores a value
_PROGRAM_CALLS = 16  # planning a larger picture's bands takes longer: about as long as this many calls


class _Picture:
    """A network at one size."""

    def __init__(self, network: Network) -> None:
        graph = network.graph
        if graph.updates:
            graph = Graph(graph.inputs, graph.outputs)
        self.layout = read_layout(graph)
        stored = [x for x in graph.nodes if is_open(x.size) and not isinstance(x.op, Cellwise)]
        self.work = sum(multiply_adds(x) + _STORED_VALUE * bind(x.size, 1) for x in stored)
        self.copying = _COPIED_VALUE * sum(bind(x.size, 1) for x in (*graph.inputs, *graph.outputs))
        self.program_cost = _PROGRAM_NODE * len(stored) + _PROGRAM_CALLS * self.work
        self.cells = math.prod(axis.grids[0].length for axis in self.layout.axes)
        self.largest_value = network.largest_value
        self._placements: dict[tuple[Margins, ...], list[Placement]] = {}

    def placements(self, margins: tuple[Margins, ...]) -> list[Placement]:
        """Empty if canvases with this padding do not fit."""
        if margins not in self._placements:
            pairs = zip(self.layout.axes, margins, strict=True)
            found = [place(axis, own) if own else None for axis, own in pairs]
            self._placements[margins] = [x for x in found if x] if all(found) else []
        return self._placements[margins]

    def cost(self, design: Design, batch: int) -> float:
        """The work of running a batch through canvases of this design. Infinite if they cannot serve."""
        if design.form != self.layout.form or not (placements := self.placements(design.margins)):
            return math.inf
        is_whole = all(length >= x.whole for length, x in zip(design.space, placements, strict=True))
        if not is_whole and not self.layout.can_tile:
            return math.inf
        each = batch * (self.work + self.copying) * math.prod(design.space) / self.cells + _CALL
        return each if is_whole else each * tile_count(placements, design.space)

    def best_design(self, known: Sequence[Design]) -> Design | None:
        """Round the picture up to a standard size, and halve that while it takes too much memory."""
        fitting = (x.margins for x in known if x.form == self.layout.form and self.placements(x.margins))
        margins = next(fitting, None) or tuple(own_margins(axis) or () for axis in self.layout.axes)
        if not (placements := self.placements(margins)):
            return None
        design = Design(self.layout.form, margins, tuple(_standard(x.whole, x.period) for x in placements))
        allowed = _LARGEST_OVERLAP * self.cost(design, 1)
        while self.largest_value * math.prod(design.space) / self.cells > TILE_BYTES:
            space, longest = list(design.space), design.space.index(max(design.space))
            half = 2 ** (math.ceil(math.log2(space[longest])) - 1)
            space[longest] = _standard(half, placements[longest].period)
            smaller = design._replace(space=tuple(space))
            if smaller.space == design.space or self.cost(smaller, 1) > allowed:
                break
            design = smaller
        return design


def _standard(length: int, period: int) -> int:
    """The next of 32, 40, 48, 56, 64, 80, 96..., raised to a multiple of the period."""
    length = max(length, _SHORTEST)
    step = 2 ** (length.bit_length() - 1) // _LENGTHS_AN_OCTAVE
    return math.ceil(math.ceil(length / step) * step / period) * period


class Canvases:
    def __init__(self, network_at: Callable[[Shapes], Network], precision: str | None = None) -> None:
        self._network_at, self._precision = network_at, precision
        self._picture = lru_cache(_SIZES_KEPT)(self._read)
        self._canvases: list[Canvas] = []  # the one used last comes last
        self._owed: Counter[Hashable] = Counter()
        self._recent: deque[Shapes] = deque(maxlen=STEADY_CALLS)
        self._lock = forks.Lock()

    def _read(self, shapes: Shapes) -> _Picture | None:
        try:
            picture = _Picture(self._network_at(shapes))
        except Unsuited:
            return None
        for canvas in self._canvases:  # one object for equal forms makes comparing them quick
            if canvas.design.form == picture.layout.form:
                picture.layout.form = canvas.design.form
        return picture

    def choose(self, shapes: Shapes, batch: int) -> Callable[[Sequence[Array]], list[Array]] | None:
        """What should run this batch. None calls for a program of its very size."""
        if (picture := self._picture(shapes)) is None:
            return None
        is_small = picture.largest_value <= TILE_BYTES
        with self._lock:
            self._recent.append(shapes)
            if is_small and self._recent.count(shapes) == STEADY_CALLS:
                return None
            if (canvas := self._canvas_for(picture, batch)) is None:
                return None
            waste = picture.cost(canvas.design, batch) - batch * picture.work
            if is_small and self._is_paid(shapes, waste, picture.program_cost):
                return None
            self._canvases = [*(x for x in self._canvases if x is not canvas), canvas][-CANVASES_KEPT:]
            return partial(paint, canvas, picture.layout, picture.placements(canvas.design.margins))

    def _canvas_for(self, picture: _Picture, batch: int) -> Canvas | None:
        if (wanted := picture.best_design([canvas.design for canvas in self._canvases])) is None:
            return None
        costs = {canvas: picture.cost(canvas.design, batch) for canvas in self._canvases}
        canvas = min(costs, key=costs.__getitem__, default=None)
        if canvas is not None:
            waste = costs[canvas] - picture.cost(wanted, batch)
            if not self._is_paid((wanted.margins, wanted.space), _REUSES * waste, picture.program_cost):
                return canvas
        return Canvas(wanted, picture.placements(wanted.margins), self._precision)

    def _is_paid(self, program: Hashable, waste: float, cost: float) -> bool:
        """Charge this waste to the program that would have saved it. True once the total covers its cost."""
        if len(self._owed) > 2 * _SIZES_KEPT:
            self._owed.clear()
        self._owed[program] += int(min(max(waste, 0), cost))
        if self._owed[program] < cost:
            return False
        del self._owed[program]
        return True
