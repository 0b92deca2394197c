"""Multi-head attention."""

from dataclasses import KW_ONLY, dataclass

from striate.functional import multi_head_attention
from striate.graph import FLOAT, Node, Value, cast
from striate.nn.initializers import lecun_uniform, zeros
from striate.nn.layer import Layer


@dataclass(frozen=True, eq=False)
class Attention(Layer):
    """Multi-head attention over all the positions of `(batch, *space, channels)`. The shape stays.

    `layer(x)` is self-attention, and `layer(x, context)` attends to the positions of another value.
    `layer(x, mask=...)` takes the mask of `st.attention`, which broadcasts to
    `(batch, heads, queries, keys)`. The four projections are named "query", "key", "value" and "output", and
    each weight is `(in, out)`.

    Args:
        heads: The number of heads, which must divide the channels.
        causal: Whether a position sees none that comes later, in row-major order.
        bias: Whether the projections have biases.
    """

    heads: int
    _: KW_ONLY
    causal: bool = False
    bias: bool = True

    def forward(self, x: Node, context: Node | None = None, *, mask: "Value | None" = None) -> Node:
        source, channels = x if context is None else context, x.shape[-1]
        queries = self._dense("query", x, channels)
        keys, values = self._dense("key", source, channels), self._dense("value", source, channels)
        mixed = multi_head_attention(queries, keys, values, self.heads, mask, causal=self.causal)
        return self._dense("output", mixed, channels)

    def _dense(self, name: str, x: Node, units: int) -> Node:
        y = cast(x, FLOAT) @ self.parameter(f"{name}.weight", (x.shape[-1], units), init=lecun_uniform)
        return y + self.parameter(f"{name}.bias", units, init=zeros) if self.bias else y
