"""Winograd's convolution, in any rank, for the forward pass and both gradients.

F(m, r) gives m outputs of an r-tap window with m + r - 1 multiplications, not m * r:

    y = A'[(G w) * (B' x)]        dx = B[(G w) * (A dy)]        dw = G'[sum over tiles of (A dy) * (B' x)]

Each axis has its own m, and an axis with m = 1 stays a direct convolution. Summed over channels, each cell of
the products is a contraction. The tiles go through in bands, so that the three stages meet in the cache.
"""

from striate.cpu.lower.winograd.directions import forward, input_gradient, weight_gradient
from striate.cpu.lower.winograd.patches import Tiles

__all__ = ["Tiles", "forward", "input_gradient", "weight_gradient"]
