"""Which axes of a model's inputs can be open in a file, and the sizes at which to check that they are."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from striate.errors import StriateError
from striate.graph import BATCH, INT, Input, tracing
from striate.nn.network import Network
from striate.nn.script import SizeRefusal
from striate.nn.sizes import Shapes
from striate.nn.summary import space_axes

# A probe's length is factor * the model's own + offset. The first two that it takes are run.
_CHANGES = ((1, 3), (1, 6), (2, 0), (1, 32), (3, 0), (0, 1), (0, 2), (0, 32))
_TRIED = 2
# The graph is traced with lengths that are unlike each other, and so long that no open one shrinks to 1.
TRACING_FACTORS = (5, 7, 11)


class Key(NamedTuple):
    """A spatial axis of an input. Axes with equal keys change together."""

    order: int  # among the spatial axes
    length: int


class Probes(NamedTuple):
    open_axes: list[dict[int, Key]]  # of each input
    traced: Shapes
    tried: list[Shapes]


def find_probes(network: Network) -> Probes | None:
    """None if the model takes no other size, or if its Python must see the lengths to know what to do."""
    if network.script is None or not network.has_open_batch:
        return None
    axes = _space(network)
    keys = {key for own in axes for key in own.values()}
    free = {key for key in keys if _accepted(network, axes, {key})} or keys  # or all, if they move together
    tried = _accepted(network, axes, free) if keys else []
    if not tried:
        return None
    lengths = {key: key.length * TRACING_FACTORS[key.order % len(TRACING_FACTORS)] for key in free}
    traced = _changed(network, axes, lengths)
    try:
        _conditions(network, traced)
    except StriateError:  # as when a table of positions is too short
        traced = max(tried)
    open_axes = [{axis: key for axis, key in own.items() if key in free} for own in axes]
    return Probes(open_axes, traced, tried[:_TRIED])


def _space(network: Network) -> list[dict[int, Key]]:
    """A vector of integers, such as a text, is a signal too."""
    first, found = network.graph.inputs[0], []
    for x in network.graph.inputs:
        axes = space_axes(network.graph) if x.ndim == first.ndim else range(1, x.ndim - 1)
        if x.ndim == 2 and x.dtype == INT:
            axes = (1,)
        found.append({axis: Key(order, x.shape[axis]) for order, axis in enumerate(axes)})
    return found


def _changed(network: Network, axes: list[dict[int, Key]], lengths: dict[Key, int]) -> Shapes:
    return tuple(
        tuple(lengths.get(own[axis], n) if axis in own else n for axis, n in enumerate(shape, 1))
        for shape, own in zip(network.input_shapes, axes, strict=True)
    )


def _accepted(network: Network, axes: list[dict[int, Key]], keys: Collection[Key]) -> list[Shapes]:
    """The probes along these axes that the model takes. None counts if a condition depends on the axes."""
    own, accepted = _conditions(network, network.input_shapes), []
    for factor, offset in _CHANGES:
        shapes = _changed(network, axes, {key: factor * key.length + offset for key in keys})
        with suppress(StriateError):  # the operators would fail at that size too
            try:
                if _conditions(network, shapes) != own:
                    return []
            except SizeRefusal:
                return []
            if shapes != network.input_shapes:
                accepted.append(shapes)
    return accepted


def _conditions(network: Network, shapes: Shapes) -> list[int]:
    assert network.script is not None
    pairs = zip(shapes, network.graph.inputs, strict=True)
    with tracing():
        return network.script.lengths_in_conditions([Input((BATCH, *shape), x.dtype)() for shape, x in pairs])
