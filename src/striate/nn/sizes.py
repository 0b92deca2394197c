"""A network for inputs of another size than it was built for."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from striate.errors import ShapeError, StriateError
from striate.functional.options import whole_number
from striate.graph import BATCH, Shape, describe
from striate.graph.recording import recording
from striate.graph.shapes import plain
from striate.nn.building import OtherVariables, building
from striate.nn.inlining import batch_size, layout_hint
from striate.nn.network import Network
from striate.nn.script import SizeRefusal

Shapes: TypeAlias = tuple[Shape, ...]  # of one sample, for each input
InputShape: TypeAlias = Iterable[int] | Iterable[Iterable[int]]
Rerun: TypeAlias = Callable[[Shapes], Network]
_NETWORKS_KEPT = 16


def sample_shapes(input_shape: InputShape) -> Shapes:
    if not isinstance(input_shape, Iterable):
        raise ShapeError(f"input_shape must be a tuple, such as (28, 28, 1), not {input_shape!r}")
    entries: list[Any] = list(input_shape)
    has_several = bool(entries) and all(isinstance(entry, Iterable) for entry in entries)
    shapes = [list(entry) for entry in entries] if has_several else [entries]
    if any(length is None for shape in shapes for length in shape):
        raise ShapeError(
            "input_shape is one sample's, without the batch axis and without None: give one size, "
            "and the model takes any other that its layers allow"
        )
    return tuple(tuple(whole_number("each length of input_shape", n) for n in shape) for shape in shapes)


class Sizes:
    """Makes a network's script again at each size. Where that refuses, `rerun` runs the layers' Python."""

    def __init__(self, network: Network, rerun: Rerun | None = None) -> None:
        self.network, self.rerun = network, rerun
        self._kept = lru_cache(_NETWORKS_KEPT)(self.make)

    def shapes_in(self, batches: Sequence[Shape]) -> Shapes:
        """The shape of one sample in each of these batches."""
        inputs = self.network.graph.inputs
        given = [tuple(map(plain, shape)) for shape in batches]
        if [x.ndim for x in inputs] != list(map(len, given)) or not self.network.has_open_batch:
            with recording(None):
                batch_size(self.network.graph, given)  # refuses any shapes but the graph's own
            return self.network.input_shapes
        return tuple(shape[1:] for shape in given)

    def at(self, shapes: Shapes, *, training: bool = False) -> Network:
        """The network for one mode."""
        if shapes == self.network.input_shapes:
            return self.network.in_mode(training)
        return self._kept(shapes, training and self.network.training is not None)

    def whole(self, shapes: Shapes) -> Network:
        """The network for both modes."""
        if [len(shape) for shape in shapes] != [len(shape) for shape in self.network.input_shapes]:
            self.shapes_in([(BATCH, *shape) for shape in shapes])
        network = self.at(shapes)
        if self.network.training is None or network is self.network:
            return network
        return network.with_training(self.at(shapes, training=True))

    def make(self, shapes: Shapes, training: bool = False) -> Network:
        """The network for another size, which is not kept."""
        try:
            with recording(None), building(None):
                return self._infer(shapes, training)
        except StriateError as error:
            raise ShapeError(self._refusal(shapes, error)) from None

    def _infer(self, shapes: Shapes, training: bool) -> Network:
        try:
            return self.network.in_mode(training).resized(shapes)
        except SizeRefusal as refusal:
            if self.rerun is None:
                raise
            try:
                return self.rerun(shapes).in_mode(training)
            except OtherVariables:
                raise refusal from None

    def _refusal(self, shapes: Shapes, error: StriateError) -> str:
        built, given = ([(BATCH, *shape) for shape in x] for x in (self.network.input_shapes, shapes))
        hints = "".join(map(layout_hint, built, given))
        return (
            f"the model takes {' and '.join(map(describe, built))}, "
            f"not {' and '.join(map(describe, given))}{hints}: {error}"
        )
