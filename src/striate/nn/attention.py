"""Multi-head attention."""

from dataclasses import KW_ONLY, dataclass

from striate.functional import multi_head_attention
from striate.graph import FLOAT, Node, Value, cast
from striate.nn.initializers import lecun_uniform, zeros
from striate.nn.layer import Layer


@dataclass(frozen=True, eq=False)
class Attention(Layer):
    """Lets each position of (batch, *space, channels) attend to all of them, or to all those of `context`.

    Four dense maps, "query", "key", "value" and "output", each have a weight (in, out) and a bias. With
    `causal`, a position sees none that comes later in row-major order.
    """

    heads: int
    _: KW_ONLY
    causal: bool = False
    bias: bool = True

    def forward(self, x: Node, context: Node | None = None, *, mask: "Value | None" = None) -> Node:
        """`mask` is that of `st.attention`, and broadcasts to (batch, heads, queries, keys)."""
        source, channels = x if context is None else context, x.shape[-1]
        queries = self._dense("query", x, channels)
        keys, values = self._dense("key", source, channels), self._dense("value", source, channels)
        mixed = multi_head_attention(queries, keys, values, self.heads, mask, causal=self.causal)
        return self._dense("output", mixed, channels)

    def _dense(self, name: str, x: Node, units: int) -> Node:
        y = cast(x, FLOAT) @ self.parameter(f"{name}.weight", (x.shape[-1], units), init=lecun_uniform)
        return y + self.parameter(f"{name}.bias", units, init=zeros) if self.bias else y
