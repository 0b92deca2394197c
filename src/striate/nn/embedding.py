"""A table of learned vectors."""

from dataclasses import KW_ONLY, dataclass, field
from functools import partial

from striate.functional import take
from striate.functional.options import whole_number
from striate.graph import INT, Input, Node, cast
from striate.nn.initializers import Initializer, uniform
from striate.nn.layer import Layer
from striate.ops import InRange


@dataclass(frozen=True, eq=False)
class Embedding(Layer):
    """Looks up a learned vector for each integer: indices `(...)` become vectors `(..., width)`.

    The indices run from 0 to `count - 1`. The weight is `(count, width)`, and starts with a variance of 1
    unless `init` says otherwise.
    """

    count: int
    width: int
    _: KW_ONLY
    init: Initializer = field(default=partial(uniform, variance=1), repr=False)

    def forward(self, x: Node) -> Node:
        shape = whole_number("count", self.count), whole_number("width", self.width)
        indices = cast(x, INT)
        if isinstance(x.op, Input):  # `take` alone would count a negative index from the end
            indices = InRange(shape[0])(indices)
        return take(self.parameter("weight", shape, init=self.init), indices, axis=0)
