"""The steps of attention and of its gradients.

A thread takes one head of one sample, and goes through its queries a few vectors at a time. Their scores stay
in the thread's scratch, and so in its cache, and the backward pass computes them again. Scores are laid out
(key, query), so the queries lie in the lanes, and no sum or maximum has to cross them.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from striate.codegen import Target
from striate.cpu.integers import ceil_div, round_up
from striate.cpu.ir.formulas import GIVEN, Formula, combine, literal
from striate.cpu.ir.steps import Call, Statement, Step
from striate.cpu.ir.views import Buffer, View, allocate, constant, dense
from striate.cpu.lower.matrices import as_product, plain_view
from striate.cpu.lower.site import Site
from striate.cpu.schedule import calls
from striate.cpu.tuning import FLOAT_BYTES, tuning_of
from striate.graph import BOOL, FLOAT, Node
from striate.ops import Attention, AttentionGradient
from striate.ops.attention import LOWEST, ROLES, Role


class Queries(NamedTuple):
    """Those that are taken at one time, and how many of the keys they can see."""

    start: int
    length: int
    keys: int

    def rows(self, view: View) -> View:
        """Their own rows of a matrix that has one for each query."""
        return view.take(0, self.start, self.length)

    def columns(self, scratch: View) -> View:
        """As many columns of some scratch as there are of them."""
        return scratch.take(1, 0, self.length)

    def visible(self, view: View) -> View:
        """The rows that they can see of a matrix that has one for each key."""
        return view.take(0, 0, self.keys)


def attend(site: Site, node: Node) -> View:
    assert isinstance(node.op, Attention)
    heads = _Heads(site, node.inputs, node.op.causal)
    out = _laid_out_like(heads.queries, node)
    # With few heads, their queries are dealt out too.
    shares = min(len(heads.parts), ceil_div(tuning_of(site.target).even_slices, math.prod(node.shape[:2])))
    work = product(range(heads.strands), range(shares))
    site.add(Step([list(heads.forward(head, heads.parts[share::shares], out)) for head, share in work]))
    return out


def attention_gradients(site: Site, node: Node) -> Formula:
    """Those of the three gradients that the graph uses are computed together."""
    assert isinstance(node.op, AttentionGradient)
    upstream, mean = (plain_view(site, x) for x in node.inputs[:2])
    heads = _Heads(site, node.inputs[2:], node.op.causal)
    wanted: dict[Role, View] = {}
    for twin in site.context.readers[node.inputs[0]]:
        same_inputs = [x.serial for x in twin.inputs] == [x.serial for x in node.inputs]
        if isinstance(twin.op, AttentionGradient) and twin.op.causal == node.op.causal and same_inputs:
            operand = (heads.queries, heads.keys, heads.values)[ROLES.index(twin.op.role)]
            wanted[twin.op.role] = site.values[twin] = _laid_out_like(operand, twin)
    site.add(Step([list(heads.backward(head, upstream, mean, wanted)) for head in range(heads.strands)]))
    return site.values[node]


def _laid_out_like(operand: View, node: Node) -> View:
    """Heads that were split off a wider axis can then be joined again without a copy."""
    if operand.strides[1] >= operand.strides[2]:
        return allocate(node.shape)
    samples, heads, positions, width = node.shape
    return allocate((samples, positions, heads, width)).swap(1, 2)


def _queries_at_a_time(queries: int, rows: int, target: Target) -> int:
    """As many whole register tiles as keep this many rows of scratch in the cache, and at least one."""
    tuning = tuning_of(target)
    tile = tuning.query_vectors * target.lanes
    tiles = int(tuning.scores_share * target.l2) // (FLOAT_BYTES * rows * tile)
    return min(max(tiles, 1) * tile, round_up(queries, target.lanes))


def _scratch(*shape: int) -> View:
    return dense(shape, Buffer(math.prod(shape), private=True))


def _float(name: str, *operands: Formula) -> Formula:
    return combine(name, operands, FLOAT)


class _Heads:
    """Makes the calls for each head. All heads use the same scratch."""

    def __init__(self, site: Site, operands: Sequence[Node], causal: bool) -> None:
        self.target: Target = site.target
        self.queries, self.keys, self.values = (plain_view(site, x) for x in operands[:3])
        query_count, (key_count, key_width) = self.queries.shape[2], self.keys.shape[2:]
        self.bias = None
        if len(operands) > 3:
            given = plain_view(site, operands[3]).swap(2, 3)
            site.write(bias := allocate(given.shape), given)
            self.bias = bias.broadcast((*self.keys.shape[:3], query_count))
        self.positions = constant(np.arange(max(query_count, key_count))) if causal else None

        self.strands = min(self.queries.shape[:2])
        self.width = _queries_at_a_time(query_count, max(key_count, self.values.shape[3]), site.target)
        self.parts = list(self._parts())

        # The scratch of both passes, and then that of the backward pass alone.
        self.own_keys, self.own_values = _scratch(key_count, key_width), _scratch(*self.values.shape[2:])
        self.transposed_queries = _scratch(key_width, self.width)
        self.powers = _scratch(key_count, self.width)
        self.largest, self.totals = _scratch(1, self.width), _scratch(1, self.width)

        self.transposed_upstream = _scratch(self.values.shape[3], self.width)
        self.scaled_upstream = _scratch(self.width, self.values.shape[3])
        self.scaled_mean, self.for_scores = _scratch(1, self.width), _scratch(key_count, self.width)
        self.sums = {"keys": _scratch(*self.own_keys.shape), "values": _scratch(*self.own_values.shape)}

    def forward(self, head: int, parts: list[Queries], out: View) -> Iterator[Call]:
        """out = powers.T @ values / totals"""
        yield from self._copy_in(head)
        for part in parts:
            yield from self._powers(head, part)
            rows, powers = part.rows(self._matrix(out, head)), _seen(self.powers, part)
            views = as_product(rows, powers.swap(0, 1), part.visible(self.own_values))
            totals = part.columns(self.totals).swap(0, 1).unsqueeze(-1).broadcast(views[0].shape)
            yield calls.contraction(*views, self.target, _float("divide", GIVEN, _at_least_one(totals)))

    def backward(self, head: int, upstream: View, mean: View, wanted: dict[Role, View]) -> Iterator[Call]:
        """The weights are powers / totals. The division is made on the upstream, which is far smaller."""
        sums = {role: self.sums[role] for role in wanted if role in self.sums}
        yield from self._copy_in(head)
        yield from (self._assign(total, literal(0)) for total in sums.values())
        for part in self.parts:
            yield from self._powers(head, part)
            scaled = self.scaled_upstream.take(0, 0, part.length)
            yield self._divided(scaled, part.rows(self._matrix(upstream, head)))
            if "values" in wanted:
                yield self._add_product(part.visible(sums["values"]), _seen(self.powers, part), scaled)
            if "keys" in wanted or "queries" in wanted:
                yield from self._score_gradients(part, scaled, part.rows(self._matrix(mean, head)))
            for_scores = _seen(self.for_scores, part)
            if "keys" in wanted:
                queries = part.rows(self._matrix(self.queries, head))
                yield self._add_product(part.visible(sums["keys"]), for_scores, queries)
            if "queries" in wanted:
                rows = part.rows(self._matrix(wanted["queries"], head))
                views = as_product(rows, for_scores.swap(0, 1), part.visible(self.own_keys))
                yield calls.contraction(*views, self.target)
        yield from (self._assign(self._matrix(wanted[role], head), total) for role, total in sums.items())

    def _score_gradients(self, part: Queries, scaled_upstream: View, mean: View) -> Iterator[Call]:
        """for_scores = powers * (values @ upstream.T - mean) / totals"""
        scaled_mean, transposed = part.columns(self.scaled_mean), part.columns(self.transposed_upstream)
        yield self._divided(scaled_mean.swap(0, 1), mean)
        yield self._assign(transposed, scaled_upstream.swap(0, 1))
        views = as_product(_seen(self.for_scores, part), part.visible(self.own_values), transposed)
        nest = views[0].shape
        centred = _float("subtract", GIVEN, scaled_mean.unsqueeze(1).broadcast(nest))
        weighted = _float("multiply", centred, _seen(self.powers, part).unsqueeze(1).broadcast(nest))
        yield calls.contraction(*views, self.target, weighted)

    def _matrix(self, view: View, head: int) -> View:
        """The matrix of one head, with a slice for each sample. Where heads outnumber samples the two change
        places, since each strand has calls of its own to compile, and slices share theirs."""
        if view.shape[1] > view.shape[0]:
            view = view.swap(0, 1)
        return view.cut(1).squeeze(0).take(0, head, 1).squeeze(0)

    def _parts(self) -> Iterator[Queries]:
        query_count, key_count = self.queries.shape[2], self.keys.shape[2]
        stride = round_up(ceil_div(key_count, tuning_of(self.target).causal_lengths), self.width)
        for start in range(0, query_count, self.width):
            count = min(self.width, query_count - start)
            seen = key_count if self.positions is None else min(key_count, round_up(start + count, stride))
            yield Queries(start, count, seen)

    def _copy_in(self, head: int) -> Iterator[Call]:
        """A head's rows may lie far apart, where they would crowd into a few sets of the cache."""
        yield self._assign(self.own_keys, self._matrix(self.keys, head))
        yield self._assign(self.own_values, self._matrix(self.values, head))

    def _powers(self, head: int, part: Queries) -> Iterator[Call]:
        """powers = exp(scores - their largest), and their totals."""
        transposed, scores = part.columns(self.transposed_queries), _seen(self.powers, part)
        yield self._assign(transposed, part.rows(self._matrix(self.queries, head)).swap(0, 1))
        views = as_product(scores, part.visible(self.own_keys), transposed)
        yield calls.contraction(*views, self.target)

        largest, totals = (part.columns(row).broadcast(scores.shape) for row in (self.largest, self.totals))
        masked = self._masked(scores, head, part)
        in_place = [] if masked == scores else [Statement("store", scores, masked)]
        yield calls.pointwise([Statement("max", largest, masked), *in_place], self.target)
        powers = _float("exp", _float("subtract", scores, _float("maximum", largest, literal(LOWEST))))
        statements = [Statement("sum", totals, powers), Statement("store", scores, powers)]
        yield calls.pointwise(statements, self.target)

    def _masked(self, scores: View, head: int, part: Queries) -> Formula:
        masked: Formula = scores
        if self.bias is not None:
            masked = _float("add", masked, self._matrix(self.bias, head).box((0, part.start), scores.shape))
        if self.positions is not None:
            key = part.visible(self.positions).unsqueeze(1).broadcast(scores.shape)
            query = part.rows(self.positions).broadcast(scores.shape)
            masked = _float("where", combine("less_equal", (key, query), BOOL), masked, literal(-math.inf))
        return masked

    def _assign(self, out: View, formula: Formula) -> Call:
        return calls.assignment(out, formula, self.target)

    def _divided(self, out: View, rows: View) -> Call:
        """Each query's row, over its total."""
        totals = self.totals.take(1, 0, out.shape[0]).swap(0, 1).broadcast(out.shape)
        return self._assign(out, _float("divide", rows, _at_least_one(totals)))

    def _add_product(self, out: View, left: View, right: View) -> Call:
        return calls.contraction(*as_product(out, left, right), self.target, accumulate=True)


def _seen(scores: View, part: Queries) -> View:
    return part.visible(part.columns(scores))


def _at_least_one(totals: View) -> Formula:
    """A total includes exp(0), unless its query may see no key."""
    return _float("maximum", totals, literal(1))
