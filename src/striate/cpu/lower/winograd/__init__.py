"""Winograd's convolution, in any rank, for the forward pass and both gradients.

F(m, r) gives a *patch* of m outputs of an r-tap window with m + r - 1 multiplications, not m * r:

    y = A'[(G w) * (B' x)]        dx = B[(G w) * (A dy)]        dw = G'[sum over patches of (A dy) * (B' x)]

Each axis has its own m, and an axis with m = 1 stays a direct convolution. The transformed values are a
patch's *points*. Summed over channels, the products at each point are a contraction. The patches go through
in bands, so that the products meet the transforms before and after them in the cache.
"""

from striate.cpu.lower.winograd.directions import forward, input_gradient, weight_gradient
from striate.cpu.lower.winograd.patches import Patches

__all__ = ["Patches", "forward", "input_gradient", "weight_gradient"]
